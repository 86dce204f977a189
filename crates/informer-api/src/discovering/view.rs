//! A handle on the informers of a discovering factory, for all clusters or for one.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use informer_core::Error;

use super::informer_set::InformerSet;
use super::lifecycle::stopped;
use crate::clusters::Clusters;
use crate::registry::{InformerGroup, all_synced};

/// The handle that a discovering factory, its streams and its indexes each hold. It keeps the
/// informers running.
#[derive_where(Clone)]
pub(super) struct View<T> {
    pub(super) set: Arc<InformerSet<T>>,
    pub(super) clusters: Clusters,
}

impl<T: Send + Sync + 'static> View<T> {
    /// The one cluster that is shown, or `None` for all.
    pub(super) fn cluster(&self) -> Option<&str> {
        self.clusters.view.as_deref()
    }

    pub(super) fn of_cluster(&self, name: &str) -> Result<Self, Error> {
        Ok(Self { set: self.set.clone(), clusters: self.clusters.view_of(name)? })
    }

    pub(super) async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        let group: Arc<dyn InformerGroup> = self.set.clone();
        all_synced(&[], &[group], self.cluster(), timeout).await?;
        if self.set.is_stopped() { Err(stopped()) } else { Ok(()) }
    }
}
