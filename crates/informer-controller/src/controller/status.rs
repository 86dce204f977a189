//! What a controller says about itself.

use informer_core::{Error, Key};

use crate::QueueStatus;

/// What a [`Controller`](crate::Controller) is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ControllerPhase {
    /// It waits for its inputs' first lists.
    Syncing,
    /// Its caches are warm, and it waits to become the leader.
    Standby,
    /// It has become the leader, and lists its inputs again before it acts.
    CatchingUp,
    /// It reconciles.
    Running,
    /// It has been told to shut down, and works off its queue.
    Draining,
    /// It has ended.
    Stopped,
}

/// A [`Controller`](crate::Controller) at one moment.
#[derive(Clone, Debug)]
pub struct ControllerStatus {
    pub(super) phase: ControllerPhase,
    pub(super) queue: QueueStatus,
    pub(super) reconciles: u64,
    pub(super) failures: Vec<(Key, String)>,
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

    /// The keys whose last reconcile failed, in order, each with its error's text.
    pub fn failures(&self) -> &[(Key, String)] {
        &self.failures
    }

    /// The keys that are due but held back, since their object is undecodable or not yet synced.
    pub fn held(&self) -> &[Key] {
        &self.held
    }

    /// See [`Election::last_error`](crate::Election::last_error).
    pub fn election_error(&self) -> Option<&Error> {
        self.election_error.as_ref()
    }
}
