//! A controller's status.

use std::fmt;

use informer_core::{Error, Key};

use crate::QueueStatus;

/// What a [`Controller`](crate::Controller) is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ControllerPhase {
    /// It waits for its inputs' first lists.
    Syncing,
    /// Its caches are synced, and it waits to become the leader.
    Standby,
    /// It has become the leader, and lists its inputs again before it acts.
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

    /// The keys that are held back, sorted. Either their object is undecodable, or they are due
    /// but their namespace or cluster has not synced yet.
    pub fn held(&self) -> &[Key] {
        &self.held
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
