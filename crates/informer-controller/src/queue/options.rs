//! The settings of a work queue.

use std::time::Duration;

use informer_core::internal::RateLimiter;

/// The settings of a [`WorkQueue`](super::WorkQueue).
#[derive(Clone, Debug)]
#[must_use]
pub struct QueueOptions {
    pub(super) name: String,
    pub(super) first_backoff: Duration,
    pub(super) longest_backoff: Duration,
    pub(super) retry_limiter: RateLimiter,
    pub(crate) debounce: Duration,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            first_backoff: Duration::from_millis(5),
            longest_backoff: Duration::from_secs(1000),
            retry_limiter: RateLimiter::new(Duration::from_millis(100), 100),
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
        Self { retry_limiter: RateLimiter::new(interval, burst), ..self }
    }

    /// Holds a live add for `window` (zero), so that a flurry of changes is one run. Later adds
    /// do not extend the wait, so a key that never stops changing still runs.
    pub fn debounce(self, window: Duration) -> Self {
        Self { debounce: window, ..self }
    }
}
