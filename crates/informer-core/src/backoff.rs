//! How long to wait before trying again: exponential backoff and jitter.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::error::Error;
use crate::settings::Settings;

/// Exponential backoff for one series of attempts. Each delay is cut by up to half at random, so
/// that clients that failed together do not retry together.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    failures: u32,
    rng: Rng,
}

impl Backoff {
    /// A backoff whose delay starts at `first` and doubles up to `max`.
    pub fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, failures: 0, rng: Rng::new() }
    }

    pub(crate) fn seeded(settings: &Settings, rng: Rng) -> Self {
        Self { rng, ..Self::new(settings.first_backoff, settings.max_backoff) }
    }

    /// The delay without jitter: `first`, doubled for each earlier failure, and at most `max`.
    /// This is for callers that count failures themselves, as the work queue does for each key.
    pub fn delay(first: Duration, max: Duration, earlier_failures: u32) -> Duration {
        // 100 doublings take even one nanosecond past the longest `Duration`.
        (0..earlier_failures.min(100)).fold(first, |delay, _| delay.saturating_mul(2)).min(max)
    }

    /// Counts a failure and returns the next delay, or the error's `Retry-After` if that is longer.
    pub fn after(&mut self, error: &Error) -> Duration {
        let delay = self.after_failure();
        error.retry_after().map_or(delay, |asked| delay.max(self.with_jitter(asked)))
    }

    /// Counts a failure and returns the next delay.
    pub(crate) fn after_failure(&mut self) -> Duration {
        let delay = Self::delay(self.first, self.max, self.failures);
        self.failures = self.failures.saturating_add(1);
        jitter(delay, 0.5..1.0, &mut self.rng)
    }

    /// A short random delay that does not grow. It spreads out clients that were disconnected at
    /// the same moment.
    pub(crate) fn pause(&mut self) -> Duration {
        jitter(self.first, 0.5..1.0, &mut self.rng)
    }

    /// The server's `Retry-After` plus a short random delay, so that its clients do not all return
    /// at the same moment.
    pub(crate) fn with_jitter(&mut self, retry_after: Duration) -> Duration {
        retry_after + self.pause()
    }

    /// Starts again from the first delay.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Multiplies `delay` by a random factor from `factors`.
pub fn jitter(delay: Duration, factors: Range<f64>, rng: &mut Rng) -> Duration {
    let factor = factors.start + (factors.end - factors.start) * rng.f64();
    Duration::try_from_secs_f64(delay.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_delay_doubles_up_to_its_maximum_and_never_overflows() {
        let delays = [0, 1, 2, 3, u32::MAX].map(|n| Backoff::delay(SECOND, 5 * SECOND, n));
        assert_eq!(delays, [1, 2, 4, 5, 5].map(Duration::from_secs));
        assert_eq!(Backoff::delay(Duration::from_nanos(1), Duration::MAX, 100), Duration::MAX);
    }

    #[test]
    fn one_seed_gives_one_series_of_delays() {
        let first = |seed| Backoff::seeded(&Settings::default(), Rng::with_seed(seed)).pause();
        assert!(first(1) == first(1) && first(1) != first(2));
    }

    #[test]
    fn jitter_covers_its_range_and_never_overflows() {
        let rng = &mut Rng::with_seed(1);
        let delays = (0..200).map(|_| jitter(10 * SECOND, 0.9..1.2, rng).as_secs());
        assert_eq!(delays.collect::<std::collections::BTreeSet<_>>(), [9, 10, 11].into());
        assert_eq!(jitter(Duration::MAX, 1.1..1.2, rng), Duration::MAX);
    }
}
