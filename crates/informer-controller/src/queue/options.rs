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
    /// Sets the `queue` label of its metrics. Give each queue its own. Default: `default`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets how long a key waits after a failure: `first`, doubling with each further failure up to
    /// `longest`. Default: 5 ms to 1000 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_backoff: first, longest_backoff: longest, ..self }
    }

    /// Limits the retries of all keys together: `burst` of them (at least 1) may run at once, and
    /// after that one in each `interval`. A zero interval means no limit. Default: 100 ms and 100.
    pub fn retry_rate(self, interval: Duration, burst: u32) -> Self {
        Self { retry_limiter: RateLimiter::new(interval, burst), ..self }
    }

    /// Delays each live add by `window`, so that several quick changes cause one run. Later adds
    /// do not extend the wait, so a key that never stops changing still runs. Default: zero.
    pub fn debounce(self, window: Duration) -> Self {
        Self { debounce: window, ..self }
    }
}
