//! A controller's status.

use std::fmt;
use std::time::Duration;

use informer_core::{Error, Key, SourceStatus};
use tokio::time::Instant;

use crate::QueueStatus;

/// What a [`Controller`](crate::Controller) is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ControllerPhase {
    /// It waits for its inputs' first lists.
    Syncing,
    /// Its caches are synced, and it waits to become the leader.
    Standby,
    /// It has become the leader, and waits until each input has a source that is known to be
    /// current.
    CatchingUp,
    /// It reconciles.
    Running,
    /// It has been told to shut down, and reconciles the keys that are still due.
    Draining,
    /// It has ended.
    Stopped,
}

/// The status of a [`Controller`](crate::Controller) at one moment.
#[derive(Clone, Debug)]
pub struct ControllerStatus {
    pub(super) phase: ControllerPhase,
    pub(super) queue: QueueStatus,
    pub(super) reconciles: u64,
    pub(super) failures: Vec<ReconcileFailure>,
    pub(super) held: Vec<Key>,
    pub(super) holds: Vec<Hold>,
    pub(super) sources_behind: Vec<SourceStatus>,
    pub(super) election_error: Option<Error>,
}

impl ControllerStatus {
    /// What it is doing.
    pub fn phase(&self) -> ControllerPhase {
        self.phase
    }

    /// Its queue's depth, age and retries.
    pub fn queue(&self) -> &QueueStatus {
        &self.queue
    }

    /// How many reconciles have ended, failed ones included.
    pub fn reconciles(&self) -> u64 {
        self.reconciles
    }

    /// The keys whose last reconcile failed, sorted.
    pub fn failures(&self) -> &[ReconcileFailure] {
        &self.failures
    }

    /// The keys that are held back, sorted. These are the keys of [`holds`](Self::holds), and those
    /// of all undecodable objects.
    pub fn held(&self) -> &[Key] {
        &self.held
    }

    /// The keys that are due but may not run yet, sorted, each with the reason.
    pub fn holds(&self) -> &[Hold] {
        &self.holds
    }

    /// The inputs' sources that have not caught up since this replica became the leader.
    pub fn sources_behind(&self) -> &[SourceStatus] {
        &self.sources_behind
    }

    /// See [`Election::last_error`](crate::Election::last_error).
    pub fn election_error(&self) -> Option<&Error> {
        self.election_error.as_ref()
    }
}

/// A key whose last reconcile failed. It prints as `key: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReconcileFailure {
    pub(super) key: Key,
    pub(super) message: String,
}

impl ReconcileFailure {
    /// The key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The text of the reconciler's error, its panic or its timeout.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for ReconcileFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.message)
    }
}

/// Why a key that is due may not run yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HoldReason {
    /// Its object does not decode.
    Undecodable,
    /// An input has not synced its namespace or cluster.
    NotSynced,
    /// This replica has become the leader or has gained the key's shard, and a source that the key
    /// needs has not caught up.
    CatchingUp,
    /// An input does not show a write of the key's earlier reconciles yet.
    OwnWrite,
    /// It is not known whether the server made such a write.
    UnknownOutcome,
    /// This replica's Lease in its shard group has not been renewed in time.
    LeaseNotRenewed,
}

impl HoldReason {
    pub(super) const ALL: [Self; 6] = [
        Self::Undecodable,
        Self::NotSynced,
        Self::CatchingUp,
        Self::OwnWrite,
        Self::UnknownOutcome,
        Self::LeaseNotRenewed,
    ];

    /// The reason as one `snake_case` word, as in the metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Undecodable => "undecodable",
            Self::NotSynced => "not_synced",
            Self::CatchingUp => "catching_up",
            Self::OwnWrite => "own_write",
            Self::UnknownOutcome => "unknown_outcome",
            Self::LeaseNotRenewed => "lease_not_renewed",
        }
    }

    pub(super) fn is_write(self) -> bool {
        matches!(self, Self::OwnWrite | Self::UnknownOutcome)
    }
}

/// A key that is due but may not run yet. It prints as `key: message`.
#[derive(Clone, Debug)]
pub struct Hold {
    pub(super) key: Key,
    pub(super) reason: HoldReason,
    pub(super) since: Instant,
    pub(super) message: String,
}

impl Hold {
    /// The key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The kind of reason.
    pub fn reason(&self) -> HoldReason {
        self.reason
    }

    /// What the key waits for, for people to read. It names the write or the source.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The time since the key was due.
    pub fn held_for(&self) -> Duration {
        self.since.elapsed()
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.message)
    }
}
