//! The command line.

mod format;
mod targets;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind as Usage;
use clap::{ArgAction, ArgGroup, CommandFactory, Parser};
use clap_complete::Shell;
use informer_http::Selector;
use jiff::SignedDuration;

pub(crate) use self::format::Format;
use self::format::FormatParser;
pub(crate) use self::targets::{Target, Targets};
use crate::ignore::IgnoredPath;
use crate::until::Condition;

const USAGE: &str = "\
informer [get] RESOURCE [NAME]... [OPTIONS]
       informer [get] RESOURCE/NAME... [OPTIONS]
       informer --all [OPTIONS]
       informer --demo";

const AFTER_HELP: &str = "\
Examples:
  informer pods                                    Follow the pods of the current namespace
  informer deploy web -o diff                      See who changes a Deployment, and how
  informer deploy/web --until condition=Available  Wait for it, through any outage
  informer po -l app=web --until gone --timeout 0  Wait until no such pod is left
  informer all --changes-only --ignore status      See what is changing right now
  informer get cm a b --once -o yaml               Print two ConfigMaps and exit
  informer --all -A                                Follow every type, new ones too
  informer --demo                                  See it work, with no cluster

SIGUSR1 forces a resync from the server. NO_COLOR turns colour off.

Exit codes: 0 done, condition met or output closed, 1 failed or timed out, 2 wrong usage, 130 Ctrl-C.";

/// Watch Kubernetes objects and see what changes, through any outage.
#[derive(Debug, Parser)]
#[command(name = "informer", version, after_help = AFTER_HELP, arg_required_else_help = true)]
#[command(override_usage = USAGE, group(ArgGroup::new("exit").args(["once", "until"])))]
pub(crate) struct Args {
    /// What to watch, as kubectl names it: pods, deploy.apps, po,svc, all, cm a b or deploy/web
    #[arg(value_name = "RESOURCE")]
    words: Vec<String>,

    #[arg(skip)]
    pub(crate) targets: Targets,

    /// Watch the metadata of every type, including those installed later
    #[arg(long, help_heading = "Selection")]
    pub(crate) all: bool,

    /// With --all, only the types that live in namespaces; with =false, only the others
    #[arg(
        long, value_name = "BOOL", num_args = 0..=1, require_equals = true,
        default_missing_value = "true", hide_possible_values = true, help_heading = "Selection"
    )]
    pub(crate) namespaced: Option<bool>,

    /// The namespace; may be repeated [default: the context's]
    #[arg(short, long, value_name = "NS", help_heading = "Selection")]
    pub(crate) namespace: Vec<String>,

    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace", help_heading = "Selection")]
    pub(crate) all_namespaces: bool,

    /// A label selector, such as app=web or 'tier in (a,b)'
    #[arg(short = 'l', long, help_heading = "Selection")]
    pub(crate) selector: Option<Selector>,

    /// A field selector, such as status.phase=Running
    #[arg(long, value_name = "SELECTOR", help_heading = "Selection")]
    pub(crate) field_selector: Option<String>,

    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context; if repeated, each key starts with `context|`
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub(crate) context: Vec<String>,

    /// Every context, as they are added and removed; each key starts with `context|`
    #[arg(long, conflicts_with = "context", help_heading = "Cluster")]
    pub(crate) all_contexts: bool,

    /// List again from the server this often, such as 30s or 10m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) resync: Option<Duration>,

    /// Save the objects in this folder, and start from those that were saved there
    #[arg(long, value_name = "DIR", help_heading = "Cluster")]
    pub(crate) cache: Option<PathBuf>,

    /// With --cache, save Secrets too, unencrypted
    #[arg(long, requires = "cache", help_heading = "Cluster")]
    pub(crate) cache_secrets: bool,

    /// Exit after the first sync
    #[arg(long, help_heading = "Exit")]
    pub(crate) once: bool,

    /// Exit when this holds for every selected object: exists, gone, create, delete,
    /// condition=NAME[=VALUE] or jsonpath={PATH}[=VALUE]
    #[arg(
        long, visible_alias = "for", value_name = "CONDITION", value_parser = Condition::parse,
        help_heading = "Exit"
    )]
    pub(crate) until: Option<Condition>,

    /// How long --once or --until may take; 0 is no limit
    #[arg(
        long, value_name = "DURATION", value_parser = duration, default_value = "60s",
        requires = "exit", help_heading = "Exit"
    )]
    pub(crate) timeout: Duration,

    /// The form of each change: table, wide, diff, name, json, yaml, jsonpath=TEMPLATE or
    /// custom-columns=HEADING:PATH,...
    #[arg(
        short, long, value_name = "FORMAT", value_parser = FormatParser, default_value = "table",
        hide_possible_values = true, help_heading = "Output"
    )]
    pub(crate) output: Format,

    /// Leave out the first list, or the saved objects
    #[arg(long, visible_alias = "watch-only", help_heading = "Output")]
    pub(crate) changes_only: bool,

    /// Leave out the changes at and below a path, such as 'status.conditions[*].lastProbeTime';
    /// may be repeated
    #[arg(long, value_name = "PATH", value_parser = IgnoredPath::parse, help_heading = "Output")]
    pub(crate) ignore: Vec<IgnoredPath>,

    /// Add a column to the table for each of these labels
    #[arg(short = 'L', long, value_name = "LABEL", value_delimiter = ',', help_heading = "Output")]
    pub(crate) label_columns: Vec<String>,

    /// Add a column with all labels to the table
    #[arg(long, help_heading = "Output")]
    pub(crate) show_labels: bool,

    /// Leave out the headings of the table and of custom columns
    #[arg(long, help_heading = "Output")]
    pub(crate) no_headers: bool,

    /// Show the values of Secrets; json and jsonpath always do
    #[arg(long, help_heading = "Output")]
    pub(crate) show_secrets: bool,

    /// Keep metadata.managedFields
    #[arg(long, help_heading = "Output")]
    pub(crate) show_managed_fields: bool,

    /// Log every failure and phase; twice, every event too
    #[arg(short, long, action = ArgAction::Count, help_heading = "Output")]
    pub(crate) verbose: u8,

    /// Run on an in-memory cluster, with faults, and check the cache
    #[arg(long, conflicts_with_all = [
        "namespace", "all_namespaces", "selector", "field_selector", "kubeconfig", "context",
        "all_contexts", "resync", "once", "until", "cache", "words", "all", "completions",
    ])]
    pub(crate) demo: bool,

    /// Print the completion script for a shell
    #[arg(long, value_name = "SHELL", conflicts_with_all = ["words", "all"])]
    pub(crate) completions: Option<Shell>,

    /// kubectl's flag for what this command does anyway
    #[arg(short, long, hide = true, conflicts_with = "once")]
    watch: bool,

    /// kubectl's flag for what the table and the JSON show anyway
    #[arg(long, hide = true)]
    output_watch_events: bool,
}

