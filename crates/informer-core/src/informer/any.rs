//! An informer with its value type erased.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Informer, Resyncing};
use crate::hub::AnyHub;
use crate::{Error, Resync, Scope, Status};

/// An [`Informer`] of any value type, for managing informers of different types together.
///
/// Each method behaves like the informer's method of that name. It is a cheap clone, and keeps the
/// informer running until it is dropped.
#[derive(Clone)]
pub struct AnyInformer {
    /// The `Informer` that this was made from, which keeps the hub running.
    informer: Arc<dyn Any + Send + Sync>,
    pub(super) hub: Arc<dyn AnyHub>,
    pub(super) view: Scope,
}

impl AnyInformer {
    /// The informer, if its values are of type `T`.
    pub fn downcast<T: Send + Sync + 'static>(&self) -> Option<Informer<T>> {
        let mut informer = self.informer.downcast_ref::<Informer<T>>()?.clone();
        informer.store.view = self.view.clone();
        Some(informer)
    }

    /// See [`Informer::name`].
    pub fn name(&self) -> &str {
        self.hub.name()
    }

    /// See [`Informer::cluster`].
    #[must_use]
    pub fn cluster(&self, name: &str) -> Self {
        Self { view: self.view.view_of(name), ..self.clone() }
    }

    /// Whether it shows a set of clusters that can change. Such an informer may never be synced as
    /// a whole, so a controller waits for each cluster alone.
    #[doc(hidden)]
    pub fn has_changing_clusters(&self) -> bool {
        self.view.cluster().is_none() && self.hub.source_table().has_changing_clusters
    }

    /// See [`Informer::status`].
    pub fn status(&self) -> Status {
        self.hub.status(&self.view)
    }

    /// See [`Informer::is_synced`].
    pub fn is_synced(&self) -> bool {
        matches!(self.hub.sync_outcome(&self.view), Some(Ok(())))
    }

    /// See [`Informer::synced`]. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.hub.synced(&self.view).await
    }

    /// See [`Informer::synced_within`]. It is cancel safe.
    pub async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        self.hub.synced_within(&self.view, timeout).await
    }

    /// See [`Informer::readable`]. It is cancel safe.
    pub async fn readable(&self) -> Result<(), Error> {
        self.hub.readable(&self.view).await
    }

    /// See [`Informer::check_ready`].
    pub fn check_ready(&self, tolerance: Duration) -> Result<(), Error> {
        self.status().ready(tolerance)
    }

    /// See [`Informer::resync`].
    pub fn resync(&self, mode: Resync) -> Resyncing {
        Resyncing(self.hub.resync(&self.view, mode))
    }

    /// See [`Informer::stop`].
    pub fn stop(&self) {
        self.hub.stop();
    }

    /// See [`Informer::is_stopped`].
    pub fn is_stopped(&self) -> bool {
        self.hub.is_stopped()
    }

    /// See [`Informer::stopped`]. It is cancel safe.
    pub async fn stopped(&self) {
        self.hub.stopped().await;
    }
}

impl<T: Send + Sync + 'static> From<Informer<T>> for AnyInformer {
    fn from(informer: Informer<T>) -> Self {
        let (hub, view) = (informer.hub().clone(), informer.store.view.clone());
        Self { informer: Arc::new(informer), hub, view }
    }
}

impl<T: Send + Sync + 'static> From<&Informer<T>> for AnyInformer {
    fn from(informer: &Informer<T>) -> Self {
        informer.clone().into()
    }
}

impl fmt::Debug for AnyInformer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyInformer").field(&self.name()).finish()
    }
}
