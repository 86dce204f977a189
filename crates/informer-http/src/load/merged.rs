//! Merges kubeconfig files by kubectl's rules, and makes the configuration of one context.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use informer_core::{Error, ErrorKind};
use serde_json::{Value, json};

use super::entries::{self, Allowed, Entry};
use super::in_cluster;
use crate::config::Config;
use crate::input::document::{self, Fields};
use crate::input::environment::Environment;
use crate::input::origin::invalid;

/// A kubeconfig's path, unless it came from bytes, and its content.
pub(crate) type Text = (Option<PathBuf>, Vec<u8>);
/// A [`Text`] that has been parsed. An empty one is `null`.
pub(crate) type Document = (Option<PathBuf>, Value);

pub(crate) fn parse(texts: &[Text]) -> Result<Vec<Document>, Error> {
    let parse = |(path, bytes): &Text| {
        let first = document::parse(&place_of(path.as_deref()), bytes, 1)?.into_iter().next();
        Ok((path.clone(), first.unwrap_or_default()))
    };
    texts.iter().map(parse).collect()
}

/// The prefix for errors about a kubeconfig.
pub(crate) fn place_of(path: Option<&Path>) -> String {
    path.map_or("kubeconfig: ".to_owned(), |path| format!("kubeconfig {}: ", path.display()))
}

/// The merged kubeconfig files. The first file to define a name supplies the whole entry.
#[derive(Default)]
pub(crate) struct Merged<'a> {
    /// The paths at which files were looked for, for errors.
    searched: String,
    /// What a kubeconfig from bytes may use. A file may use anything.
    allowed: Option<Allowed>,
    pub(crate) current_context: Option<String>,
    clusters: HashMap<String, Entry<'a>>,
    users: HashMap<String, Entry<'a>>,
    contexts: HashMap<String, Entry<'a>>,
}

impl<'a> Merged<'a> {
    pub(super) fn new(
        documents: &'a [Document],
        searched: &[PathBuf],
        allowed: Option<Allowed>,
    ) -> Result<Self, Error> {
        let paths: Vec<_> = searched.iter().map(|path| path.to_string_lossy()).collect();
        let searched = if paths.is_empty() { "$KUBECONFIG".to_owned() } else { paths.join(", ") };
        let mut merged = Self { searched, allowed, ..Self::default() };
        for (path, document) in documents {
            merged
                .add(path.as_deref(), &Fields::of(&place_of(path.as_deref()), Some(document))?)?;
        }
        Ok(merged)
    }

    fn add(&mut self, path: Option<&Path>, file: &Fields<'a>) -> Result<(), Error> {
        let place = file.place();
        for (field, expected) in [("kind", "Config"), ("apiVersion", "v1")] {
            if file.text(field)?.is_some_and(|found| found != expected) {
                return Err(file.invalid(field, format!("must be {expected} in a kubeconfig")));
            }
        }
        let current_context = file.text("current-context")?.map(str::to_owned);
        self.current_context = self.current_context.take().or(current_context);
        // Absolute, so that files are found again after the program changes its directory.
        let path = path.unwrap_or("kubeconfig".as_ref());
        let mut directory = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        directory.pop();
        for (list, kind, entries) in [
            ("clusters", "cluster", &mut self.clusters),
            ("users", "user", &mut self.users),
            ("contexts", "context", &mut self.contexts),
        ] {
            let mut seen = HashSet::new();
            for item in file.list(list)? {
                let name = item.text("name")?.unwrap_or_default();
                if !seen.insert(name.to_owned()) {
                    return Err(file.invalid(list, format!("the name {name:?} is used twice")));
                }
                let fields = item.section(kind)?.unwrap_or_default();
                let fields = fields.at(format!("{place}{kind} {name:?}: "));
                let directory = directory.clone();
                entries.entry(name.to_owned()).or_insert(Entry { fields, directory });
            }
        }
        Ok(())
    }

    pub(crate) fn context_names(&self) -> impl Iterator<Item = &str> {
        self.contexts.keys().map(String::as_str)
    }

