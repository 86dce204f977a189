//! A work queue's status.

use std::time::Duration;

/// The status of a [`WorkQueue`](super::WorkQueue) at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueStatus {
    pub(super) depth: usize,
    pub(super) oldest_age: Option<Duration>,
    pub(super) in_work: usize,
    pub(super) delayed: usize,
    pub(super) next_due_in: Option<Duration>,
    pub(super) retries: u64,
    pub(super) closed: bool,
}

impl QueueStatus {
    /// How many keys are ready and wait for a worker.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// How long the oldest ready key has waited for a worker.
    pub fn oldest_age(&self) -> Option<Duration> {
        self.oldest_age
    }

    /// How many keys workers hold.
    pub fn in_work(&self) -> usize {
        self.in_work
    }

    /// How many keys wait for a timer, a debounce or a retry.
    pub fn delayed(&self) -> usize {
        self.delayed
    }

    /// How long until the first delayed key is due.
    pub fn next_due_in(&self) -> Option<Duration> {
        self.next_due_in
    }

    /// How many retries have been asked for in all.
    pub fn retries(&self) -> u64 {
        self.retries
    }

    /// Whether no key is ready and no worker has one. Delayed keys do not count.
    pub fn is_idle(&self) -> bool {
        self.depth == 0 && self.in_work == 0
    }

    /// Whether the queue has stopped taking keys.
    pub fn is_closed(&self) -> bool {
        self.closed
    }
}
