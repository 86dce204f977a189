//! How a test expires the server's history, and restores it from a backup.

use std::collections::BTreeMap;
use std::sync::Arc;

use derive_where::derive_where;

use super::handle::FakeCluster;
use crate::server::registry::Registry;
use crate::server::storage::Table;

/// A cluster's types, objects and version at one moment. Made by [`FakeCluster::backup`].
#[derive(Clone)]
#[derive_where(Debug)]
pub struct Backup {
    version: u64,
    #[derive_where(skip(Debug))]
    registry: Registry,
    #[derive_where(skip(Debug))]
    tables: BTreeMap<Arc<str>, Table>,
}

impl FakeCluster {
    /// The version that a list would have now.
    pub fn resource_version(&self) -> String {
        self.0.lock().history.version.to_string()
    }

    /// Expires the history, as compaction does: a watch or a continue token from any version so far
    /// gets 410.
    ///
    /// An open watch with unsent events gets the 410 in their place. One that is up to date
    /// continues.
    pub fn expire_history(&self) {
        let mut state = self.0.lock();
        let version = state.history.version + 1;
        state.history.start_at(version);
        state.watches.expire(version);
        state.note_activity();
    }

    /// Saves the current state, for [`restore`](Self::restore).
    pub fn backup(&self) -> Backup {
        let state = self.0.lock();
        let (registry, tables) = (state.registry.clone(), state.storage.tables.clone());
        Backup { version: state.history.version, registry, tables }
    }

    /// Rolls back as a restore of etcd does: connections break, and versions are used again.
    ///
    /// An informer can detect the restore only while the cluster's version is below its own. So
    /// settle before writing much more, unless you want to test an undetected restore.
    pub fn restore(&self, backup: &Backup) {
        let mut state = self.0.lock();
        let Backup { version, registry, tables } = backup.clone();
        (state.registry, state.storage.tables) = (registry, tables);
        state.history.start_at(version);
        state.history.restores += 1;
        state.faults.forget_outcomes();
        state.watches.drop_all();
        state.note_activity();
    }
}
