//! The settings of a Lease, for an election or a shard group.

use std::time::Duration;

/// `ElectionBuilder` explains each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease_duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

impl Timing {
    /// Those of Kubernetes' own components.
    pub(crate) const DEFAULT: Self = Self {
        lease_duration: Duration::from_secs(15),
        renew_deadline: Duration::from_secs(10),
        retry_period: Duration::from_secs(2),
    };

    /// What is wrong with the settings, if anything.
    pub(crate) fn problem(self) -> Option<&'static str> {
        let Self { lease_duration, renew_deadline, retry_period } = self;
        let renews_late = renew_deadline >= lease_duration;
        let checks = [
            (retry_period.is_zero(), "the retry period is zero"),
            (retry_period >= renew_deadline, "the retry period must be below the renew deadline"),
            (renews_late, "the renew deadline must be below the lease duration"),
            (lease_duration.as_secs() >= i32::MAX as u64, "the lease duration is too long"),
        ];
        checks.into_iter().find_map(|(fails, problem)| fails.then_some(problem))
    }
}

/// `$HOSTNAME` and a random number.
pub(crate) fn default_identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "informer".to_owned());
    format!("{host}_{:016x}", fastrand::u64(..))
}
