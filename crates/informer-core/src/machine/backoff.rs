//! How long to wait before the next try.

use std::time::Duration;

use fastrand::Rng;

use crate::Settings;

/// A `Retry-After` beyond this is a broken server, not a plan.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(super) struct Backoff {
    first: Duration,
    max: Duration,
    next: Duration,
    rng: Rng,
}

impl Backoff {
    pub(super) fn new(settings: &Settings, rng: Rng) -> Self {
        let first = settings.first_backoff;
        Self { first, max: settings.max_backoff, next: first, rng }
    }

    /// The wait after a failure. Each is longer than the last, up to the cap.
    pub(super) fn after_failure(&mut self) -> Duration {
        let delay = self.jitter(self.next);
        self.next = (self.next * 2).min(self.max);
        delay
    }

    /// A short wait that does not grow: it spreads out clients that were dropped together.
    pub(super) fn pause(&mut self) -> Duration {
        self.jitter(self.first)
    }

    /// At least what the server asked for, spread so that its clients do not return together.
    pub(super) fn obey(&mut self, retry_after: Duration) -> Duration {
        retry_after.min(LONGEST_RETRY_AFTER) + self.pause()
    }

    pub(super) fn reset(&mut self) {
        self.next = self.first;
    }

    fn jitter(&mut self, delay: Duration) -> Duration {
        delay.mul_f64(0.5 + self.rng.f64() / 2.0)
    }
}
