//! Following changes, and judging how a watch ended.

use std::time::Duration;

use tokio::time::Instant;

use super::{Input, Machine, Position, Request, State};
use crate::deadline::no_answer;
use crate::{Error, ErrorKind, Event, WatchEvent, WatchRequest};

/// A server accepts a watch before it looks at the version, so acceptance proves little. One
/// that has lasted this long works.
const PROOF: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Watching {
    started: Instant,
    timeout: Duration,
    deadline: Instant,
    opened: Option<Instant>,
    timed_by_server: bool,
    proven: bool,
    /// It has delivered a change or a bookmark.
    spoke: bool,
    /// It has delivered a change.
    progressed: bool,
}

impl Watching {
    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub(super) fn ends_at(&self) -> Instant {
        self.started + self.timeout
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    pub(super) fn next_deadline(&self) -> Instant {
        match self.opened {
            Some(opened) if !self.proven => self.deadline.min(opened + PROOF),
            _ => self.deadline,
        }
    }

    pub(super) fn hold(&mut self, now: Instant, deadline: Instant) {
        if !self.is_open() {
            (self.started, self.deadline) = (now, deadline);
        }
    }

    /// A streaming list has ended, and its time as a watch starts now.
    pub(super) fn follow_list(&mut self, now: Instant) {
        self.opened = Some(now);
        self.spoke = true;
    }

    fn age(&self, now: Instant) -> Duration {
        self.opened.map_or(Duration::ZERO, |opened| now - opened)
    }
}

impl<T> Machine<T> {
    pub(super) fn new_watch(&mut self, now: Instant) -> Watching {
        let longest = self.settings.watch_timeout.as_secs();
        Watching {
            started: now,
            timeout: Duration::from_secs(self.rng.u64(longest.div_ceil(2)..=longest)),
            deadline: now + self.settings.request_timeout,
            opened: None,
            timed_by_server: false,
            proven: false,
            spoke: false,
            progressed: false,
        }
    }

    pub(super) fn start_watch(&mut self, now: Instant) {
        let watching = self.new_watch(now);
        self.request = Some(Request::Watch(WatchRequest::new(self.version(), watching.timeout)));
        self.enter(State::Watching(watching));
    }

    pub(super) fn open(&self, watching: &mut Watching, timed_by_server: bool, now: Instant) {
        let grace = if timed_by_server { self.settings.request_timeout } else { Duration::ZERO };
        watching.opened = Some(now);
        watching.timed_by_server = timed_by_server;
        watching.deadline = now + watching.timeout + grace;
    }

    pub(super) fn on_watch_input(&mut self, mut watching: Watching, input: Input<T>, now: Instant) {
        match input {
            Input::Opened { timed_by_server } => self.open(&mut watching, timed_by_server, now),
            Input::Event(event) => {
                watching.spoke = true;
                watching.progressed |= self.on_event(event);
                self.prove(&mut watching);
            }
            Input::Failed(error) => {
                self.close(&watching, now);
                return self.fail("watch", error, now);
            }
            Input::Ended | Input::Part(_) => return self.on_watch_end(watching, now),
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

    /// A watch that began without a version replays objects in no order, so none of its versions
    /// is a place to resume from.
    fn advance(&mut self, version: &str) -> bool {
        let moves = !version.is_empty() && !self.version().is_empty() && version != self.version();
        if moves {
            self.status.resource_version = Some(version.into());
        }
        moves
    }

    fn prove(&mut self, watching: &mut Watching) {
        watching.proven = true;
        self.status.stale_since = None;
        self.status.refusal = None;
        self.recovery.watching();
    }

    pub(super) fn on_watch_time(&mut self, mut watching: Watching, now: Instant) {
        if now < watching.deadline {
            if watching.age(now) >= PROOF {
                self.prove(&mut watching);
            }
            if self.wants_resync(now) {
                self.close(&watching, now);
                return self.proceed(now);
            }
            return self.enter(State::Watching(watching));
        }
        if watching.is_open() && !watching.timed_by_server {
            return self.on_watch_end(watching, now);
        }
        let error = if watching.is_open() {
            Error::new(ErrorKind::TimedOut, "the watch stalled: the server did not end it on time")
        } else {
            no_answer(self.settings.request_timeout)
        };
        // Nobody knows when the connection died, only when it last worked.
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
            self.prove(&mut watching);
            // A watch from a version that the server has not reached is silent to its very end.
            if !watching.spoke {
                self.doubt(Position::Unchecked);
            }
            return self.proceed(now);
        }
        if watching.age(now) < PROOF && !watching.progressed {
            let error = Error::new(ErrorKind::Transport, "the watch ended as soon as it began");
            return self.fail("watch", error, now);
        }
        self.pause(now);
    }

    pub(super) fn close(&mut self, watching: &Watching, now: Instant) {
        if let Some(opened) = watching.opened {
            self.recovery.watched(opened, now);
        }
        if self.version().is_empty() {
            self.doubt(Position::Lost);
        }
    }
}
