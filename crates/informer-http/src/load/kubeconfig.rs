//! Finds and merges kubeconfig files by kubectl's rules.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use informer_core::{Error, ErrorKind};

use super::entries::{self, Entry};
use super::in_cluster;
use crate::config::Config;
use crate::input::document::{self, Fields};
use crate::input::environment::Environment;
use crate::input::file::read_file;
use crate::input::origin::invalid;

/// Loads a [`Config`] as kubectl would with `--kubeconfig`, `--context` and `--namespace`.
///
/// ```no_run
/// let config = informer_http::Kubeconfig::new().path("staging.yaml").context("eu").load()?;
/// println!("{} in {}", config.server(), config.namespace());
/// # Ok::<(), informer_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    path: Option<PathBuf>,
    context: Option<String>,
    namespace: Option<String>,
}

impl Kubeconfig {
    /// A loader with no overrides, which does what [`Config::infer`] does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads this file alone, which must exist. As with the other overrides, empty means unset.
    #[must_use]
    pub fn path(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()).filter(|path| !path.as_os_str().is_empty()), ..self }
    }

    /// Uses this context in place of `current-context`.
    #[must_use]
    pub fn context(self, name: impl Into<String>) -> Self {
        Self { context: Some(name.into()).filter(|name| !name.is_empty()), ..self }
    }

    /// Uses this namespace in place of the context's.
    #[must_use]
    pub fn namespace(self, name: impl Into<String>) -> Self {
        Self { namespace: Some(name.into()).filter(|name| !name.is_empty()), ..self }
    }

    /// Reads the files, which blocks, and checks the chosen context. It runs no plugin and makes
    /// no request. An error is [`ErrorKind::Invalid`] and names the file, the entry and the field.
    pub fn load(&self) -> Result<Config, Error> {
        self.load_in(&Environment::of_process())
    }

    pub(crate) fn load_in(&self, environment: &Environment) -> Result<Config, Error> {
        let paths = self.paths(environment);
        let mut files = Vec::new();
        for path in &paths {
            match read_file(path) {
                Ok(bytes) => files.push((path, document::parse(&place_of(path), &bytes, 1)?)),
                Err(error) if error.kind() == io::ErrorKind::NotFound && self.path.is_none() => {}
                Err(error) => return Err(invalid(&place_of(path), "cannot be read", error)),
            }
        }
        let mut merged = Merged::default();
        for (path, documents) in &files {
            merged.add(path, &Fields::of(&place_of(path), documents.first())?)?;
        }
        let mut config = match self.context.as_ref().or(merged.current_context.as_ref()) {
            Some(name) => self.in_context(name, &merged, &paths, environment)?,
            None => match in_cluster::server(environment) {
                Ok(_) => in_cluster::config(environment)?,
                Err(why) => return Err(merged.nothing_chosen(&paths, files.len(), &why)),
            },
        };
        config.namespace = self.namespace.clone().unwrap_or(config.namespace);
        Ok(config)
    }

    fn paths(&self, environment: &Environment) -> Vec<PathBuf> {
        if let Some(path) = &self.path {
            return vec![path.clone()];
        }
        let Some(list) = environment.get("KUBECONFIG") else {
            return environment.home.iter().map(|home| home.join(".kube").join("config")).collect();
        };
        let mut seen = HashSet::new();
        std::env::split_paths(list)
            .filter(|path| !path.as_os_str().is_empty() && seen.insert(path.clone()))
            .collect()
    }

    fn in_context(
        &self,
        name: &str,
        merged: &Merged,
        paths: &[PathBuf],
        environment: &Environment,
    ) -> Result<Config, Error> {
        let Some(context) = merged.contexts.get(name) else {
            let field = if self.context.is_some() { "context" } else { "current-context" };
            let why = no_such_entry("context", name, &merged.contexts);
            return Err(invalid(&format!("kubeconfig {}: ", listed(paths)), field, why));
        };
        let context = &context.fields;
        let cluster = context.required("cluster")?;
        let cluster = (merged.clusters.get(cluster)).ok_or_else(|| {
            context.invalid("cluster", no_such_entry("cluster", cluster, &merged.clusters))
        })?;
        let mut config = entries::cluster(cluster, environment)?;
        if let Some(user) = context.text("user")? {
            match merged.users.get(user) {
                Some(user) => entries::user(user, cluster, environment, &mut config)?,
                // kubectl does not refuse this either.
                None => tracing::warn!(
                    "{}; going on without credentials",
                    context.invalid("user", no_such_entry("user", user, &merged.users))
                ),
            }
        }
        config.context = Some(name.to_owned());
        // Inside a pod, kubectl prefers the pod's namespace to `default`.
        let of_pod = || {
            in_cluster::server(environment).ok().and_then(|_| in_cluster::namespace(environment))
        };
        let namespace = context.text("namespace")?.map(str::to_owned).or_else(of_pod);
        config.namespace = namespace.unwrap_or(config.namespace);
        config.checked()
    }
}

/// The merged kubeconfig files. The first file to define a name supplies the whole entry.
#[derive(Default)]
struct Merged<'a> {
    current_context: Option<String>,
    clusters: HashMap<String, Entry<'a>>,
    users: HashMap<String, Entry<'a>>,
    contexts: HashMap<String, Entry<'a>>,
}

impl<'a> Merged<'a> {
    fn add(&mut self, path: &Path, file: &Fields<'a>) -> Result<(), Error> {
        let place = file.place();
        for (field, expected) in [("kind", "Config"), ("apiVersion", "v1")] {
            if file.text(field)?.is_some_and(|found| found != expected) {
                return Err(file.invalid(field, format!("must be {expected} in a kubeconfig")));
            }
        }
        let current_context = file.text("current-context")?.map(str::to_owned);
        self.current_context = self.current_context.take().or(current_context);
        // Absolute, so that files are found again after the program changes its directory.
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

    fn nothing_chosen(&self, paths: &[PathBuf], files: usize, no_service_account: &str) -> Error {
        let paths = listed(paths);
        let message = match files {
            0 => format!(
                "no cluster is configured: there is no kubeconfig at {paths}, \
                 and no service account ({no_service_account})"
            ),
            _ => format!(
                "kubeconfig {paths}: current-context: is not set ({})",
                choices("context", &self.contexts)
            ),
        };
        Error::new(ErrorKind::Invalid, message)
    }
}

fn place_of(path: &Path) -> String {
    format!("kubeconfig {}: ", path.display())
}

fn listed(paths: &[PathBuf]) -> String {
    let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    if paths.is_empty() { "$KUBECONFIG".to_owned() } else { paths.join(", ") }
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