    pub(crate) fn only_context(&self) -> Option<&str> {
        self.context_names().next().filter(|_| self.contexts.len() == 1)
    }

    /// The configuration of a context. `field` is where its name came from, for an error.
    pub(crate) fn config(
        &self,
        field: &str,
        name: &str,
        environment: &Environment,
    ) -> Result<Config, Error> {
        let (context, cluster) = self.context_and_cluster(field, name)?;
        // kubectl does not refuse a missing user either.
        let warn = |error: &Error| tracing::warn!("{error}; going on without credentials");
        let user = match context.fields.text("user")? {
            Some(_) => self.user(context).inspect_err(warn).ok().flatten(),
            None => None,
        };
        self.allowed.map_or(Ok(()), |allowed| allowed.check(cluster, user))?;
        let mut config = entries::cluster(cluster, environment)?;
        if let Some(user) = user {
            entries::user(user, cluster, environment, &mut config)?;
        }
        config.context = Some(name.to_owned());
        // Inside a pod, kubectl prefers the pod's namespace to `default`.
        let is_in_pod = self.allowed.is_none() && in_cluster::server(environment).is_ok();
        let of_pod = || is_in_pod.then(|| in_cluster::namespace(environment))?;
        let namespace = context.fields.text("namespace")?.map(str::to_owned).or_else(of_pod);
        config.namespace = namespace.unwrap_or(config.namespace);
        config.checked()
    }

    /// Everything that a context's configuration is made from, to tell whether it has changed. Unlike
    /// [`config`](Self::config), this fails if the context's name or user is missing, as in a
    /// file that is half written.
    pub(crate) fn entries_of(&self, field: &str, name: &str) -> Result<Value, Error> {
        let (context, cluster) = self.context_and_cluster(field, name)?;
        if name.is_empty() {
            return Err(context.fields.invalid("name", "is missing"));
        }
        let entries = [context, cluster].into_iter().chain(self.user(context)?);
        Ok(entries.map(|it| json!([it.fields.whole(), it.directory.to_string_lossy()])).collect())
    }

    fn context_and_cluster(
        &self,
        field: &str,
        name: &str,
    ) -> Result<(&Entry<'a>, &Entry<'a>), Error> {
        let Some(context) = self.contexts.get(name) else {
            return Err(invalid(
                &self.place(),
                field,
                no_such_entry("context", name, &self.contexts),
            ));
        };
        let cluster = context.fields.required("cluster")?;
        let missing =
            || context.fields.invalid("cluster", no_such_entry("cluster", cluster, &self.clusters));
        Ok((context, self.clusters.get(cluster).ok_or_else(missing)?))
    }

    fn user(&self, context: &Entry<'a>) -> Result<Option<&Entry<'a>>, Error> {
        let Some(user) = context.fields.text("user")? else { return Ok(None) };
        let missing = || context.fields.invalid("user", no_such_entry("user", user, &self.users));
        self.users.get(user).ok_or_else(missing).map(Some)
    }

    fn place(&self) -> String {
        place_of(self.allowed.is_none().then(|| self.searched.as_ref()))
    }

    pub(crate) fn no_current_context(&self) -> Error {
        let why = format!("is not set ({})", choices("context", &self.contexts));
        invalid(&self.place(), "current-context", why)
    }

    pub(crate) fn no_file(&self, no_service_account: &str) -> Error {
        let message = format!(
            "no cluster is configured: there is no kubeconfig at {}, \
             and no service account ({no_service_account})",
            self.searched
        );
        Error::new(ErrorKind::Invalid, message)
    }
}

fn no_such_entry(kind: &str, name: &str, entries: &HashMap<String, Entry>) -> String {
    format!("there is no {kind} {name:?} ({})", choices(kind, entries))
}

fn choices(kind: &str, entries: &HashMap<String, Entry>) -> String {
    const SHOWN: usize = 10;
    let mut names: Vec<_> = entries.keys().map(|name| format!("{name:?}")).collect();
    names.sort();
    match names.len() {
        0 => format!("no {kind} is defined"),
        1..=SHOWN => format!("the {kind}s are {}", names.join(", ")),
        all => format!("the {kind}s are {} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    }
}
