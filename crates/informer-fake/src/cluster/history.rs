//! The cluster's past: versions, compaction, and backups.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use informer_core::Key;

use super::registry::Registry;
use super::storage::{Stored, Table};
use super::{FakeCluster, State};

/// Older changes expire, so that a cluster that runs for long does not grow.
const CHANGES_KEPT: usize = 10_000;

pub(super) struct Change {
    pub(super) version: u64,
    pub(super) resource: Arc<str>,
    pub(super) key: Key,
    pub(super) before: Option<Arc<Stored>>,
    pub(super) after: Option<Arc<Stored>>,
}

pub(super) struct History {
    pub(super) version: u64,
    /// Every change after this version is known.
    pub(super) oldest: u64,
    /// Counts restores, which reuse versions.
    pub(super) era: u64,
    changes: VecDeque<Change>,
}

impl Default for History {
    fn default() -> Self {
        Self { version: 1, oldest: 1, era: 0, changes: VecDeque::new() }
    }
}

impl History {
    pub(super) fn record(&mut self, change: Change) {
        self.version = change.version;
        self.changes.push_back(change);
        if self.changes.len() > CHANGES_KEPT {
            self.oldest = self.changes.pop_front().map_or(self.oldest, |gone| gone.version);
        }
    }

    pub(super) fn since(&self, version: u64) -> impl DoubleEndedIterator<Item = &Change> {
        self.changes.range(self.changes.partition_point(|change| change.version <= version)..)
    }

    fn start_at(&mut self, version: u64) {
        (self.version, self.oldest) = (version, version);
        self.changes.clear();
    }
}

impl State {
    /// A resource's objects as they were at a version that has not expired.
    pub(super) fn table_at(&self, resource: &str, version: u64) -> Table {
        let mut table = self.storage.table(resource);
        let later = self.history.since(version).filter(|change| &*change.resource == resource);
        for change in later.rev() {
            match &change.before {
                Some(before) => table.insert(change.key.clone(), before.clone()),
                None => table.remove(&change.key),
            };
        }
        table
    }
}

/// A cluster's types, objects and version at one moment. Made by [`FakeCluster::backup`].
#[derive(Clone)]
pub struct Backup {
    version: u64,
    registry: Registry,
    tables: BTreeMap<Arc<str>, Table>,
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backup").field("version", &self.version).finish_non_exhaustive()
    }
}

impl FakeCluster {
    /// The version that a list would have now.
    pub fn resource_version(&self) -> String {
        self.0.lock().history.version.to_string()
    }

    /// Forgets the past: a watch or a page from any version so far gets 410.
    ///
    /// An open watch gets it too, in place of the events that it has not yet been sent. One that
    /// is up to date carries on.
    pub fn expire_history(&self) {
        let mut state = self.0.lock();
        let version = state.history.version + 1;
        state.history.start_at(version);
        state.watches.expire(version);
        state.stir();
    }

    /// Saves the present, for [`restore`](Self::restore).
    pub fn backup(&self) -> Backup {
        let state = self.0.lock();
        let (registry, tables) = (state.registry.clone(), state.storage.tables.clone());
        Backup { version: state.history.version, registry, tables }
    }

    /// Rolls back as a restore of etcd does: connections break, and versions are used again.
    ///
    /// An informer notices only while the cluster's version is below its own, so settle before
    /// writing much more, unless that is what you want to test.
    pub fn restore(&self, backup: &Backup) {
        let mut state = self.0.lock();
        let Backup { version, registry, tables } = backup.clone();
        (state.registry, state.storage.tables) = (registry, tables);
        state.history.start_at(version);
        state.history.era += 1;
        state.faults.forget_outcomes();
        state.watches.drop_all();
        state.stir();
    }
}
