//! The settings of a work queue.

use std::time::Duration;

/// The settings of a [`WorkQueue`](super::WorkQueue).
#[derive(Clone, Debug)]
#[must_use]
pub struct QueueOptions {
    pub(super) name: String,
    first_backoff: Duration,
    longest_backoff: Duration,
    pub(super) retry_interval: Duration,
    pub(super) retry_burst: u32,
    pub(crate) debounce: Duration,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            first_backoff: Duration::from_millis(5),
            longest_backoff: Duration::from_secs(1000),
            retry_interval: Duration::from_millis(100),
            retry_burst: 100,
            debounce: Duration::ZERO,
        }
    }
}

impl QueueOptions {
    /// The `queue` label of its metrics, `default` unless set. Give each queue its own.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// How long a key waits after its first failure (5 ms), doubling with each further one up to
    /// `longest` (1000 s).
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_backoff: first, longest_backoff: longest, ..self }
    }

    /// Limits the retries of all keys together to one each `interval` (100 ms), after a `burst`
    /// (100, at least 1). A zero interval lifts the limit.
    pub fn retry_rate(self, interval: Duration, burst: u32) -> Self {
        Self { retry_interval: interval, retry_burst: burst.max(1), ..self }
    }

    /// Holds a live add for `window` (zero), so that a flurry of changes is one run. Later adds
    /// do not extend the wait, so a key that never stops changing still runs.
    pub fn debounce(self, window: Duration) -> Self {
        Self { debounce: window, ..self }
    }

    pub(super) fn backoff_after(&self, earlier_failures: u32) -> Duration {
        // 100 doublings take a nanosecond past the longest `Duration`.
        let doublings = 0..earlier_failures.min(100);
        let delay = doublings.fold(self.first_backoff, |delay, _| delay.saturating_mul(2));
        delay.min(self.longest_backoff)
    }
}
