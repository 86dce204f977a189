//! Finds kubeconfig files and chooses a context, by kubectl's rules.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use informer_core::Error;

use super::entries::Allowed;
use super::in_cluster;
use super::merged::{Document, Merged, Text, parse, place_of};
use crate::config::Config;
use crate::input::environment::Environment;
use crate::input::file::{check_size, read_file};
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
    bytes: Option<Secret>,
    allowed: Allowed,
    context: Option<String>,
    namespace: Option<String>,
}

/// The text of a kubeconfig, which `Debug` must not show.
#[derive(Clone)]
struct Secret(Arc<[u8]>);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl Kubeconfig {
    /// A loader with no overrides, which does what [`Config::infer`] does.
    pub fn new() -> Self {
        Self::default()
    }

    /// A loader for a kubeconfig that is in memory, such as one from a Secret. If it has no
    /// `current-context`, its only context is used.
    ///
    /// Whoever wrote it may not be trusted with this process. So loading fails if the chosen entries
    /// name a plugin or a local file, unless you [allow plugins](Self::allow_plugins) or
    /// [files](Self::allow_local_files). It never falls back to the pod's service account.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: Some(Secret(bytes.into().into())), ..Self::default() }
    }

    /// Lets a kubeconfig [from bytes](Self::from_bytes) have `exec`, and so run any program.
    #[must_use]
    pub fn allow_plugins(mut self) -> Self {
        self.allowed.plugins = true;
        self
    }

    /// Lets a kubeconfig [from bytes](Self::from_bytes) name local files, and so send any of them to
    /// its server as a token. A relative path starts at the current directory.
    #[must_use]
    pub fn allow_local_files(mut self) -> Self {
        self.allowed.local_files = true;
        self
    }

    /// Reads this file alone, which must exist. As with the other overrides, empty means unset.
    #[must_use]
    pub fn path(self, path: impl Into<PathBuf>) -> Self {
        Self {
            path: Some(path.into()).filter(|path| !path.as_os_str().is_empty()),
            bytes: None,
            ..self
        }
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
    /// no request. An error is [`Invalid`](informer_core::ErrorKind::Invalid) and names the file, the
    /// entry and the field.
    pub fn load(&self) -> Result<Config, Error> {
        self.load_in(&Environment::of_process())
    }

    pub(crate) fn load_in(&self, environment: &Environment) -> Result<Config, Error> {
        let documents = parse(&self.read(environment)?)?;
        let merged = self.merge(&documents, environment)?;
        let only = || merged.only_context().filter(|_| self.bytes.is_some());
        let field = if self.context.is_some() { "context" } else { "current-context" };
        match self.context.as_deref().or(merged.current_context.as_deref()).or_else(only) {
            Some(name) => Ok(self.with_namespace(merged.config(field, name, environment)?)),
            None if self.bytes.is_some() => Err(merged.no_current_context()),
            None => match in_cluster::server(environment) {
                Ok(_) => Ok(self.with_namespace(in_cluster::config(environment)?)),
                Err(why) if documents.is_empty() => Err(merged.no_file(&why)),
                Err(_) => Err(merged.no_current_context()),
            },
        }
    }

    pub(crate) fn with_namespace(&self, mut config: Config) -> Config {
        config.namespace = self.namespace.clone().unwrap_or(config.namespace);
        config
    }

    /// Reads the files that exist, which blocks.
    pub(crate) fn read(&self, environment: &Environment) -> Result<Vec<Text>, Error> {
        if let Some(Secret(bytes)) = &self.bytes {
            check_size(bytes).map_err(|error| invalid(&place_of(None), "cannot be read", error))?;
            return Ok(vec![(None, bytes.to_vec())]);
        }
        let mut files = Vec::new();
        for path in self.paths(environment) {
            match read_file(&path) {
                Ok(bytes) => files.push((Some(path), bytes)),
                Err(error) if error.kind() == io::ErrorKind::NotFound && self.path.is_none() => {}
                Err(error) => return Err(invalid(&place_of(Some(&path)), "cannot be read", error)),
            }
        }
        Ok(files)
    }

    pub(crate) fn merge<'a>(
        &self,
        documents: &'a [Document],
        environment: &Environment,
    ) -> Result<Merged<'a>, Error> {
        match self.bytes {
            Some(_) => Merged::new(documents, &[], Some(self.allowed)),
            None => Merged::new(documents, &self.paths(environment), None),
        }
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
}
