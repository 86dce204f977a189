//! Keeps a set of clusters in step with something that lists them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use informer_core::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::{ClusterSet, Factory};
use crate::failure::invalid;

/// Keeps a provider that fails at once from causing a busy loop.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Every cluster that a provider has now, by name: its factory, or why it could not make one.
pub type ProvidedClusters = BTreeMap<String, Result<Factory, Error>>;

/// Lists clusters as they come and go, for [`ClusterSet::follow`]. `informer-http` has providers for
/// a kubeconfig's contexts, a folder and Secrets.
#[async_trait]
pub trait ClusterProvider: Send + 'static {
    /// Returns all the clusters. The first call does so as soon as it can, and each later one when
    /// something may have changed.
    ///
    /// A cluster that is left out is removed. One with an error keeps its last good factory, and an
    /// error for the whole list changes nothing. For a cluster that has not changed, return a clone
    /// of the same factory: a new one makes each informer list that cluster again.
    async fn next(&mut self) -> Result<ProvidedClusters, Error>;
}

/// A provider that a [`ClusterSet`] follows. It is cheap to clone, and dropping it does nothing.
#[derive(Clone, Debug)]
pub struct ProviderHandle {
    /// The result of the provider's last answer.
    results: watch::Receiver<Option<Result<(), Error>>>,
    task: AbortHandle,
}

impl ProviderHandle {
    /// Waits for the provider's first answer, and returns the error of its latest, if it has one.
    /// The set goes on following it either way. It is cancel safe.
    pub async fn loaded(&self) -> Result<(), Error> {
        let result = self.results.clone().wait_for(Option::is_some).await.map(|it| it.clone());
        result
            .ok()
            .flatten()
            .ok_or_else(|| Error::new(ErrorKind::Stopped, "the provider is stopped"))?
    }

    /// Why the provider's latest list could not be used, if it could not. The errors of single
    /// clusters are in [`Factory::cluster_statuses`].
    pub fn error(&self) -> Option<Error> {
        self.results.borrow().clone()?.err()
    }

    /// Stops following the provider. Its clusters stay in the set.
    pub fn stop(&self) {
        self.task.abort();
    }
}

impl ClusterSet {
    /// Keeps the set in step with a provider, for as long as the set, or a factory or an informer
    /// on it, exists.
    ///
    /// A provider changes only the clusters that it has added, so a set can follow several. Until
    /// it has [loaded](ProviderHandle::loaded), informers lack its clusters and may count as synced.
    /// Each new error is logged as a warning.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn follow(&self, provider: impl ClusterProvider) -> ProviderHandle {
        let (sender, results) = watch::channel(None);
        let (clusters, users) = self.0.without_counting_as_user();
        let task = tokio::spawn(follow(Self(clusters), users, provider, sender)).abort_handle();
        ProviderHandle { results, task }
    }
}

/// `users` closes once no handle on the set, factory or informer is left.
async fn follow(
    set: ClusterSet,
    mut users: watch::Receiver<()>,
    mut provider: impl ClusterProvider,
    results: watch::Sender<Option<Result<(), Error>>>,
) {
    let (mut own, mut logged) = (BTreeSet::new(), HashSet::new());
    loop {
        let answer = tokio::select! {
            answer = AssertUnwindSafe(provider.next()).catch_unwind() => answer,
            _ = users.changed() => return,
        };
        let has_panicked = answer.is_err();
        let answer =
            answer.unwrap_or_else(|it| Err(Error::from_panic("the cluster provider", &*it)));
        let mut errors = Vec::new();
        let result = answer.and_then(|clusters| apply(&set, clusters, &mut own, &mut errors));
        errors.extend(result.as_ref().err().map(Error::to_string));
        errors.iter().filter(|it| !logged.contains(*it)).for_each(|it| tracing::warn!("{it}"));
        logged = errors.into_iter().collect();
        let pause = if result.is_err() { PAUSE_AFTER_ERROR } else { Duration::ZERO };
        results.send_replace(Some(result));
        if has_panicked {
            return;
        }
        tokio::time::sleep(pause).await;
    }
}

/// `own` has the names that this provider has put into the set, as members or as problems. The
/// errors of single clusters are added to `errors`.
fn apply(
    set: &ClusterSet,
    clusters: ProvidedClusters,
    own: &mut BTreeSet<String>,
    errors: &mut Vec<String>,
) -> Result<(), Error> {
    let is_taken = |name: &&String| !own.contains(*name) && set.0.members.get(name).is_some();
    let taken: Vec<String> = clusters.keys().filter(is_taken).cloned().collect();
    let mut names = BTreeSet::new();
    for (name, factory) in clusters.into_iter().filter(|(name, _)| !taken.contains(name)) {
        if let Err(error) = factory.and_then(|factory| set.insert(&name, &factory)) {
            errors.push(format!("the cluster {name:?} cannot be set up: {error}"));
            set.0.report_problem(&name, error);
        }
        names.insert(name);
    }
    // Removals go last, because an informer with no source counts as synced.
    own.difference(&names).for_each(|name| _ = set.remove(name));
    *own = names;
    match taken.is_empty() {
        true => Ok(()),
        false => Err(invalid(format!("the set has other clusters with the names {taken:?}"))),
    }
}
