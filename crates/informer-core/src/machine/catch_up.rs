//! Proves that a source is current: that it has every change that the server had made by the time
//! of the request.
//!
//! The machine asks for the server's current version, and is done once its own version has reached
//! that. Versions count the changes of all collections, so on a quiet one only a bookmark gets it
//! there. A server sends one 2 s before a watch times out, so the machine opens a short watch. If
//! the version has not been reached by then, or the source cannot tell its version, it lists.

use std::cmp::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::{Input, Machine, Position, Request, State};
use crate::version::went_back;
use crate::{ErrorKind, compare_versions};

/// The shortest timeout for which a server sends a bookmark.
pub(super) const SHORT_WATCH: Duration = Duration::from_secs(3);
/// The bookmark is due after 1 s, and the server's timer for it can be 1.25 s late.
const BOOKMARK_WAIT: Duration = Duration::from_millis(2400);
/// The least time between two catch-ups. The requests that come meanwhile share the next one.
const GAP: Duration = Duration::from_secs(1);
/// Some servers send no such bookmark. After this many waits in vain, the machine lists at once
/// for [`SKIPS`] catch-ups before it tries again.
const MISSES: u32 = 2;
const SKIPS: u32 = 8;

/// Each request to catch up has an increasing number, its ticket. Only a version check or a list
/// that starts after the request serves that ticket.
pub(super) struct CatchUp {
    asked: u64,
    /// The highest ticket that the latest version check or list can serve.
    started: u64,
    next_start: Instant,
    target: Option<Target>,
    /// How many catch-ups in a row have ended in a list after the version check.
    misses: u32,
}

/// The version that the watch has to reach, and when to list instead.
struct Target {
    version: String,
    deadline: Instant,
}

impl CatchUp {
    pub(super) fn new(now: Instant) -> Self {
        Self { asked: 0, started: 0, next_start: now, target: None, misses: 0 }
    }

    pub(super) fn waits_for_bookmark(&self) -> bool {
        self.target.is_some()
    }

    pub(super) fn needs_list(&self, now: Instant) -> bool {
        self.target.as_ref().is_some_and(|target| target.deadline <= now)
    }
}

impl<T> Machine<T> {
    /// Requests a catch-up. The status shows the highest ticket that has been served.
    pub(crate) fn handle_catch_up(&mut self, ticket: u64, now: Instant) {
        self.catch_up.asked = ticket;
        if let State::Waiting { until } = self.state {
            self.wait_until(self.shorten_wait(until, now));
        }
    }

    /// The end of a wait that would last until `until`. An absent collection has a long backoff
    /// though the server works, so a catch-up does not wait for that.
    pub(super) fn shorten_wait(&self, until: Instant, now: Instant) -> Instant {
        let due = self.catch_up_due().filter(|_| self.recovery.absent);
        due.map_or(until, |due| until.min(due.max(now)))
    }

    pub(super) fn is_catching_up(&self) -> bool {
        self.catch_up.asked > self.status.caught_up || self.resume.is_some()
    }

    /// When the watch has to give way to a version check or a list.
    pub(super) fn catch_up_due(&self) -> Option<Instant> {
        let CatchUp { target, next_start, .. } = &self.catch_up;
        self.is_catching_up().then(|| target.as_ref().map_or(*next_start, |it| it.deadline))
    }

    /// Notes that a version check or a list starts, which serves the tickets so far.
    pub(super) fn start_catching_up(&mut self, now: Instant) {
        if self.is_catching_up() {
            (self.catch_up.started, self.catch_up.next_start) = (self.catch_up.asked, now + GAP);
        }
    }

    pub(super) fn finish_catching_up(&mut self, now: Instant) {
        if self.resume.is_some() {
            self.mark_synced(now);
        }
        (self.status.caught_up, self.catch_up.target) = (self.catch_up.started, None);
    }

    pub(super) fn ask_for_target(&mut self, now: Instant) {
        self.start_catching_up(now);
        self.request = Some(Request::Version);
        let deadline = now + self.settings.request_timeout;
        self.enter(State::Checking { deadline, for_catch_up: true });
    }

    pub(super) fn on_target_input(&mut self, input: Input<T>, now: Instant) {
        use ErrorKind::{Invalid, Refused, Unsupported};
        let version = match input {
            Input::Version(version) => version,
            Input::Failed(error) if !matches!(error.kind(), Unsupported | Invalid | Refused) => {
                return self.fail("list", error, now);
            }
            _ => String::new(),
        };
        let order = compare_versions(self.version(), &version).filter(|_| version != "0");
        match order {
            Some(Ordering::Greater) => {
                return self.fail("list", went_back(self.version(), &version), now);
            }
            Some(Ordering::Equal) if !self.is_verifying() => self.finish_catching_up(now),
            Some(Ordering::Less | Ordering::Equal) => {
                let misses = self.catch_up.misses;
                let waits = misses < MISSES || misses == MISSES + SKIPS;
                // This counts as a miss until the watch has reached the version.
                self.catch_up.misses = if misses == MISSES + SKIPS { MISSES } else { misses + 1 };
                let deadline = if waits { now + BOOKMARK_WAIT } else { now };
                self.catch_up.target = Some(Target { version, deadline });
            }
            None => self.catch_up.target = Some(Target { version, deadline: now }),
        }
        if order.is_some() {
            self.position = Position::Trusted;
        }
        self.start_next(now);
    }

    /// Ends the catch-up if the watch has reached its version.
    pub(super) fn note_watch_progress(&mut self, now: Instant) {
        let order = |target: &Target| compare_versions(self.version(), &target.version);
        let order = self.catch_up.target.as_ref().and_then(order);
        if order.is_some_and(Ordering::is_ge) && !self.is_verifying() {
            self.catch_up.misses = 0;
            self.finish_catching_up(now);
        }
    }
}
