//! Keeps a set of clusters in step with something that lists them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use informer_core::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::{ClusterSet, Factory};
use crate::failure::invalid;

/// How often a list is applied again while the set has some of its names from elsewhere.
const RETRY_TAKEN_NAMES: Duration = Duration::from_secs(1);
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

#[async_trait]
impl<P: ClusterProvider + ?Sized> ClusterProvider for Box<P> {
    async fn next(&mut self) -> Result<ProvidedClusters, Error> {
        P::next(self).await
    }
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
    let (mut applied, mut has_panicked) = (Applied::default(), false);
    let mut last = None;
    while !has_panicked {
        let mut next = pin!(AssertUnwindSafe(provider.next()).catch_unwind());
        let answer = loop {
            tokio::select! {
                answer = &mut next => break answer,
                _ = users.changed() => return,
                () = sleep(RETRY_TAKEN_NAMES), if last.is_some() && applied.has_taken_names => {
                    results.send_replace(last.clone().map(|it| applied.apply(&set, Ok(it))));
                }
            }
        };
        has_panicked = answer.is_err();
        let answer =
            answer.unwrap_or_else(|it| Err(Error::from_panic("the cluster provider", &*it)));
        last = answer.as_ref().ok().cloned();
        let result = applied.apply(&set, answer);
        last.take_if(|_| !applied.has_taken_names);
        let pause = if result.is_err() { PAUSE_AFTER_ERROR } else { Duration::ZERO };
        results.send_replace(Some(result));
        sleep(pause).await;
    }
}

/// What one provider has put into the set.
#[derive(Default)]
struct Applied {
    /// The clusters that it has added.
    members: BTreeSet<String>,
    /// The names in its last list, broken ones included.
    listed: BTreeSet<String>,
    /// Whether that list has names that the set has from elsewhere.
    has_taken_names: bool,
    /// The current errors, so that each is logged once.
    logged: HashSet<String>,
}

impl Applied {
    fn apply(
        &mut self,
        set: &ClusterSet,
        answer: Result<ProvidedClusters, Error>,
    ) -> Result<(), Error> {
        let mut errors = HashSet::new();
        let result = answer.and_then(|clusters| self.apply_list(set, clusters, &mut errors));
        errors.extend(result.as_ref().err().map(Error::to_string));
        errors.difference(&self.logged).for_each(|error| tracing::warn!("{error}"));
        self.logged = errors;
        result
    }

    /// The errors of single clusters are added to `errors`.
    fn apply_list(
        &mut self,
        set: &ClusterSet,
        clusters: ProvidedClusters,
        errors: &mut HashSet<String>,
    ) -> Result<(), Error> {
        let is_taken = |members: &BTreeSet<String>, name: &str| {
            !members.contains(name) && set.0.members.get(name).is_some()
        };
        let before = std::mem::replace(&mut self.listed, clusters.keys().cloned().collect());
        let mut taken = Vec::new();
        for (name, factory) in clusters {
            if is_taken(&self.members, &name) {
                taken.push(name);
            } else if let Err(error) = factory.and_then(|factory| set.insert(&name, &factory)) {
                errors.insert(format!("the cluster {name:?} cannot be set up: {error}"));
                set.0.report_problem(&name, error);
            } else {
                self.members.insert(name);
            }
        }
        // Removals go last, because an informer with no source counts as synced.
        for name in before.difference(&self.listed) {
            if !is_taken(&self.members, name) {
                set.remove(name);
                self.members.remove(name);
            }
        }
        self.has_taken_names = !taken.is_empty();
        match self.has_taken_names {
            true => Err(invalid(format!("the set has other clusters with the names {taken:?}"))),
            false => Ok(()),
        }
    }
}
