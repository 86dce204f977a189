//! The state machine that makes every decision for one source. It has no I/O and no clock.
//!
//! Responses and the time go in through `handle_*`. The next request, the next deadline and the
//! changes come out through `poll_*`. This file defines the states and chooses the next request.
//! `listing`, `watching`, `recovery`, `catch_up` and `resume` handle the responses.

mod catch_up;
mod diff;
mod initial;
mod listing;
mod recovery;
mod resume;
#[cfg(test)]
mod tests;
mod watching;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use self::catch_up::CatchUp;
use self::diff::Contents;
pub(crate) use self::diff::Update;
use self::listing::{ListHistory, Paging, Streaming};
use self::recovery::Recovery;
use self::resume::Resume;
use self::watching::Watching;
use crate::Shard;
use crate::backoff::Backoff;
use crate::deadline::no_answer;
use crate::header::Interner;
use crate::list_watch::RetryAtOnce;
use crate::slots::Slots;
use crate::status::SourceSpec;
use crate::{
    Error, ErrorKind, Item, ListPart, ListRequest, Phase, Settings, SourceStatus, WatchEvent,
    WatchRequest, WireFormat,
};

/// A call to make on the `ListWatch`. It cancels the previous call.
#[derive(Debug, PartialEq)]
pub(crate) enum Request {
    List(ListRequest),
    StreamList(WatchRequest),
    Check(String),
    Version,
    Watch(WatchRequest),
}

/// What the current request yielded.
pub(crate) enum Input<T> {
    /// A watch or streaming list was accepted.
    Opened {
        timed_by_server: bool,
    },
    Part(ListPart<T>),
    Event(WatchEvent<T>),
    Version(String),
    /// The response ended without an error.
    Ended,
    Failed(Error),
}

enum State<T> {
    Waiting { until: Instant },
    Paging(Paging<T>),
    Streaming(Streaming<T>),
    Checking { deadline: Instant, for_catch_up: bool },
    Watching(Watching),
}

/// Whether a watch can resume from the last resource version seen, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    Trusted,
    /// The connection broke, and the server may have been restored meanwhile.
    Unchecked,
    /// There is no version to resume from, so a list is needed.
    Lost,
    /// The server's version is older than ours, as after a restore from a backup. A list is needed,
    /// and it cannot assume that an object with the same version is unchanged.
    Restored,
}

/// Resyncs from the server. Each request for one has an increasing number, its ticket. Only a list
/// that starts after the request serves that ticket.
#[derive(Default)]
struct Resyncs {
    asked: u64,
    period: Option<Duration>,
    due: Option<Instant>,
}

pub(crate) struct Machine<T> {
    settings: Settings,
    optional: bool,
    rng: Rng,
    state: State<T>,
    position: Position,
    history: ListHistory,
    recovery: Recovery,
    backoff: Backoff,
    /// True while a proxy is known to hold back each watch's headers until its first event.
    proxy_delays_headers: bool,
    resyncs: Resyncs,
    catch_up: CatchUp,
    /// Set from the load of a saved state that may be resumed, until the sync or the next list.
    resume: Option<Resume>,
    contents: Contents<T>,
    interner: Interner,
    request: Option<Request>,
    status: SourceStatus,
}

