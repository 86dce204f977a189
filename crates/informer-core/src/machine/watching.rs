//! Runs a watch, and decides what to do when it ends.
//!
//! Some proxies hold back a watch's response headers until its first event. On a quiet collection
//! that looks like a dead connection. But when the server ends the watch, such a proxy sends the
//! headers, and a dead connection sends nothing. So if a watch goes unanswered while the server
//! answers another request, it is replaced by a trial watch that ends before the first one's
//! deadline. Behind such a proxy, every later watch also ends before its deadline, so a dead
//! connection is still found within `request_timeout`.

use std::cmp::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::catch_up::SHORT_WATCH;
use super::{Input, Machine, Position, Request, State};
use crate::deadline::no_answer;
use crate::{Error, ErrorKind, Event, WatchEvent, WatchRequest, compare_versions};

/// A watch that stays open for this long counts as working. Being accepted is not enough, because a
/// server accepts a watch before it checks the version.
const MIN_AGE: Duration = Duration::from_secs(1);

/// What is expected of a watch's response headers.
#[derive(Clone, PartialEq)]
enum Headers {
    /// They should come at once. If they have not come by `ask_at`, the server is asked for its
    /// current version, to see whether it can be reached.
    Expected { ask_at: Option<Instant> },
    /// They are late, and the server is being asked for its current version.
    Overdue,
    /// This watch replaces an unanswered one, during which the server was at `server_version`.
    Trial { server_version: String },
    /// A proxy holds them back until the first event.
    HeldByProxy,
}

#[derive(Clone)]
pub(super) struct Watching {
    headers: Headers,
    started: Instant,
    pub(super) timeout: Duration,
    deadline: Instant,
    opened: Option<Instant>,
    timed_by_server: bool,
    /// True once the watch is known to work: it has delivered an event or lasted `MIN_AGE`.
    confirmed: bool,
    /// True once the watch has delivered a change or a bookmark.
    got_event: bool,
    /// True once the watch has delivered a change that moved the version.
    got_change: bool,
}

impl Watching {
    pub(super) fn ends_at(&self) -> Instant {
        self.started + self.timeout
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    /// Whether the status shows [`Phase::Watching`](crate::Phase::Watching) for this watch.
    pub(super) fn counts_as_open(&self) -> bool {
        match self.headers {
            Headers::HeldByProxy => true,
            Headers::Trial { .. } => false,
            Headers::Expected { .. } | Headers::Overdue => self.is_open(),
        }
    }

    pub(super) fn wants_version(&self) -> bool {
        self.headers == Headers::Overdue && !self.is_open()
    }

    pub(super) fn next_deadline(&self) -> Instant {
        self.confirm_due().or(self.ask_due()).map_or(self.deadline, |due| due.min(self.deadline))
    }

    /// When the watch will have lasted long enough to count as working. `None` if it is confirmed
    /// already, or is still waiting to be accepted.
    fn confirm_due(&self) -> Option<Instant> {
        let assumed = (self.headers == Headers::HeldByProxy).then_some(self.started);
        self.opened.or(assumed).filter(|_| !self.confirmed).map(|since| since + MIN_AGE)
    }

    fn ask_due(&self) -> Option<Instant> {
        match self.headers {
            Headers::Expected { ask_at } if !self.is_open() => ask_at,
            _ => None,
        }
    }

    /// Restarts the timers of a watch that the server has not accepted yet.
    pub(super) fn hold(&mut self, now: Instant, deadline: Instant) {
        if !self.is_open() {
            if let Headers::Expected { ask_at: Some(ask_at) } = &mut self.headers {
                *ask_at += now - self.started;
            }
            (self.started, self.deadline, self.confirmed) = (now, deadline, false);
        }
    }

    /// Continues a finished streaming list as a watch, whose age counts from `now`.
    pub(super) fn follow_list(&mut self, now: Instant) {
        self.opened = Some(now);
        self.got_event = true;
    }

    /// When the server accepted the watch, if that is known.
    fn accepted_at(&self) -> Option<Instant> {
        self.opened
            .map(|opened| if self.headers == Headers::HeldByProxy { self.started } else { opened })
    }

    fn age(&self, now: Instant) -> Duration {
        self.accepted_at().map_or(Duration::ZERO, |opened| now - opened)
    }
}

impl<T> Machine<T> {
    pub(super) fn new_watch(&mut self, now: Instant) -> Watching {
        let longest = self.settings.watch_timeout.as_secs();
        Watching {
            headers: Headers::Expected { ask_at: Some(now + self.settings.request_timeout / 4) },
            started: now,
            timeout: Duration::from_secs(self.rng.u64(longest.div_ceil(2)..=longest)),
            deadline: now + self.settings.request_timeout,
            opened: None,
            timed_by_server: false,
            confirmed: false,
            got_event: false,
            got_change: false,
        }
    }

