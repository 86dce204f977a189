//! The state machine that decides when to read, take, renew and release the Lease.
//!
//! It does no I/O and reads no clock. Answers and the time go in through `handle_*`, and the next
//! request and the next deadline come out through `poll_*`. One request is in flight at a time.
//!
//! Three rules keep two replicas from leading at once:
//!
//! - Every write is conditional on the resource version that was last seen.
//! - A leader's term ends one renew deadline after it *sent* its last successful write.
//! - A standby takes a Lease that has a holder only after its spec has stayed the same for the
//!   lease duration, which is longer than the renew deadline. It measures that on its own clock, and
//!   never compares the times in the Lease with its own.

use std::time::Duration;

use fastrand::Rng;
use informer_core::internal::jitter;
use informer_core::{Error, ErrorKind};
use jiff::Timestamp;
use tokio::time::Instant;

use super::lease::{Lease, lease_time};
use super::timing::Timing;

/// For how many retry periods a replica that has stepped aside leaves the Lease to the others. A
/// standby that uses client-go reads it at least every 2.2 periods.
pub(crate) const PERIODS_ASIDE: u32 = 3;

/// A request for the driver to send. Its answer goes to [`Machine::handle_answer`].
pub(super) enum Request {
    Get,
    Create(Lease),
    /// Writes the spec, if the Lease is still at the resource version in the metadata.
    Update(Lease),
}

/// An attempt is the series of requests from one `Waiting` to the next.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Waiting for the next attempt.
    Waiting(Instant),
    /// Writing the Lease without reading it first, because it was ours when last seen.
    Renewing,
    /// Reading the Lease to learn whether we may take it.
    Reading,
    /// Creating the Lease, which the read did not find.
    Creating,
    /// Writing the Lease, which the read found released, expired or ours.
    Acquiring,
    /// Reading the Lease to learn who wrote it before we could.
    ReadingWinner,
    /// Stopping or stepping aside: reading the Lease to learn whether it is ours to release.
    ReadingToRelease,
    /// Stopping or stepping aside: clearing the Lease's holder.
    Releasing,
    Stopped,
}

/// One replica's side of the election on one Lease.
pub(crate) struct Machine {
    identity: String,
    timing: Timing,
    rng: Rng,
    state: State,
    attempt_started: Instant,
    /// When the request that is in flight was handed to the driver.
    sent: Option<Instant>,
    /// The Lease as last seen, and since when its spec has been the same. This outlasts the
    /// Lease's deletion, because its holder may not have noticed that yet.
    seen: Option<(Lease, Instant)>,
    /// True if we have sent a write that names us as the holder, and have seen no other holder
    /// since. Even a write that failed may have been stored.
    may_hold: bool,
    /// A renewal that was cancelled by the stop can still be stored between the release's read and its
    /// write. So the release is tried again after a conflict, but only once.
    may_retry_release: bool,
    /// While stepping aside: when to release the Lease. No term starts until that has been tried.
    release_at: Option<Instant>,
    /// How many terms have started. The latest has this number.
    terms: u64,
    term_end: Option<Instant>,
    /// Why the last attempt, or the release, failed.
    pub(crate) error: Option<Error>,
    /// True once the first attempt has ended. Until then, not leading means "not known yet".
    pub(crate) has_tried: bool,
}

impl Machine {
    /// A machine whose first attempt is due at `now`.
    pub(super) fn new(identity: String, timing: Timing, rng: Rng, now: Instant) -> Self {
        Self {
            identity,
            timing,
            rng,
            state: State::Waiting(now),
            attempt_started: now,
            sent: None,
            seen: None,
            may_hold: false,
            may_retry_release: true,
            release_at: None,
            terms: 0,
            term_end: None,
            error: None,
            has_tried: false,
        }
    }

    /// The number and the end of the current term, if this replica leads at `now`.
    pub(crate) fn term(&self, now: Instant) -> Option<(u64, Instant)> {
        self.term_end.filter(|end| now < *end).map(|end| (self.terms, end))
    }

    /// Who held the Lease when it was last seen.
    pub(super) fn holder(&self) -> Option<&str> {
        self.seen.as_ref()?.0.holder()
    }

    /// When to call [`handle_time`](Self::handle_time). This is `None` during an attempt, and once
    /// the machine has been told to stop.
    pub(super) fn poll_deadline(&self) -> Option<Instant> {
        if let State::Waiting(until) = self.state { Some(until) } else { None }
    }

    /// The request to send now, if there is one. `wall_time` is only written into the Lease.
    pub(super) fn poll_request(&mut self, now: Instant, wall_time: Timestamp) -> Option<Request> {
        let request = match self.state {
            _ if self.sent.is_some() => return None,
            State::Waiting(_) | State::Stopped => return None,
            State::Reading | State::ReadingWinner | State::ReadingToRelease => Request::Get,
            State::Creating => Request::Create(self.lease_to_write(wall_time)),
            _ => Request::Update(self.lease_to_write(wall_time)),
        };
        self.may_hold |= !matches!(request, Request::Get);
        self.sent = Some(now);
        Some(request)
    }

    /// Starts the next attempt if it is due.
    pub(super) fn handle_time(&mut self, now: Instant) {
        if self.poll_deadline().is_some_and(|deadline| deadline <= now) {
            self.attempt_started = now;
            self.state = match self.release_at {
                Some(at) if now < at => State::Waiting(at),
                Some(_) => State::ReadingToRelease,
                None if self.is_holder() => State::Renewing,
                None => State::Reading,
            };
        }
    }

