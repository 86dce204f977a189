//! Leader election on a `coordination.k8s.io` Lease.
//!
//! `machine` makes every decision, and `driver` is the task that sends its requests. [`Election`]
//! and [`Term`] are the user's handles.

mod driver;
mod lease;
mod machine;
mod term;
#[cfg(test)]
mod tests;
mod timing;

use std::sync::Arc;
use std::time::Duration;

use informer_api::Factory;
use informer_core::{Error, ErrorKind, Key};
use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use self::driver::{Candidacy, with_time};
use self::driver::{Driver, Handle};
pub(crate) use self::lease::{lease_resource, lease_time};
pub(crate) use self::machine::Machine;
pub(crate) use self::machine::PERIODS_ASIDE;
pub use self::term::Term;
pub(crate) use self::term::run_while;
pub(crate) use self::timing::{Timing, default_identity};

/// Chooses one leader among the replicas of a program. Each replica makes an `Election` on the
/// same Lease, which programs that use client-go's leader election can share too.
///
/// **A lease is not fencing.** A request that a former leader has sent already can still arrive,
/// and a process that was frozen can finish the step that it was in. Where that matters, put a
/// precondition on the write.
///
/// The replica becomes a candidate at the first call of [`term`](Self::term), and is one again
/// whenever it loses the lease. An `Election` is cheap to clone. When the last clone and the last
/// [`Term`] are dropped, the lease is released in the background; [`close`](Self::close) waits for
/// that.
///
/// It needs the rights to get, create and update the Lease. The right to patch will do in place of
/// the right to update.
#[derive(Clone, Debug)]
#[must_use = "an election ends as soon as it is dropped"]
pub struct Election(Arc<Handle>);

impl Election {
    /// Sets up an election on the Lease `namespace/name`, which is created if it is missing.
    pub fn builder(factory: &Factory, lease: impl Into<Key>) -> ElectionBuilder {
        let (factory, lease) = (factory.clone(), lease.into());
        ElectionBuilder { factory, lease, identity: default_identity(), timing: Timing::DEFAULT }
    }

    /// This replica's identity: what it writes into the Lease as the holder.
    pub fn identity(&self) -> &str {
        &self.0.identity
    }

    /// Whether this replica leads right now.
    pub fn is_leader(&self) -> bool {
        self.0.machine.borrow().term(Instant::now()).is_some()
    }

    /// Who held the lease when it was last seen.
    pub fn holder(&self) -> Option<String> {
        self.0.machine.borrow().holder().map(str::to_owned)
    }

    /// Why the last attempt to read or write the Lease failed, if it did. The election keeps
    /// trying.
    pub fn last_error(&self) -> Option<Error> {
        self.0.machine.borrow().error.clone()
    }

    /// Waits until this replica leads. It is cancel safe, but cancelling it leaves the replica a
    /// candidate.
    pub async fn term(&self) -> Term {
        self.0.candidacy.send_modify(|it| *it = Candidacy::Active.max(*it));
        let mut machine = self.machine();
        loop {
            if let Some((number, _)) = machine.borrow_and_update().term(Instant::now()) {
                return Term { election: self.0.clone(), number };
            }
            if machine.changed().await.is_err() {
                // The driver has ended, so no term will come.
                std::future::pending::<()>().await;
            }
        }
    }

    /// Drops this handle, and returns whether it was the last. If so, this waits until the lease
    /// has been released, so that a standby need not wait for it to expire. A [`Term`] counts
    /// as a handle, so drop that first. Cancelling this only ends the waiting.
    pub async fn close(self) -> bool {
        let Some(Handle { mut machine, candidacy, .. }) = Arc::into_inner(self.0) else {
            return false;
        };
        drop(candidacy);
        while machine.changed().await.is_ok() {}
        true
    }

    /// Releases the lease whatever other handles exist, and waits for that. No term follows.
    pub(crate) async fn end(&self) {
        self.0.candidacy.send_replace(Candidacy::Ended);
        let mut machine = self.machine();
        while machine.changed().await.is_ok() {}
    }

    /// A view of the election that, unlike a clone, does not keep the lease from being released.
    pub(crate) fn machine(&self) -> watch::Receiver<Machine> {
        self.0.machine.clone()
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
    /// Sets this replica's identity. It must be unique: two replicas with the same identity would
    /// both lead. Default: `$HOSTNAME` and a random number.
    pub fn identity(self, identity: impl Into<String>) -> Self {
        Self { identity: identity.into(), ..self }
    }

    /// Sets how long the other replicas wait before they take over from a leader that has stopped
    /// renewing. It is rounded up to whole seconds. Default: 15 s.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.timing.lease_duration = duration;
        self
    }

    /// Sets how long a leader keeps leading after it sent its last successful renewal. Keep this
    /// more than a second below the lease duration, because client-go compares renewal times in
    /// whole seconds. Default: 10 s.
    pub fn renew_deadline(mut self, deadline: Duration) -> Self {
        self.timing.renew_deadline = deadline;
        self
    }

    /// Sets how often the leader renews the Lease and a standby reads it. Default: 2 s.
    pub fn retry_period(mut self, period: Duration) -> Self {
        self.timing.retry_period = period;
        self
    }

    /// Starts the election's background task. This fails if the identity is empty, if the key has
    /// no namespace, or unless retry period < renew deadline < lease duration.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn(self) -> Result<Election, Error> {
        if let Some(problem) = self.problem() {
            let error = Error::new(ErrorKind::Invalid, problem);
            return Err(error.during("stand for", format!("the lease {}", self.lease)));
        }
        let Self { factory, lease: key, identity, timing } = self;
        let resource = lease_resource();
        // A request that hangs must leave time for another before the renew deadline.
        let leases = factory.writer(resource, "leader-election").timeout(timing.renew_deadline / 2);
        let machine = Machine::new(identity.clone(), timing, fastrand::Rng::new(), Instant::now());
        let (sender, machine) = watch::channel(machine);
        let (candidacy, candidacy_changes) = watch::channel(Candidacy::NotYet);
        let writes_by_patch = false.into();
        let driver =
            Driver { leases, key, identity: identity.clone(), machine: sender, writes_by_patch };
        let driver = Arc::new(driver);
        let handle = Handle { identity, machine, candidacy, driver: Arc::downgrade(&driver) };
        tokio::spawn(driver.run(factory, candidacy_changes));
        Ok(Election(Arc::new(handle)))
    }

    /// What is wrong with the settings, if anything.
    fn problem(&self) -> Option<&'static str> {
        let is_bad_key = self.lease.namespace().is_none() || self.lease.name().is_empty();
        (self.identity.is_empty().then_some("the identity is empty"))
            .or(is_bad_key.then_some("its key must be namespace/name"))
            .or(self.timing.problem())
    }
}
