//! How long to wait before the next try.

use std::time::Duration;

use fastrand::Rng;

use crate::{Error, Settings};

/// Waits that double, with jitter.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    next: Duration,
    rng: Rng,
}

impl Backoff {
    /// From `first` up to `max`.
    pub fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, next: first, rng: Rng::new() }
    }

    pub(crate) fn seeded(settings: &Settings, rng: Rng) -> Self {
        Self { rng, ..Self::new(settings.first_backoff, settings.max_backoff) }
    }

    /// The wait after `error`, or what the server asked for if that is longer.
    pub fn after(&mut self, error: &Error) -> Duration {
        let delay = self.after_failure();
        error.retry_after().map_or(delay, |asked| delay.max(self.obey(asked)))
    }

    /// The wait after a failure. Each is longer than the last, up to the cap.
    pub(crate) fn after_failure(&mut self) -> Duration {
        let delay = self.jitter(self.next);
        self.next = (self.next * 2).min(self.max);
        delay
    }

    /// A short wait that does not grow: it spreads out clients that were dropped together.
    pub(crate) fn pause(&mut self) -> Duration {
        self.jitter(self.first)
    }

    /// At least what the server asked for, spread so that its clients do not return together.
    pub(crate) fn obey(&mut self, retry_after: Duration) -> Duration {
        retry_after + self.pause()
    }

    /// Starts again from the first wait.
    pub fn reset(&mut self) {
        self.next = self.first;
    }

    fn jitter(&mut self, delay: Duration) -> Duration {
        delay.mul_f64(0.5 + self.rng.f64() / 2.0)
    }
}
