//! Leader election on a `coordination.k8s.io` Lease.

mod campaign;
mod term;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use informer_api::Factory;
use informer_core::{Error, ErrorKind, Key};
use tokio::sync::watch;

use self::campaign::{Campaign, Timing};
pub(crate) use self::term::Standing;
pub use self::term::Term;

/// This replica's part in choosing one leader, on a Lease that client-go's electors can share.
///
/// **A lease is not fencing.** A request that a former leader has sent already can still arrive,
/// and a process that was frozen can finish the step that it was in. Where that matters, put a
/// precondition on the write.
///
/// It stands for election from the first call of [`term`](Self::term), and again whenever it loses
/// the lease. It is a cheap clone. When the last clone and the last [`Term`] are dropped, it hands
/// the lease back in the background; [`close`](Self::close) waits for that.
///
/// It needs the rights to get, create and patch the Lease.
#[derive(Clone)]
#[must_use = "an election that nothing holds ends at once"]
pub struct Election(Arc<Handle>);

struct Handle {
    identity: String,
    standing: watch::Receiver<Standing>,
    /// Set once somebody wants to lead. The campaign ends when this is dropped.
    wanted: watch::Sender<bool>,
}

impl Election {
    /// Sets up an election on the Lease `namespace/name`, which is made if need be.
    pub fn builder(factory: &Factory, lease: impl Into<Key>) -> ElectionBuilder {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "informer".to_owned());
        ElectionBuilder {
            factory: factory.clone(),
            lease: lease.into(),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            timing: Timing {
                lease_duration: Duration::from_secs(15),
                renew_deadline: Duration::from_secs(10),
                retry_period: Duration::from_secs(2),
            },
        }
    }

    /// What this replica is called in the Lease.
    pub fn identity(&self) -> &str {
        &self.0.identity
    }

    /// Whether this replica leads right now.
    pub fn is_leader(&self) -> bool {
        self.0.standing.borrow().current().is_some()
    }

    /// Who held the lease when it was last seen.
    pub fn holder(&self) -> Option<String> {
        self.0.standing.borrow().holder.clone()
    }

    /// Why the last attempt to read or write the Lease failed, if it did. Attempts go on.
    pub fn last_error(&self) -> Option<Error> {
        self.0.standing.borrow().error.clone()
    }

    /// Waits until this replica leads. It is cancel safe, but the replica stays a candidate.
    pub async fn term(&self) -> Term {
        self.0.wanted.send_replace(true);
        let mut standing = self.standing();
        loop {
            if let Some((number, _)) = standing.borrow_and_update().current() {
                return Term::new(self.clone(), number);
            }
            if standing.changed().await.is_err() {
                // The campaign's runtime is gone, so no term will come.
                std::future::pending::<()>().await;
            }
        }
    }

    /// Drops this handle, and returns whether it was the last. If so, this waits until the lease
    /// has been handed back, so that a standby need not wait for it to expire. A [`Term`] counts
    /// as a handle, so drop that first. Cancelling this only ends the waiting.
    pub async fn close(self) -> bool {
        let Some(Handle { mut standing, wanted, .. }) = Arc::into_inner(self.0) else {
            return false;
        };
        drop(wanted);
        while standing.changed().await.is_ok() {}
        true
    }

    pub(crate) fn standing(&self) -> watch::Receiver<Standing> {
        self.0.standing.clone()
    }
}

impl fmt::Debug for Election {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Election")
            .field("identity", &self.identity())
            .field("holder", &self.holder())
            .finish_non_exhaustive()
    }
}

/// Sets up an [`Election`]. The defaults are those of Kubernetes' own components.
#[derive(Debug)]
#[must_use = "nothing happens until `spawn` is called"]
pub struct ElectionBuilder {
    factory: Factory,
    lease: Key,
    identity: String,
    timing: Timing,
}

impl ElectionBuilder {
    /// Sets what this replica is called in the Lease. Two replicas of one name would both lead.
    /// Default: `$HOSTNAME` and a random number.
    pub fn identity(self, identity: impl Into<String>) -> Self {
        Self { identity: identity.into(), ..self }
    }

    /// Sets how long the others wait for a silent leader, rounded up to whole seconds.
    /// Default: 15 s.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.timing.lease_duration = duration;
        self
    }

    /// Sets how long a leader goes on after sending its last good renewal. Keep it over a second
    /// below the lease duration, since client-go reads renewals to the second. Default: 10 s.
    pub fn renew_deadline(mut self, deadline: Duration) -> Self {
        self.timing.renew_deadline = deadline;
        self
    }

    /// Sets how often the leader renews and a standby looks. Default: 2 s.
    pub fn retry_period(mut self, period: Duration) -> Self {
        self.timing.retry_period = period;
        self
    }

    /// Starts it. This fails if the identity is empty, if the key has no namespace, or unless
    /// retry period < renew deadline < lease duration.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn(self) -> Result<Election, Error> {
        if let Some(fault) = self.fault() {
            let error = Error::new(ErrorKind::Invalid, fault);
            return Err(error.during("stand for", format!("the lease {}", self.lease)));
        }
        let Self { factory, lease, identity, timing } = self;
        let (wanted, is_wanted) = watch::channel(false);
        let campaign = Campaign::new(&factory, lease, identity.clone(), timing);
        let standing = campaign.standing();
        tokio::spawn(campaign.run(is_wanted));
        Ok(Election(Arc::new(Handle { identity, standing, wanted })))
    }

    fn fault(&self) -> Option<&'static str> {
        let Timing { lease_duration, renew_deadline, retry_period } = self.timing;
        let checks = [
            (self.identity.is_empty(), "the identity is empty"),
            (
                self.lease.namespace().is_none() || self.lease.name().is_empty(),
                "its key must be namespace/name",
            ),
            (retry_period.is_zero(), "the retry period is zero"),
            (retry_period >= renew_deadline, "the retry period must be below the renew deadline"),
            (
                renew_deadline >= lease_duration,
                "the renew deadline must be below the lease duration",
            ),
            (lease_duration.as_secs() >= i32::MAX as u64, "the lease duration is too long"),
        ];
        checks.into_iter().find_map(|(fails, fault)| fails.then_some(fault))
    }
}
