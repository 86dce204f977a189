//! The changes that a watch can still be sent.

use std::collections::VecDeque;
use std::sync::Arc;

use informer_core::Key;

use super::storage::Stored;

/// Older changes expire, so that a cluster that runs for long does not grow.
const CHANGES_KEPT: usize = 10_000;

pub(crate) struct Change {
    pub(crate) version: u64,
    pub(crate) resource: Arc<str>,
    pub(crate) key: Key,
    pub(crate) before: Option<Arc<Stored>>,
    pub(crate) after: Option<Arc<Stored>>,
}

pub(crate) struct History {
    pub(crate) version: u64,
    /// Every change after this version is known.
    pub(crate) oldest: u64,
    /// The number of restores. Versions repeat after a restore, so continue tokens include this
    /// too.
    pub(crate) restores: u64,
    changes: VecDeque<Change>,
}

impl Default for History {
    fn default() -> Self {
        Self { version: 1, oldest: 1, restores: 0, changes: VecDeque::new() }
    }
}

impl History {
    pub(crate) fn record(&mut self, change: Change) {
        self.version = change.version;
        self.changes.push_back(change);
        if self.changes.len() > CHANGES_KEPT {
            self.oldest = self.changes.pop_front().map_or(self.oldest, |gone| gone.version);
        }
    }

    pub(crate) fn since(&self, version: u64) -> impl DoubleEndedIterator<Item = &Change> {
        self.changes.range(self.changes.partition_point(|change| change.version <= version)..)
    }

    pub(crate) fn start_at(&mut self, version: u64) {
        (self.version, self.oldest) = (version, version);
        self.changes.clear();
    }
}
