//! Makes a factory for each of a provider's clusters, and keeps it while its entries stay the same.

use std::collections::HashMap;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use informer_api::{Factory, ProvidedClusters};
use informer_core::{Error, ErrorKind};
use serde_json::Value;

use crate::input::environment::Environment;
use crate::load::merged::{Merged, Text, parse};
use crate::{Config, Kubeconfig};

type Connect = Box<dyn Fn(Config) -> BoxFuture<'static, Result<Factory, Error>> + Send + Sync>;

pub(super) struct Connections {
    pub(super) environment: Environment,
    connect: Connect,
    /// Each cluster's last good factory, and the entries that it was made from.
    known: HashMap<String, (Value, Factory)>,
}

/// What a kubeconfig says about one cluster.
pub(super) enum Found {
    Unchanged,
    /// Its entries, and the configuration that they make.
    New(Value, Box<Config>),
}

/// Each cluster that a provider has now, by name.
pub(super) type Findings = Vec<(String, Result<Found, Error>)>;

impl Connections {
    pub(super) fn new() -> Self {
        let connect: Connect = Box::new(|config| config.connect().boxed());
        Self { environment: Environment::of_process(), connect, known: HashMap::new() }
    }

    pub(super) fn connect_with<F>(&mut self, connect: impl Fn(Config) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Factory, Error>> + Send + 'static,
    {
        self.connect = Box::new(move |config| connect(config).boxed());
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.known.contains_key(name)
    }

    /// Looks at one context of a kubeconfig, for the cluster `name`.
    pub(super) fn find(&self, name: &str, merged: &Merged, context: &str) -> Result<Found, Error> {
        let entries = merged.entries_of("current-context", context)?;
        match self.known.get(name).map(|(known, _)| known) {
            Some(known) if *known == entries => return Ok(Found::Unchanged),
            Some(known) if has_credentials(known) && !has_credentials(&entries) => {
                let why = format!("the context {context:?} no longer has a user with credentials");
                return Err(Error::new(ErrorKind::Invalid, why));
            }
            _ => {}
        }
        let config = merged.config("current-context", context, &self.environment)?;
        Ok(Found::New(entries, config.into()))
    }

    /// Like [`find`](Self::find), for the current or the only context of one file or Secret.
    pub(super) fn find_in(
        &self,
        name: &str,
        loader: &Kubeconfig,
        text: &[Text],
    ) -> Result<Found, Error> {
        let documents = parse(text)?;
        let merged = loader.merge(&documents, &self.environment)?;
        let context = merged.current_context.as_deref().or(merged.only_context());
        self.find(name, &merged, context.ok_or_else(|| merged.no_current_context())?)
    }

    /// Connects to the clusters that are new, and forgets those that are not among `found`.
    pub(super) async fn update(&mut self, found: Findings) -> ProvidedClusters {
        let mut clusters = ProvidedClusters::new();
        for (name, found) in found {
            let factory = match found {
                Ok(Found::Unchanged) => Ok(self.known[&name].1.clone()),
                Ok(Found::New(entries, config)) => {
                    (self.connect)(*config).await.inspect(|factory| {
                        self.known.insert(name.clone(), (entries, factory.clone()));
                    })
                }
                Err(error) => Err(error),
            };
            clusters.insert(name, factory);
        }
        self.known.retain(|name, _| clusters.contains_key(name));
        clusters
    }
}

/// Whether the entries of a context have a user, which is the third, with any field set.
fn has_credentials(entries: &Value) -> bool {
    entries[2][0].as_object().is_some_and(|user| user.values().any(|value| !value.is_null()))
}
