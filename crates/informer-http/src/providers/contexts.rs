//! A cluster for each context of a kubeconfig.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use informer_api::{ClusterProvider, Factory, ProvidedClusters};
use informer_core::{Error, ErrorKind, async_trait};

use super::connections::{Connections, Findings, Found};
use super::polling::{DEFAULT_INTERVAL, Polling};
use crate::input::origin::invalid;
use crate::load::merged::{Document, Text, parse, place_of};
use crate::{Config, Kubeconfig};

/// Provides a cluster for each context of a kubeconfig, under the context's name, and follows the
/// files as they change.
///
/// A file that is missing, broken or half written removes no cluster. So while a context that used
/// to work is broken, no other is removed either.
///
/// ```no_run
/// use informer_http::{ClusterSet, Factory, Kubeconfig, KubeconfigContexts};
///
/// # async fn run() -> Result<(), informer_http::Error> {
/// let clusters = ClusterSet::new();
/// clusters.follow(KubeconfigContexts::new(Kubeconfig::new())).loaded().await?;
/// let fleet = Factory::from_cluster_set(&clusters);
/// # Ok(())
/// # }
/// ```
#[must_use = "a provider does nothing until a cluster set follows it"]
pub struct KubeconfigContexts {
    loader: Kubeconfig,
    connections: Connections,
    polling: Polling<Result<Vec<Text>, String>>,
    /// The contexts of the last list that was given out, broken ones included.
    names: BTreeSet<String>,
    /// The files that had contexts then.
    files: Vec<Option<PathBuf>>,
}

impl KubeconfigContexts {
    /// Follows the files that `loader` would read. Its choice of a context is ignored.
    pub fn new(loader: Kubeconfig) -> Self {
        let (connections, polling) = (Connections::new(), Polling::every(DEFAULT_INTERVAL));
        Self { loader, connections, polling, names: BTreeSet::new(), files: Vec::new() }
    }

    /// Sets how often the files are read. A change takes effect once two reads agree. Default: 1 s.
    pub fn poll_every(self, interval: Duration) -> Self {
        Self { polling: Polling::every(interval), ..self }
    }

    /// Makes each cluster's factory with `connect`, in place of [`Config::connect`]. Use it to set
    /// limits, or the namespaces that are read.
    pub fn connect_with<F>(mut self, connect: impl Fn(Config) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Factory, Error>> + Send + 'static,
    {
        self.connections.connect_with(connect);
        self
    }

    fn find(&mut self, texts: &[Text]) -> Result<Findings, Error> {
        let documents = parse(texts)?;
        let merged = self.loader.merge(&documents, &self.connections.environment)?;
        if documents.is_empty() {
            return Err(merged.no_file("only contexts are followed"));
        }
        let is_whole = |path: &Option<PathBuf>| {
            texts.iter().zip(&documents).any(|it| it.0.0 == *path && has_contexts(it))
        };
        let gone = self.files.iter().find(|path| !is_whole(path)).map(|path| {
            invalid(&place_of(path.as_deref()), "contexts", "is missing, or the whole file is")
        });
        let find = |name: &str| match self.connections.find(name, &merged, name)? {
            Found::New(entries, config) => {
                Ok(Found::New(entries, self.loader.with_namespace(*config).into()))
            }
            unchanged => Ok(unchanged),
        };
        let mut found: Findings =
            merged.context_names().map(|name| (name.to_owned(), find(name))).collect();
        let names: BTreeSet<String> = found.iter().map(|(name, _)| name.clone()).collect();
        // A file that is cut short lacks some contexts, and has others that are incomplete.
        let is_news = |name: &String| self.connections.has(name) || !self.names.contains(name);
        let broken =
            found.iter().filter(|(name, _)| is_news(name)).find_map(|it| it.1.as_ref().err());
        let reason = gone.or(broken.cloned().filter(|_| !self.names.is_subset(&names)));
        if let Some(reason) = reason {
            // The contexts that are missing stay as they are, and the others are still followed.
            let message = format!("it is gone, but is kept until this is corrected: {reason}");
            let kept =
                |name: &String| (name.clone(), Err(Error::new(ErrorKind::Invalid, &*message)));
            found.extend(self.names.difference(&names).map(kept));
            self.names.extend(found.iter().filter(|it| it.1.is_ok()).map(|it| it.0.clone()));
            return Ok(found);
        }
        self.names = names;
        let with_contexts = documents.iter().filter(|(_, file)| file["contexts"].get(0).is_some());
        self.files = with_contexts.map(|(path, _)| path.clone()).collect();
        Ok(found)
    }
}

/// Whether the file has a list of contexts. kubectl writes an empty one as `null`, which is also
/// what a file reads as if it is cut just after that field's name.
fn has_contexts(((_, bytes), (_, file)): (&Text, &Document)) -> bool {
    let is_null_written = || bytes.windows(4).any(|word| word == b"null");
    file.get("contexts").is_some_and(|contexts| !contexts.is_null() || is_null_written())
}

#[async_trait]
impl ClusterProvider for KubeconfigContexts {
    async fn next(&mut self) -> Result<ProvidedClusters, Error> {
        let (loader, environment) = (self.loader.clone(), self.connections.environment.clone());
        let read = move || loader.read(&environment).map_err(|error| error.to_string());
        let texts =
            self.polling.next(read).await?.map_err(|why| Error::new(ErrorKind::Invalid, why))?;
        self.polling.has_failed = true;
        let found = self.find(&texts)?;
        let clusters = self.connections.update(found).await;
        self.polling.has_failed = clusters.values().any(Result::is_err);
        Ok(clusters)
    }
}

impl fmt::Debug for KubeconfigContexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KubeconfigContexts").field(&self.loader).finish()
    }
}
