//! An informer with its value type erased.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Informer, Resyncing};
use crate::{Error, Resync, Status};

/// An [`Informer`] of any value type, for looking after several at once.
///
/// Each method is the informer's own. It is a cheap clone, and keeps the informer running until
/// it is dropped.
#[derive(Clone)]
pub struct AnyInformer(Arc<dyn Erased>);

#[async_trait]
trait Erased: Any + Send + Sync {
    fn name(&self) -> &str;
    fn cluster(&self, name: &str) -> AnyInformer;
    fn status(&self) -> Status;
    fn is_synced(&self) -> bool;
    async fn synced(&self) -> Result<(), Error>;
    async fn synced_within(&self, timeout: Duration) -> Result<(), Error>;
    fn resync(&self, mode: Resync) -> Resyncing;
    fn stop(&self);
    fn is_stopped(&self) -> bool;
    async fn stopped(&self);
}

#[async_trait]
impl<T: Send + Sync + 'static> Erased for Informer<T> {
    fn name(&self) -> &str {
        self.name()
    }

    fn cluster(&self, name: &str) -> AnyInformer {
        self.cluster(name).into()
    }

    fn status(&self) -> Status {
        self.status()
    }

    fn is_synced(&self) -> bool {
        self.is_synced()
    }

    async fn synced(&self) -> Result<(), Error> {
        self.synced().await
    }

    async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        self.synced_within(timeout).await
    }

    fn resync(&self, mode: Resync) -> Resyncing {
        self.resync(mode)
    }

    fn stop(&self) {
        self.stop();
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped()
    }

    async fn stopped(&self) {
        self.stopped().await;
    }
}

impl AnyInformer {
    /// The informer, if its values are of type `T`.
    pub fn downcast<T: Send + Sync + 'static>(&self) -> Option<Informer<T>> {
        (&*self.0 as &dyn Any).downcast_ref().cloned()
    }

    /// See [`Informer::name`].
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// See [`Informer::cluster`].
    #[must_use]
    pub fn cluster(&self, name: &str) -> Self {
        self.0.cluster(name)
    }

    /// See [`Informer::status`].
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// See [`Informer::is_synced`].
    pub fn is_synced(&self) -> bool {
        self.0.is_synced()
    }

    /// See [`Informer::synced`]. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.0.synced().await
    }

    /// See [`Informer::synced_within`]. It is cancel safe.
    pub async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        self.0.synced_within(timeout).await
    }

    /// See [`Informer::check_ready`].
    pub fn check_ready(&self, tolerance: Duration) -> Result<(), Error> {
        self.status().ready(tolerance)
    }

    /// See [`Informer::resync`].
    pub fn resync(&self, mode: Resync) -> Resyncing {
        self.0.resync(mode)
    }

    /// See [`Informer::stop`].
    pub fn stop(&self) {
        self.0.stop();
    }

    /// See [`Informer::is_stopped`].
    pub fn is_stopped(&self) -> bool {
        self.0.is_stopped()
    }

    /// See [`Informer::stopped`]. It is cancel safe.
    pub async fn stopped(&self) {
        self.0.stopped().await;
    }
}

impl<T: Send + Sync + 'static> From<Informer<T>> for AnyInformer {
    fn from(informer: Informer<T>) -> Self {
        Self(Arc::new(informer))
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
