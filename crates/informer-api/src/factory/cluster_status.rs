//! The status of each of a factory's clusters.

use std::collections::BTreeMap;
use std::time::Duration;

use informer_core::{Error, SourceStatus};

use super::Factory;

/// How one named cluster is doing, over all the informers of a factory.
#[derive(Clone, Debug)]
pub struct ClusterStatus {
    name: String,
    is_member: bool,
    config_error: Option<Error>,
    sources: Vec<SourceStatus>,
}

impl ClusterStatus {
    /// The cluster's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why its provider could not set it up, the last time that it tried. A cluster that worked
    /// before keeps its last good configuration.
    pub fn config_error(&self) -> Option<&Error> {
        self.config_error.as_ref()
    }

    /// Whether it has been set up, and every informer has listed it.
    pub fn is_synced(&self) -> bool {
        self.is_member && self.sources.iter().all(SourceStatus::is_synced)
    }

    /// For how long its stalest source has not been live, or `None` if all are.
    pub fn stale_for(&self) -> Option<Duration> {
        self.sources.iter().filter_map(SourceStatus::stale_for).max()
    }

    /// The last error of a source that is not live, if there is one.
    pub fn last_error(&self) -> Option<&Error> {
        self.sources.iter().filter(|it| it.stale_for().is_some()).find_map(SourceStatus::last_error)
    }

    /// The informers' sources on this cluster.
    pub fn sources(&self) -> &[SourceStatus] {
        &self.sources
    }
}

impl Factory {
    /// The status of each named cluster, in order. That includes those that a provider lists but
    /// could not set up. A factory with one unnamed server, or across kcp's clusters, has none.
    pub fn cluster_statuses(&self) -> Vec<ClusterStatus> {
        let (members, mut all) = (&self.starter.clusters.members, BTreeMap::new());
        let mut problems = members.problems();
        let names = members.list().into_iter().map(|member| member.cluster.to_string());
        for name in names.chain(problems.keys().cloned().collect::<Vec<_>>()) {
            let (is_member, config_error) = (members.get(&name).is_some(), problems.remove(&name));
            let status =
                ClusterStatus { name: name.clone(), is_member, config_error, sources: vec![] };
            all.entry(name).or_insert(status);
        }
        for informer in self.informers() {
            for source in informer.status().sources() {
                let of_cluster = source.scope().cluster().and_then(|name| all.get_mut(name));
                of_cluster.into_iter().for_each(|status| status.sources.push(source.clone()));
            }
        }
        let is_shown =
            |it: &ClusterStatus| self.view().map_or(!it.name.is_empty(), |view| view == it.name);
        all.into_values().filter(is_shown).collect()
    }
}