impl<T> Machine<T> {
    pub(crate) fn new(spec: &SourceSpec, settings: Settings, seed: u64, now: Instant) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut machine = Self {
            optional: spec.optional,
            state: State::Waiting { until: now },
            position: Position::Lost,
            history: ListHistory::new(&settings),
            recovery: Recovery::default(),
            backoff: Backoff::seeded(&settings, rng.fork()),
            proxy_delays_headers: false,
            resyncs: Resyncs { period: settings.server_resync, ..Resyncs::default() },
            catch_up: CatchUp::new(now),
            resume: None,
            contents: Contents::new(spec.name.clone()),
            interner: Interner::default(),
            request: None,
            status: SourceStatus::new(spec, now),
            settings,
            rng,
        };
        machine.start_next(now);
        machine
    }

    /// The request to start now, in place of the current one.
    pub(crate) fn poll_request(&mut self) -> Option<Request> {
        self.request.take()
    }

    /// Whether the machine is backing off. The driver must then drop the current request.
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting { .. })
    }

    /// Whether the driver should ask the source for its current version. That request runs beside
    /// the current one, and is dropped when this turns false.
    pub(crate) fn wants_version(&self) -> bool {
        match &self.state {
            State::Streaming(streaming) => streaming.initial.wants_version(),
            State::Watching(watching) => watching.wants_version(),
            _ => false,
        }
    }

    /// When `handle_time` next has something to do.
    pub(crate) fn poll_deadline(&self) -> Instant {
        match &self.state {
            State::Waiting { until: deadline } | State::Checking { deadline, .. } => *deadline,
            State::Paging(paging) => paging.deadline,
            State::Streaming(streaming) => streaming.deadline,
            State::Watching(watching) => {
                let due = self.resyncs.due.into_iter().chain(self.catch_up_due());
                due.fold(watching.next_deadline(), Instant::min)
            }
        }
    }

    /// The changes since the last call. Those of a list are returned together, once it is complete.
    pub(crate) fn poll_update(&mut self) -> Update<T> {
        std::mem::take(&mut self.contents.update)
    }

    pub(crate) fn status(&self) -> &SourceStatus {
        &self.status
    }

    pub(crate) fn handle_input(&mut self, input: Input<T>, now: Instant) {
        match &input {
            Input::Failed(error) => self.note_retry_after(error, now),
            Input::Ended => {}
            _ => self.status.heard_at = Some(now),
        }
        match (self.take_state(now), input) {
            (state, Input::Failed(error)) if error.extension::<RetryAtOnce>().is_some() => {
                if let State::Watching(watching) = state {
                    self.close(&watching, now);
                }
                self.history = ListHistory::new(&self.settings);
                self.start_next(now);
            }
            (State::Paging(paging), input) => self.on_page_input(paging, input, now),
            (State::Streaming(streaming), input) => self.on_stream_input(streaming, input, now),
            (State::Watching(watching), input) => self.on_watch_input(watching, input, now),
            (State::Checking { for_catch_up: true, .. }, input) => self.on_target_input(input, now),
            (State::Checking { .. }, input) => self.on_check_input(input, now),
            (waiting @ State::Waiting { .. }, _) => self.state = waiting,
        }
    }

    pub(crate) fn handle_format(&mut self, format: Option<(WireFormat, Arc<str>)>) {
        self.status.format = format;
    }

    /// Takes the answer that [`wants_version`](Self::wants_version) asked for. A failure is no
    /// event, since the current request has a deadline of its own.
    pub(crate) fn handle_version(&mut self, version: Result<String, Error>, now: Instant) {
        if let Some(error) = version.as_ref().err().filter(|error| error.retry_after().is_some()) {
            self.note_retry_after(error, now);
            // The next request may have to wait for this, and the status has to say why.
            self.status.last_error = Some(error.clone().during("list", &*self.status.name));
        }
        let version = version.ok();
        match self.take_state(now) {
            State::Watching(watching) if watching.wants_version() => {
                self.on_watch_version(watching, version, now);
            }
            State::Streaming(mut streaming) => {
                streaming.initial.on_version(version.as_deref(), now);
                self.state = State::Streaming(streaming);
            }
            other => self.state = other,
        }
    }

    pub(crate) fn handle_time(&mut self, now: Instant) {
        if now < self.poll_deadline() {
            return;
        }
        match self.take_state(now) {
            State::Waiting { .. } => self.start_next(now),
            State::Checking { .. } => {
                self.fail("list", no_answer(self.settings.request_timeout), now);
            }
            State::Paging(_) => self.on_page_timeout(now),
            State::Streaming(streaming) => self.on_stream_timeout(&streaming, now),
            State::Watching(watching) => self.on_watch_time(watching, now),
        }
    }

    /// Restarts the request's deadline, because the request is waiting for something other than the
    /// server, such as a login.
    pub(crate) fn handle_hold(&mut self, now: Instant) {
        let fresh = now + self.settings.request_timeout;
        // Such a wait can last for minutes. No change arrives meanwhile, so the source is stale.
        let unanswered = matches!(&self.state, State::Watching(watching) if !watching.is_open());
        if self.status.phase == Phase::Connecting || unanswered {
            self.status.stale_since.get_or_insert(now);
        }
        match &mut self.state {
            State::Waiting { .. } => {}
            State::Checking { deadline, .. } => *deadline = fresh,
            State::Paging(paging) => paging.deadline = paging.deadline.max(fresh),
            State::Streaming(streaming) => streaming.hold(now, fresh),
            State::Watching(watching) => watching.hold(now, fresh),
        }
    }

    /// Requests a resync from the server. The status shows the highest ticket that has been served.
    pub(crate) fn handle_resync(&mut self, ticket: u64, now: Instant) {
        self.resyncs.asked = ticket;
        match &self.state {
            // A list under way began too early to serve this ticket; another follows it.
            State::Paging(_) | State::Streaming(_) => {}
            // A resync request must not bypass the backoff while the server is failing.
            State::Waiting { .. } if self.recovery.failing => {}
            State::Waiting { .. } | State::Checking { .. } => self.start_next(now),
            State::Watching(watching) => {
                self.close(&watching.clone(), now);
                self.start_next(now);
            }
        }
    }

    /// Starts again with a new `ListWatch`, whose versions may be unrelated to those seen so far.
    pub(crate) fn handle_replacement(&mut self, now: Instant) {
        self.recovery.on_list_success();
        self.recovery.on_watch_success();
        self.backoff.reset();
        self.recovery.throttled_until = None;
        self.status.refusal = None;
        self.status.is_replaced = true;
        self.proxy_delays_headers = false;
        self.history = ListHistory::new(&self.settings);
        self.downgrade(Position::Restored);
        self.start_next(now);
    }

    /// Changes the slots of a source whose shard is made of slots. The objects of those that it
    /// loses are dropped at once, and those that it gains take a list.
    pub(crate) fn handle_slots(&mut self, new: Slots, now: Instant) {
        let Some((by, old)) = self.status.shard.as_ref().and_then(Shard::slots) else { return };
        let shard = self.status.shard.insert(Shard::of_slots(by, new));
        self.contents.keep_only(shard);
        self.status.unlisted_slots = (self.status.unlisted_slots | !old) & new;
        // A list in progress has been filtered by the old slots.
        let is_listing = matches!(self.state, State::Paging(_) | State::Streaming(_));
        if new & !old != 0 || is_listing && new != old {
            // This rules out a list from the server's cache, which could be behind.
            self.downgrade(Position::Restored);
            self.start_next(now);
        }
    }

    /// Shortens the period of resyncs from the server.
    pub(crate) fn handle_period(&mut self, period: Duration, now: Instant) {
        if self.resyncs.period.is_none_or(|current| period < current) {
            self.resyncs.period = Some(period);
            if self.status.synced {
                let due = now + period;
                self.resyncs.due = Some(self.resyncs.due.map_or(due, |earlier| earlier.min(due)));
            }
        }
    }

    /// Starts the next request: a list, a version check or a watch. If a `Retry-After` has not
    /// passed yet, it waits for that first.
    fn start_next(&mut self, now: Instant) {
        if self.recovery.is_throttled(now) {
            self.wait_without_failure(now, now);
        } else if self.wants_list(now) {
            self.start_list(now);
        } else if self.catch_up_due().is_some_and(|due| due <= now) {
            self.ask_for_target(now);
        } else if self.position == Position::Unchecked {
            self.request = Some(Request::Check(self.version().to_owned()));
            let deadline = now + self.settings.request_timeout;
            self.enter(State::Checking { deadline, for_catch_up: false });
        } else {
            self.start_watch(now);
        }
    }

    fn wants_list(&self, now: Instant) -> bool {
        self.position >= Position::Lost
            || self.recovery.is_stuck()
            || self.wants_resync(now)
            || self.catch_up.needs_list(now)
    }

    fn wants_resync(&self, now: Instant) -> bool {
        self.resyncs.asked > self.status.resyncs_served
            || self.resyncs.due.is_some_and(|due| due <= now)
    }

    fn enter(&mut self, state: State<T>) {
        self.status.retry_at = None;
        self.status.phase = match &state {
            _ if self.recovery.absent => Phase::Absent,
            State::Waiting { .. } => Phase::BackingOff,
            State::Paging(_) | State::Streaming(_) => Phase::Listing,
            State::Watching(watching) if watching.counts_as_open() => Phase::Watching,
            State::Watching(_) | State::Checking { .. } => Phase::Connecting,
        };
        if let State::Waiting { until } = state {
            self.request = None;
            self.status.retry_at = Some(until);
        }
        self.state = state;
    }

    /// Moves the state out and leaves a placeholder. The caller must set a state again.
    fn take_state(&mut self, now: Instant) -> State<T> {
        std::mem::replace(&mut self.state, State::Waiting { until: now })
    }

    fn downgrade(&mut self, position: Position) {
        self.position = self.position.max(position);
        self.resume.take_if(|_| position >= Position::Lost);
    }

    fn version(&self) -> &str {
        self.status.resource_version.as_deref().unwrap_or("")
    }

    /// Qualifies the item's key with the source's scope. Returns `None` for an item of another
    /// shard, and for one outside the scope, which is also reported as an error.
    fn admit(&mut self, mut item: Item<T>) -> Option<Item<T>> {
        let scope = &self.status.scope;
        let key = scope.qualify(item.header().key().clone());
        if !scope.contains(&key) {
            let error = Error::new(ErrorKind::Invalid, "it is outside the source's scope");
            self.contents.report(error.with_key(key));
            return None;
        }
        item.header.key = key;
        if self.status.shard.as_ref().is_some_and(|shard| !shard.contains(item.header())) {
            // A change of its owner can move an object to another shard.
            if self.status.phase != Phase::Listing {
                self.contents.unwatch(item.header().key());
            }
            return None;
        }
        self.interner.intern(&mut item.header);
        Some(item)
    }
}
