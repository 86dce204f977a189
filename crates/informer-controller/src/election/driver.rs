//! The task that sends the machine's requests and wakes it at its deadlines.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use informer_api::{Activity, Factory, Writer, Written};
use informer_core::internal::gauge;
use informer_core::{Error, ErrorKind, Key};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::lease::Lease;
use super::machine::{Machine, Request};

/// Whether this replica wants the Lease. It only moves forward.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Candidacy {
    NotYet,
    Active,
    /// The driver releases the Lease and ends.
    Ended,
}

impl Candidacy {
    /// Waits for the first change, and returns whether it has made the candidacy active.
    pub(crate) async fn begins(changes: &mut watch::Receiver<Self>) -> bool {
        changes.wait_for(|it| *it > Self::NotYet).await.is_ok_and(|it| *it == Self::Active)
    }
}

/// The other ends of the driver's channels. The clones of an `Election` and its `Term`s share this.
pub(super) struct Handle {
    pub(super) identity: String,
    pub(super) machine: watch::Receiver<Machine>,
    /// Dropping this has the same effect as `Candidacy::Ended`.
    pub(super) candidacy: watch::Sender<Candidacy>,
    pub(super) driver: Weak<Driver>,
}

/// `Election` and `Term` were released as unwind safe. A handle uses the driver only to call the
/// machine, which runs no user code.
impl UnwindSafe for Handle {}
impl RefUnwindSafe for Handle {}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holder = self.machine.borrow().holder().map(str::to_owned);
        write!(f, "identity: {:?}, holder: {holder:?}", self.identity)
    }
}

pub(super) struct Driver {
    pub(super) leases: Writer<Lease>,
    pub(super) key: Key,
    pub(super) identity: String,
    /// The machine lives in a watch channel, where the handles read it and wait for changes.
    pub(super) machine: watch::Sender<Machine>,
    pub(super) writes_by_patch: AtomicBool,
}

impl Driver {
    /// Runs the election while the candidacy is active, and then releases the Lease.
    pub(super) async fn run(
        self: Arc<Self>,
        factory: Factory,
        mut candidacy: watch::Receiver<Candidacy>,
    ) {
        if !Candidacy::begins(&mut candidacy).await {
            return;
        }
        factory.track(&self);
        tokio::select! {
            biased;
            _ended = async { candidacy.wait_for(|it| *it == Candidacy::Ended).await.is_ok() } => {}
            () = self.run_attempts() => {}
        }
        self.machine.send_modify(Machine::handle_stop);
        if let Some(error) = self.send_requests().await {
            tracing::warn!("the lease is left to expire: {error}");
        }
    }

    async fn run_attempts(&self) {
        let mut logged_term = None;
        loop {
            self.with_machine(Machine::handle_time);
            self.send_requests().await.inspect(|error| tracing::warn!("{error}"));
            let term = self.machine.borrow().term(Instant::now()).map(|(number, _)| number);
            if std::mem::replace(&mut logged_term, term) != term {
                let change = if term.is_some() { "took" } else { "lost" };
                tracing::info!(identity = self.identity, "{change} the lease {}", self.key);
            }
            let Some(deadline) = self.machine.borrow().poll_deadline() else { return };
            sleep_until(deadline).await;
        }
    }

    /// Sends requests until the machine has no more, and returns its error, if it has one.
    async fn send_requests(&self) -> Option<Error> {
        let next = |machine: &mut Machine, now| machine.poll_request(now, Timestamp::now());
        while let Some(request) = self.with_machine(next).flatten() {
            let answer = self.send(request).await;
            self.with_machine(|machine, now| machine.handle_answer(answer, now));
        }
        self.machine.borrow().error.clone()
    }

    /// Calls the machine with the time. The clock is read under the channel's lock, as it is by
    /// the handles, so the machine cannot extend a term that a handle has already seen end.
    pub(super) fn with_machine<R>(
        &self,
        call: impl FnOnce(&mut Machine, Instant) -> R,
    ) -> Option<R> {
        let result = with_time(&self.machine, call);
        let leads = self.machine.borrow().term(Instant::now()).is_some();
        // It is registered each time, because an election is made before a manager's recorder.
        gauge("informer_leader", &[("lease", self.key.as_str())]).set(f64::from(leads));
        result
    }

    async fn send(&self, request: Request) -> Result<Option<Lease>, Error> {
        let Self { leases, key, .. } = self;
        let stored = match request {
            Request::Get => match leases.get(key).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                found => found?,
            },
            Request::Create(lease) => leases.create(key, &lease).await?.object()?,
            Request::Update(lease) => self.update(&lease).await?.object()?,
        };
        // Without a version, the next write would not be conditional.
        let unversioned = || Error::new(ErrorKind::Undecodable, "the Lease has no version");
        stored.header().resource_version().ok_or_else(unversioned)?;
        Ok(Some(Lease::clone(&stored)))
    }

    /// Writes the Lease by update, which the stock roles allow and the server gives priority to. A
    /// program may have the right to patch instead, so after a 403 the other verb is tried, and the
    /// one that was allowed is used from then on.
    async fn update(&self, lease: &Lease) -> Result<Written<Lease>, Error> {
        let metadata = json!({"resourceVersion": lease.metadata["resourceVersion"]});
        let patch = json!({"metadata": metadata, "spec": lease.spec});
        let write = async |by_patch| match by_patch {
            true => self.leases.merge_patch(&self.key, &patch).await,
            false => self.leases.update(&self.key, lease).await,
        };
        let is_refused =
            |answer: &Result<_, Error>| matches!(answer, Err(e) if e.code() == Some(403));
        let by_patch = self.writes_by_patch.load(Relaxed);
        let first = write(by_patch).await;
        if !is_refused(&first) {
            return first;
        }
        let second = write(!by_patch).await;
        self.writes_by_patch.store(!by_patch && !is_refused(&second), Relaxed);
        if is_refused(&second) && !by_patch { first } else { second }
    }
}

/// Makes a fake cluster's `settle()` wait until the first attempt has ended.
impl Activity for Driver {
    fn pending(&self) -> Option<String> {
        (!self.machine.borrow().has_tried).then(|| format!("the election on {} is open", self.key))
    }

    fn progress(&self) -> u64 {
        0
    }
}

/// Calls a machine with the time, which is read under the channel's lock.
pub(crate) fn with_time<M, R>(
    machine: &watch::Sender<M>,
    call: impl FnOnce(&mut M, Instant) -> R,
) -> Option<R> {
    let mut result = None;
    machine.send_modify(|machine| result = Some(call(machine, Instant::now())));
    result
}
