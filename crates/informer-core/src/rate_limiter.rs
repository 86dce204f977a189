//! A token bucket that reads no clock.

use std::time::Duration;

/// A token bucket: it allows a burst of events at once, and after that one in each interval.
///
/// Times are durations since a starting point that the caller chooses. Unlike an `Instant`, a
/// duration can saturate, so no setting makes the arithmetic overflow.
#[derive(Clone, Debug)]
pub struct RateLimiter {
    interval: Duration,
    burst: u32,
    /// When the bucket will be full again if no more tokens are taken.
    full_at: Duration,
}

impl RateLimiter {
    /// A full bucket of `burst` tokens, at least one, that gains a token every `interval`. A zero
    /// interval means no limit.
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, full_at: Duration::ZERO }
    }

    /// The earliest time at which a token is available.
    pub fn available_at(&self) -> Duration {
        self.full_at.saturating_sub(self.interval.saturating_mul(self.burst.saturating_sub(1)))
    }

    /// Takes the next token, and returns how long after `now` it may be used.
    pub fn take(&mut self, now: Duration) -> Duration {
        let wait = self.available_at().saturating_sub(now);
        self.full_at = self.full_at.max(now).saturating_add(self.interval);
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_at_once_and_idle_time_earns_no_more_than_one_burst() {
        let mut limiter = RateLimiter::new(Duration::from_secs(10), 3);
        let mut take = |now| limiter.take(Duration::from_secs(now)).as_secs();
        assert_eq!([0, 0, 0, 0, 5].map(&mut take), [0, 0, 0, 10, 15]);
        assert_eq!([1000; 4].map(&mut take), [0, 0, 0, 10]);
    }
}
