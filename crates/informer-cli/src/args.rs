//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, ArgGroup, Parser, ValueEnum};
use clap_complete::Shell;
use informer_http::Selector;
use jiff::SignedDuration;

const AFTER_HELP: &str = "\
Examples:
  informer pods                     Follow the pods of the current namespace
  informer deploy web -o diff       See how one Deployment changes
  informer po,svc -n shop -n blog   Several resources and namespaces
  informer cm -A --once -o json     Print every ConfigMap and exit
  informer --all -A                 Follow every type, new ones too
  informer --demo                   See it work, with no cluster

SIGUSR1 forces a resync from the server. NO_COLOR turns colour off.

Exit codes: 0 done or output closed, 1 failed, 2 wrong usage, 130 Ctrl-C.";

/// Watch Kubernetes objects and see what changes, through any outage.
#[derive(Debug, Parser)]
#[command(name = "informer", version, after_help = AFTER_HELP, arg_required_else_help = true)]
#[command(
    override_usage = "informer RESOURCE [NAME] [OPTIONS]\n       informer --all [OPTIONS]\n       informer --demo"
)]
#[command(group(ArgGroup::new("what").required(true).args(["resource", "all", "demo", "completions"])))]
pub(crate) struct Args {
    /// What to watch, as kubectl names it: pods, po, deployments.apps, pods,deploy or deploy/web
    pub(crate) resource: Option<String>,

    /// Only the objects of this name
    pub(crate) name: Option<String>,

    /// Watch the metadata of every type, including those installed later
    #[arg(long, help_heading = "Selection")]
    pub(crate) all: bool,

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

    /// Exit after the first sync
    #[arg(long)]
    pub(crate) once: bool,

    /// With --once, how long the first sync may take; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "60s", requires = "once")]
    pub(crate) timeout: Duration,

    /// The form of each change
    #[arg(short, long, value_name = "FORMAT", default_value = "table", help_heading = "Output")]
    pub(crate) output: Format,

    /// Show the values of Secrets in the table and the diff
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
        "all_contexts", "resync", "once",
    ])]
    pub(crate) demo: bool,

    /// Print the completion script for a shell
    #[arg(long, value_name = "SHELL")]
    pub(crate) completions: Option<Shell>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Name,
    Json,
    Diff,
}

impl Args {
    /// Each resource as it was typed, once, and the name that goes with it.
    pub(crate) fn targets(&self) -> Result<Vec<(&str, Option<&str>)>, String> {
        let mut targets = Vec::new();
        for text in self.resource.iter().flat_map(|resources| resources.split(',')) {
            let target = match (text.split_once('/'), self.name.as_deref()) {
                (Some(_), Some(_)) => return Err(format!("{text:?} has a name already")),
                (Some((resource, name)), None) => (resource, Some(name)),
                (None, name) => (text, name),
            };
            if target.0.is_empty() || target.1 == Some("") {
                return Err("a resource or a name is empty".to_owned());
            }
            targets.push(target);
        }
        Ok(targets)
    }

    /// Whether a line must say which resource it is about.
    pub(crate) fn has_many_resources(&self) -> bool {
        self.all || self.resource.as_ref().is_some_and(|resources| resources.contains(','))
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    let duration = duration.and_then(|duration| duration.try_into().ok());
    duration.ok_or_else(|| "write a duration with its unit, such as 500ms, 30s or 1h30m".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Args, clap::Error> {
        Args::try_parse_from(["informer"].into_iter().chain(line.split(' ')))
    }

    #[test]
    fn resources_and_names_are_written_as_for_kubectl() {
        assert_eq!(
            parse("po,svc web").unwrap().targets().unwrap(),
            [("po", Some("web")), ("svc", Some("web"))]
        );
        assert_eq!(parse("deploy/web").unwrap().targets().unwrap(), [("deploy", Some("web"))]);
        for line in ["deploy/web other", "pods,", "deploy/"] {
            assert!(parse(line).unwrap().targets().is_err(), "{line}");
        }
    }

    #[test]
    fn durations_need_a_unit_and_cannot_be_negative() {
        for (text, millis) in [("0", 0), ("500ms", 500), ("1.5s", 1500), ("1m30s", 90_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "5", "-1s", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn contradictions_are_refused() {
        for line in [
            "pods -A -n a",
            "pods --all",
            "--once",
            "pods -l a===",
            "pods --timeout 5s",
            "--demo -A",
        ] {
            assert_eq!(parse(line).unwrap_err().exit_code(), 2, "{line}");
        }
    }
}
