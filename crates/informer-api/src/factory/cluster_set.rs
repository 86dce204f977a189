//! The user's handle on a set of clusters that can change.

use std::fmt;

use informer_core::Error;

use super::Factory;
use crate::clusters::Clusters;

/// Named clusters that come and go, for [`Factory::from_cluster_set`].
///
/// Change it yourself, or let it [follow](Self::follow) a provider. Clones share one set. Dropping
/// it does not affect the factories that were made from it.
///
/// ```
/// use informer_api::{ClusterSet, Factory, Resource};
/// use informer_core::Error;
///
/// fn follow_pods(east: Factory) -> Result<(), Error> {
///     let clusters = ClusterSet::new();
///     let fleet = Factory::from_cluster_set(&clusters);
///     let pods = fleet.informer(Resource::<serde_json::Value>::new("v1", "pods"));
///     clusters.insert("east", &east)?; // Its pods are Added, as east|namespace/name.
///     clusters.remove("east"); // They are Deleted, with cause Unwatched.
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct ClusterSet(pub(super) Clusters);

impl ClusterSet {
    /// A set with no clusters.
    pub fn new() -> Self {
        Self(Clusters::changing())
    }

    /// Adds the server of `factory` under this name, with that factory's namespaces and selectors.
    /// Its objects arrive with cause *initial*, and until they have, the informers are not synced.
    ///
    /// If the name is taken by another factory, this replaces it. Each informer then lists again,
    /// trusting no earlier version, and reports only what differs. So new credentials for the same
    /// server cause no event.
    ///
    /// It fails if the name is empty or contains `|`, or if the factory spans clusters.
    pub fn insert(&self, name: &str, factory: &Factory) -> Result<(), Error> {
        self.0.insert(name, &factory.starter.clusters, &factory.starter.selection)
    }

    /// Removes a cluster, and returns whether it was there. Its objects are reported as deleted
    /// with cause *unwatched*, and its keys are then unknown, never absent. Its connections close
    /// once you have dropped its factory too.
    pub fn remove(&self, name: &str) -> bool {
        self.0.remove(name)
    }

    /// The clusters' names, in order.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.0.members.list().iter().map(|it| it.cluster.to_string()).collect();
        names.sort();
        names
    }
}

impl Default for ClusterSet {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ClusterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