    pub(super) fn start_watch(&mut self, now: Instant) {
        let mut watching = self.new_watch(now);
        if self.proxy_delays_headers {
            watching.headers = Headers::HeldByProxy;
            self.shorten(&mut watching, self.settings.request_timeout * 3 / 4);
        }
        if self.catch_up.waits_for_bookmark() {
            watching.timeout = SHORT_WATCH;
        }
        self.request_watch(watching);
    }

    fn request_watch(&mut self, watching: Watching) {
        let request = WatchRequest::new(self.begin_watch_from(), watching.timeout);
        self.request = Some(Request::Watch(request));
        self.enter(State::Watching(watching));
    }

    /// Has the server end the watch within `timeout`, and leaves time for that end to arrive.
    fn shorten(&self, watching: &mut Watching, timeout: Duration) {
        watching.timeout = watching.timeout.min(Duration::from_secs(timeout.as_secs().max(1)));
        let answered_by = watching.ends_at() + self.settings.request_timeout / 4;
        watching.deadline = watching.deadline.max(answered_by);
    }

    /// Takes the server's current version, or `None` if that request failed, while the watch is
    /// still unanswered.
    pub(super) fn on_watch_version(
        &mut self,
        mut unanswered: Watching,
        version: Option<String>,
        now: Instant,
    ) {
        let Some(server_version) = version else {
            unanswered.headers = Headers::Expected { ask_at: None };
            return self.enter(State::Watching(unanswered));
        };
        let (headers, deadline) = (Headers::Trial { server_version }, unanswered.deadline);
        let mut trial = Watching { headers, deadline, ..self.new_watch(now) };
        self.shorten(&mut trial, self.settings.request_timeout / 4);
        self.request_watch(trial);
    }

    fn on_headers(&mut self, watching: &mut Watching, timed_by_server: bool, now: Instant) {
        self.open(watching, timed_by_server, now);
        // If no event follows the headers within a second, no proxy has held them back.
        watching.confirmed = false;
        if matches!(watching.headers, Headers::Trial { .. }) && now >= watching.started + MIN_AGE {
            (watching.headers, self.proxy_delays_headers) = (Headers::HeldByProxy, true);
        }
    }

    /// Makes a trial watch an ordinary one when it delivers an event at once. If the change is
    /// older than the trial, the previous watch should have delivered it, and is reported as dead.
    fn on_trial_event(&mut self, watching: &mut Watching, event: &WatchEvent<T>) {
        let Headers::Trial { server_version } = &watching.headers else { return };
        if let WatchEvent::Added(item) | WatchEvent::Modified(item) | WatchEvent::Deleted(item) =
            event
            && let Some(version) = item.header().resource_version()
            && compare_versions(version, server_version).is_some_and(Ordering::is_le)
        {
            self.report_dead_watch();
        }
        watching.headers = Headers::Expected { ask_at: None };
    }

    /// The headers came without an event, so no proxy holds them back.
    fn on_headers_alone(&mut self, watching: &mut Watching) {
        if matches!(watching.headers, Headers::Trial { .. }) {
            self.report_dead_watch();
        }
        (watching.headers, self.proxy_delays_headers) = (Headers::Expected { ask_at: None }, false);
    }

    /// Reports the watch that a trial has replaced. The trial works, so there is no backoff.
    fn report_dead_watch(&mut self) {
        let error = Error::new(ErrorKind::TimedOut, "a watch got no answer and was replaced");
        let error = error.during("watch", &*self.status.name);
        self.status.reconnects += 1;
        self.recovery.version_unusable = false;
        self.status.last_error = Some(error.clone());
        self.contents.update.events.push(Event::Error(error));
    }

    pub(super) fn open(&self, watching: &mut Watching, timed_by_server: bool, now: Instant) {
        let grace = if timed_by_server { self.settings.request_timeout } else { Duration::ZERO };
        watching.opened = Some(now);
        watching.timed_by_server = timed_by_server;
        watching.deadline = now + watching.timeout + grace;
    }