    /// Takes the answer to the request in flight. `Ok(None)` means that there is no Lease.
    pub(super) fn handle_answer(&mut self, answer: Result<Option<Lease>, Error>, now: Instant) {
        let Some(sent) = self.sent.take() else { return };
        self.state = match answer {
            Ok(lease) => self.after_success(lease, sent, now),
            Err(error) => self.after_failure(error, now),
        };
        if self.state == State::Stopped && self.release_at.take().is_some() {
            self.may_retry_release = true;
            self.state = State::Waiting(now + self.timing.retry_period * PERIODS_ASIDE);
        }
    }

    /// Ends the term with this number, if it has not ended. The Lease is released one retry period
    /// later, so that the term's last requests can arrive first. The replica then leaves the other
    /// replicas time to take it, and becomes a candidate again.
    pub(super) fn handle_step_aside(&mut self, number: u64, now: Instant) {
        if self.term(now).is_some_and(|(current, _)| current == number) {
            (self.term_end, self.release_at) = (None, Some(now + self.timing.retry_period));
        }
    }

    /// Ends the term, and starts to release the Lease if it may be ours. The driver must drop the
    /// request in flight, and not pass on its answer.
    pub(super) fn handle_stop(&mut self) {
        (self.sent, self.term_end, self.error, self.release_at) = (None, None, None, None);
        self.state = if self.may_hold { State::ReadingToRelease } else { State::Stopped };
    }

    fn after_success(&mut self, lease: Option<Lease>, sent: Instant, now: Instant) -> State {
        let exists = lease.is_some();
        if let Some(lease) = lease {
            let unchanged = self.seen.take().filter(|(earlier, _)| earlier.spec == lease.spec);
            self.seen = Some((lease, unchanged.map_or(now, |(_, since)| since)));
        }
        let is_ours = exists && self.is_holder();
        if !is_ours {
            (self.may_hold, self.term_end) = (false, None);
        }
        match self.state {
            State::Reading if self.taken_until(now).is_none() && exists => State::Acquiring,
            State::Reading if self.taken_until(now).is_none() => State::Creating,
            State::Renewing | State::Creating | State::Acquiring
                if is_ours && self.release_at.is_none() =>
            {
                // A term that has ended stays ended, so after a gap this is a new one.
                self.terms += u64::from(self.term(now).is_none());
                self.term_end = Some(sent + self.timing.renew_deadline);
                self.end_attempt(None, now)
            }
            State::ReadingToRelease if is_ours => State::Releasing,
            State::ReadingToRelease | State::Releasing => State::Stopped,
            _ => self.end_attempt(None, now),
        }
    }

    fn after_failure(&mut self, error: Error, now: Instant) -> State {
        use ErrorKind::{AlreadyExists, Conflict, NotFound};
        match (self.state, error.kind()) {
            (State::Renewing, Conflict | NotFound) => State::Reading,
            (State::Creating | State::Acquiring, Conflict | AlreadyExists) => State::ReadingWinner,
            (State::Releasing, Conflict) if self.may_retry_release => {
                self.may_retry_release = false;
                State::ReadingToRelease
            }
            (State::ReadingToRelease | State::Releasing, _) => {
                self.error = Some(error);
                State::Stopped
            }
            _ => self.end_attempt(Some(error), now),
        }
    }

    /// Plans the next attempt: one retry period after this one started, or when the Lease expires
    /// if that is sooner. Standbys add jitter, so that they do not all ask at once.
    fn end_attempt(&mut self, error: Option<Error>, now: Instant) -> State {
        (self.error, self.has_tried) = (error, true);
        let factors = if self.term(now).is_some() { 1.0..1.0 } else { 1.0..1.2 };
        let next = self.attempt_started + jitter(self.timing.retry_period, factors, &mut self.rng);
        State::Waiting(self.taken_until(now).map_or(next, |expiry| expiry.min(next)))
    }

    fn is_holder(&self) -> bool {
        self.holder() == Some(&self.identity)
    }

    /// When the Lease expires, if another replica holds it and it has not expired yet.
    fn taken_until(&self, now: Instant) -> Option<Instant> {
        let (lease, since) = self.seen.as_ref()?;
        let stated = lease.spec.lease_duration_seconds;
        let duration = stated.map_or(self.timing.lease_duration, |seconds| {
            Duration::from_secs(seconds.try_into().unwrap_or(0))
        });
        let is_theirs = lease.holder().is_some() && !self.is_holder();
        Some(*since + duration).filter(|expiry| is_theirs && now < *expiry)
    }

    /// The Lease as last seen, with the changes that the current state is to make.
    fn lease_to_write(&self, wall_time: Timestamp) -> Lease {
        let current = self.seen.as_ref().filter(|_| self.state != State::Creating);
        let mut lease = current.map(|(lease, _)| lease.clone()).unwrap_or_default();
        let spec = &mut lease.spec;
        spec.renew_time = Some(lease_time(wall_time));
        if current.is_none() || !self.is_holder() {
            let transitions = spec.lease_transitions.unwrap_or(0);
            spec.lease_transitions = Some(transitions.saturating_add(current.is_some().into()));
            spec.acquire_time = spec.renew_time.clone();
        }
        let (holder, seconds) = match self.state {
            State::Releasing => ("", 1),
            _ => (&*self.identity, self.timing.lease_duration.as_secs_f64().ceil() as i32),
        };
        (spec.holder_identity, spec.lease_duration_seconds) = (Some(holder.into()), Some(seconds));
        lease
    }
}