impl Args {
    /// Parses and checks a command line, which starts with the program's name.
    pub(crate) fn read(
        line: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self, clap::Error> {
        let mut args = Self::try_parse_from(line)?;
        args.check().map_err(|message| Self::command().error(Usage::ValueValidation, message))?;
        Ok(args)
    }

    fn check(&mut self) -> Result<(), String> {
        let words = match self.words.split_first() {
            Some((verb, [_, ..])) if verb == "wait" && self.until.is_none() => {
                return Err("wait needs --until CONDITION, such as condition=Ready".to_owned());
            }
            Some((verb, rest)) if verb == "get" || verb == "wait" => rest,
            _ => &self.words,
        };
        self.targets = Targets::parse(words)?;
        let has_targets = !self.targets.list.is_empty();
        // For `kubectl wait pods --all`, where it means every object of that resource.
        self.all &= !(has_targets && self.until.is_some());
        let has_labels = self.show_labels || !self.label_columns.is_empty();
        let mistake = if !(has_targets || self.all || self.demo || self.completions.is_some()) {
            "say what to watch: a RESOURCE such as pods, or --all"
        } else if self.all && has_targets {
            "--all means every type, so it takes no RESOURCE; for every namespace use -A"
        } else if self.all && self.until.is_some() {
            "--until needs a RESOURCE, since --all reads only metadata"
        } else if self.namespaced.is_some() && !self.all {
            "--namespaced narrows --all, and cannot be used without it"
        } else if self.changes_only && self.once && self.cache.is_none() {
            "--changes-only with --once would print nothing, unless --cache has an earlier run"
        } else if has_labels && !self.output.is_table() {
            "-L and --show-labels add columns to the table, so they need -o table or -o wide"
        } else {
            return Ok(());
        };
        Err(mistake.to_owned())
    }

    /// Whether the command ends by itself, so that a lasting failure ends it too.
    pub(crate) fn exits(&self) -> bool {
        self.once || self.until.is_some()
    }

    pub(crate) fn shows_managed_fields(&self) -> bool {
        self.show_managed_fields || self.output.names_managed_fields()
    }

    /// Whether the informers must keep `managedFields`, which can double the size of an object. A
    /// saved cache always has them, so that runs with any format can share it.
    pub(crate) fn needs_managed_fields(&self) -> bool {
        self.shows_managed_fields()
            || self.cache.is_some()
            || self.output.names_managers() && !self.once
            || self.until.as_ref().is_some_and(Condition::names_managed_fields)
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    let duration = duration.and_then(|duration| duration.try_into().ok());
    duration.ok_or_else(|| "write a duration with its unit, such as 500ms, 30s or 1h30m".to_owned())
}