    pub(super) fn on_watch_input(&mut self, mut watching: Watching, input: Input<T>, now: Instant) {
        match input {
            Input::Opened { timed_by_server } => {
                self.on_headers(&mut watching, timed_by_server, now)
            }
            Input::Event(event) => {
                self.on_trial_event(&mut watching, &event);
                watching.got_event = true;
                let was_verifying = self.is_verifying();
                watching.got_change |= self.verify(event).is_some_and(|new| self.on_event(new));
                if was_verifying && self.position >= Position::Lost {
                    return self.start_next(now);
                }
                self.note_watch_progress(now);
                self.confirm_working(&mut watching);
            }
            Input::Failed(error) if self.rules_out_resume(&error) => {
                self.downgrade(Position::Lost);
                return self.start_next(now);
            }
            Input::Failed(error) => {
                self.close(&watching, now);
                return self.fail("watch", error, now);
            }
            Input::Ended | Input::Part(_) | Input::Version(_) => {
                return self.on_watch_end(watching, now);
            }
        }
        self.enter(State::Watching(watching));
    }

    /// Returns whether the event was a change that moved the version.
    fn on_event(&mut self, event: WatchEvent<T>) -> bool {
        let (item, deleted) = match event {
            WatchEvent::Added(item) | WatchEvent::Modified(item) => (item, false),
            WatchEvent::Deleted(item) => (item, true),
            WatchEvent::Bookmark(version) | WatchEvent::ListEnd(version) => {
                self.advance(&version);
                if !version.is_empty() {
                    let event = Event::Bookmark { resource_version: version.into() };
                    self.contents.update.events.push(event);
                }
                return false;
            }
        };
        let advanced = self.advance(item.header().resource_version().unwrap_or(""));
        match self.admit(item) {
            Some(item) if deleted => self.contents.remove(item),
            Some(item) => self.contents.put(item),
            None => {}
        }
        advanced
    }

    /// Records `version` as the one to resume from, and returns whether it changed. A watch that
    /// began without a version replays objects in no order, so its versions are not recorded.
    fn advance(&mut self, version: &str) -> bool {
        let moves = !version.is_empty() && !self.version().is_empty() && version != self.version();
        if moves {
            self.status.resource_version = Some(version.into());
        }
        moves
    }

    fn confirm_working(&mut self, watching: &mut Watching) {
        watching.confirmed = true;
        // Saved objects are as old as they are until the watch has caught up.
        self.status.stale_since = self.status.saved_at;
        self.status.refusal = None;
        self.recovery.on_watch_success();
    }

    pub(super) fn on_watch_time(&mut self, mut watching: Watching, now: Instant) {
        if now < watching.deadline {
            if watching.confirm_due().is_some_and(|due| due <= now) {
                if watching.is_open() && !watching.got_event {
                    self.on_headers_alone(&mut watching);
                }
                self.confirm_working(&mut watching);
            }
            if watching.ask_due().is_some_and(|due| due <= now) {
                watching.headers = Headers::Overdue;
            }
            if self.wants_resync(now) || self.catch_up_due().is_some_and(|due| due <= now) {
                self.close(&watching, now);
                return self.start_next(now);
            }
            return self.enter(State::Watching(watching));
        }
        if watching.is_open() && !watching.timed_by_server {
            return self.on_watch_end(watching, now);
        }
        let error = if watching.is_open() {
            Error::new(ErrorKind::TimedOut, "the watch stalled: the server did not end it on time")
        } else {
            // Later watches must not count as open until one has been answered again.
            self.proxy_delays_headers = false;
            no_answer(self.settings.request_timeout)
        };
        // It is not known when the connection died, so the source is stale since the last input.
        self.status.stale_since = self.status.stale_since.or(self.status.heard_at);
        self.close(&watching, now);
        self.fail("watch", error, now);
    }

    fn on_watch_end(&mut self, mut watching: Watching, now: Instant) {
        self.close(&watching, now);
        // The slack allows for the server's clock running a little fast.
        let on_time = now + watching.timeout / 50 >= watching.ends_at();
        if on_time {
            self.status.heard_at = Some(now);
            self.recovery.rejections = 0;
            self.confirm_working(&mut watching);
            // A watch from a version that the server has not reached also ends without an event, so
            // check the version before resuming.
            if !watching.got_event {
                self.downgrade(Position::Unchecked);
            }
            return self.start_next(now);
        }
        if watching.age(now) < MIN_AGE && !watching.got_change {
            let error = Error::new(ErrorKind::Transport, "the watch ended as soon as it began");
            return self.fail("watch", error, now);
        }
        self.pause(now);
    }

    pub(super) fn close(&mut self, watching: &Watching, now: Instant) {
        if watching.accepted_at().is_some_and(|at| self.recovery.on_watch_closed(at, now)) {
            self.backoff.reset();
        }
        if self.version().is_empty() {
            self.downgrade(Position::Lost);
        }
    }
}
