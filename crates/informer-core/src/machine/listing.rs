//! Reading a whole collection: as one stream, or in pages.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::diff::{Listing, Purpose};
use super::initial::InitialObjects;
use super::watching::Watching;
use super::{Input, Machine, Position, Request, State};
use crate::deadline::no_answer;
use crate::list_watch::cut_short;
use crate::{
    Cause, Error, ErrorKind, ListMode, ListPart, ListRequest, Settings, WatchEvent, WatchRequest,
    compare_versions,
};

/// A server sends the initial objects back to back. One that pauses for this long has probably
/// taken the request for a plain watch, and will never send the end marker.
const STREAM_IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether streaming lists are worth asking for.
#[derive(Clone, Copy)]
struct Streams {
    /// False if the settings rule them out, or the source has said that it lacks them.
    available: bool,
    /// How many lists in a row began as a stream and had to be read in pages.
    failures: u32,
    /// How many of the coming lists go straight to pages.
    skips: u32,
}

impl Streams {
    /// One failure may be an accident. After each further one, pages are used for 4, 16, 64 and
    /// then 256 lists, so that a stream that never completes seldom costs its wait.
    fn note_failure(&mut self) {
        self.skips = if self.failures == 0 { 0 } else { 4u32.pow(self.failures.min(4)) };
        self.failures = self.failures.saturating_add(1);
    }
}

/// The outcomes of earlier lists, which decide how the next one is requested.
pub(super) struct ListHistory {
    streams: Streams,
    /// A streaming list failed, so pages are used until a list completes.
    use_pages: bool,
    /// A paged list has been started since a list last completed.
    has_paged: bool,
    /// How many page requests have timed out since a list last completed.
    timeouts: u32,
    /// How many page tokens have expired since a list last completed.
    expired_pages: u32,
}

impl ListHistory {
    pub(super) fn new(settings: &Settings) -> Self {
        let available = matches!(settings.list_mode, ListMode::Streaming | ListMode::Auto);
        let streams = Streams { available, failures: 0, skips: 0 };
        Self { streams, use_pages: false, has_paged: false, timeouts: 0, expired_pages: 0 }
    }
}

/// A list in progress and the resync ticket that it serves.
pub(super) struct Attempt<T> {
    listing: Listing<T>,
    ticket: u64,
    resync: bool,
    /// The page tokens so far. A repeated token is an error, or paging would loop for ever.
    tokens: HashSet<String>,
}

pub(super) struct Paging<T> {
    attempt: Attempt<T>,
    request: ListRequest,
    /// The first page's version. Watching from a later one could skip changes to that page.
    version: Option<String>,
    pub(super) deadline: Instant,
}

pub(super) struct Streaming<T> {
    attempt: Attempt<T>,
    watching: Watching,
    pub(super) initial: InitialObjects,
    pub(super) deadline: Instant,
}

impl<T> Streaming<T> {
    pub(super) fn hold(&mut self, now: Instant, deadline: Instant) {
        self.watching.hold(now, deadline);
        self.deadline = deadline;
    }
}

impl<T> Machine<T> {
    pub(super) fn start_list(&mut self, now: Instant) {
        let attempt = self.attempt(now);
        self.start_catching_up(now);
        if self.resume.is_some() {
            self.downgrade(Position::Lost);
        }
        self.status.listed = 0;
        if !self.recovery.absent {
            self.status.stale_since.get_or_insert(now);
        }
        let ListHistory { streams, use_pages, .. } = self.history;
        if streams.available && streams.skips == 0 && !use_pages {
            let watching = self.new_watch(now);
            self.request = Some(Request::StreamList(WatchRequest::new("", watching.timeout)));
            let deadline = now + self.settings.request_timeout;
            let initial = InitialObjects::new(self.stream_idle_timeout() / 2, now);
            let streaming = Streaming { attempt, watching, initial, deadline };
            return self.enter(State::Streaming(streaming));
        }
        let mut request = ListRequest::new();
        // If tokens keep expiring, paging takes longer than the server keeps its history and would
        // never finish. The list is then requested without a limit.
        if self.history.expired_pages < 2 {
            request = request.with_limit(self.settings.page_limit());
        }
        if self.settings.list_mode == ListMode::Cached
            && !self.status.is_readable()
            && !self.needs_current(&attempt)
        {
            request = request.accepting_stale();
        }
        let is_retry = std::mem::replace(&mut self.history.has_paged, true);
        if let Some(version) = self.min_version(&attempt).filter(|_| !is_retry) {
            request = request.with_min_version(version);
        }
        self.request_page(attempt, request, None, now);
    }

    /// The minimum version for a list that the server may answer from its cache, where `""` means
    /// the current one. `None` if the list is to be read without a minimum.
    fn min_version(&self, attempt: &Attempt<T>) -> Option<&str> {
        let is_relist = self.status.synced && self.position != Position::Restored;
        // After a 410, any state at or after our version will do, because the watch delivers the
        // rest. Every other relist is a resync or has to skip a bad event, and needs the current
        // state.
        let from_ours = self.recovery.has_just_expired() && !self.needs_current(attempt);
        (is_relist && self.settings.list_mode != ListMode::Paged)
            .then(|| if from_ours { self.version() } else { "" })
    }

    /// Whether the list has to show the server's current state.
    fn needs_current(&self, attempt: &Attempt<T>) -> bool {
        attempt.resync || self.is_catching_up()
    }

    fn stream_idle_timeout(&self) -> Duration {
        self.settings.request_timeout.min(STREAM_IDLE_TIMEOUT)
    }

    pub(super) fn attempt(&mut self, now: Instant) -> Attempt<T> {
        let resync = self.wants_resync(now);
        let cause = if self.status.is_readable() { Cause::Relist } else { Cause::Initial };
        let restored = self.position == Position::Restored;
        let listing = self.contents.begin(Purpose { cause, resync, restored });
        Attempt { listing, ticket: self.resyncs.asked, resync, tokens: HashSet::new() }
    }

    fn request_page(
        &mut self,
        attempt: Attempt<T>,
        request: ListRequest,
        version: Option<String>,
        now: Instant,
    ) {
        self.request = Some(Request::List(request.clone()));
        let deadline = now + self.page_timeout();
        self.enter(State::Paging(Paging { attempt, request, version, deadline }));
    }

    fn page_timeout(&self) -> Duration {
        self.settings.request_timeout * (1 << self.history.timeouts.min(2))
    }

    pub(super) fn on_page_input(&mut self, mut paging: Paging<T>, input: Input<T>, now: Instant) {
        match input {
            Input::Part(ListPart::Item(item)) => {
                self.status.listed += 1;
                if let Some(item) = self.admit(item) {
                    self.contents.stage(&mut paging.attempt.listing, item);
                }
            }
            Input::Part(ListPart::Skipped(error)) => _ = self.contents.report(error),
            Input::Part(ListPart::End { resource_version, next_page }) => {
                return self.on_page_end(paging, resource_version, next_page, now);
            }
            Input::Failed(error) => {
                if error.kind() == ErrorKind::Expired && paging.request.page_token().is_some() {
                    self.history.expired_pages += 1;
                }
                return self.fail("list", error, now);
            }
            Input::Ended | Input::Opened { .. } | Input::Event(_) | Input::Version(_) => {
                return self.fail("list", cut_short(), now);
            }
        }
        paging.deadline = now + self.page_timeout();
        self.state = State::Paging(paging);
    }

    fn on_page_end(
        &mut self,
        mut paging: Paging<T>,
        version: String,
        next: Option<String>,
        now: Instant,
    ) {
        let version = paging.version.unwrap_or(version);
        let Some(token) = next.filter(|token| !token.is_empty()) else {
            self.complete(paging.attempt, &version, now);
            return self.start_next(now);
        };
        if !paging.attempt.tokens.insert(token.clone()) {
            let error =
                Error::new(ErrorKind::Transport, "the pages point to each other in a circle");
            return self.fail("list", error, now);
        }
        let request =
            ListRequest::new().with_limit(self.settings.page_limit()).with_page_token(token);
        self.request_page(paging.attempt, request, Some(version), now);
    }

    pub(super) fn on_page_timeout(&mut self, now: Instant) {
        let error = no_answer(self.page_timeout());
        self.history.timeouts = self.history.timeouts.saturating_add(1);
        self.fail("list", error, now);
    }

    pub(super) fn on_stream_input(
        &mut self,
        mut stream: Streaming<T>,
        input: Input<T>,
        now: Instant,
    ) {
        // Only initial objects extend the deadline, because live changes could go on for ever.
        let is_progress = match &input {
            Input::Event(WatchEvent::Added(item)) => {
                let version = item.header().resource_version().unwrap_or("");
                stream.initial.on_added(version, !self.recovery.is_throttled(now), now)
            }
            Input::Event(WatchEvent::Modified(item) | WatchEvent::Deleted(item)) => {
                stream.initial.on_later_version(item.header().resource_version().unwrap_or(""));
                false
            }
            input => matches!(input, Input::Opened { .. }),
        };
        if is_progress {
            let idle = self.stream_idle_timeout();
            stream.deadline = (now + idle).min(stream.watching.ends_at() + idle);
        }
        match input {
            Input::Opened { timed_by_server } => {
                stream.initial = InitialObjects::new(self.stream_idle_timeout() / 2, now);
                self.open(&mut stream.watching, timed_by_server, now);
            }
            Input::Event(WatchEvent::Added(item) | WatchEvent::Modified(item)) => {
                self.status.listed += 1;
                if let Some(item) = self.admit(item) {
                    self.contents.stage(&mut stream.attempt.listing, item);
                }
            }
            Input::Event(WatchEvent::Deleted(item)) => {
                if let Some(item) = self.admit(item) {
                    self.contents.unstage(&mut stream.attempt.listing, item.header().key());
                }
            }
            Input::Event(WatchEvent::Bookmark(version)) => {
                stream.initial.on_later_version(&version)
            }
            Input::Event(WatchEvent::ListEnd(version)) => {
                self.history.streams.failures = 0;
                self.complete(stream.attempt, &version, now);
                if self.wants_list(now) {
                    return self.start_next(now);
                }
                stream.watching.follow_list(now);
                return self.enter(State::Watching(stream.watching));
            }
            Input::Failed(error) => return self.on_stream_failure(error, now),
            Input::Ended | Input::Part(_) | Input::Version(_) => {
                return self.on_stream_failure(cut_short(), now);
            }
        }
        self.state = State::Streaming(stream);
    }

    fn on_stream_failure(&mut self, error: Error, now: Instant) {
        self.history.use_pages = true;
        if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid) {
            // This is not reported as a failure. If the request itself is wrong, the paged list
            // will fail too.
            self.history.streams.available = error.kind() != ErrorKind::Unsupported;
            return self.start_next(now);
        }
        // A stream is a kind of watch, so its failure does not show that lists fail too.
        let rejections = self.recovery.rejections;
        self.fail("list", error, now);
        self.recovery.rejections = rejections;
    }

    pub(super) fn on_stream_timeout(&mut self, stream: &Streaming<T>, now: Instant) {
        if stream.watching.is_open() {
            let error = Error::new(ErrorKind::TimedOut, "the streaming list never came to its end");
            return self.on_stream_failure(error, now);
        }
        self.on_stream_failure(no_answer(self.settings.request_timeout), now);
    }

    fn complete(&mut self, attempt: Attempt<T>, version: &str, now: Instant) {
        self.status.relists += u64::from(self.status.synced);
        // A list's version arrives last. If it shows that the server was restored, objects that
        // were compared only by version may have changed, so another list is needed.
        let is_older = compare_versions(version, self.version()).is_some_and(Ordering::is_lt);
        let must_relist = is_older && attempt.listing.by_version;
        self.position = if must_relist { Position::Restored } else { Position::Trusted };
        self.apply_list(attempt, now);
        if !must_relist {
            self.finish_catching_up(now);
        }
        self.status.resource_version = (!version.is_empty()).then(|| version.into());
        self.history.streams.skips = self.history.streams.skips.saturating_sub(1);
        if self.history.use_pages {
            self.history.streams.note_failure();
        }
        self.history =
            ListHistory { streams: self.history.streams, ..ListHistory::new(&self.settings) };
        self.recovery.on_list_success();
    }

    /// Replaces the source's contents with the attempt's objects, and marks the source as synced.
    pub(super) fn apply_list(&mut self, attempt: Attempt<T>, now: Instant) {
        if attempt.resync {
            self.resyncs.due = self.resyncs.period.map(|period| now + period);
        }
        self.status.resyncs_served = attempt.ticket;
        (self.status.is_replaced, self.status.unlisted_slots) = (false, 0);
        self.mark_synced(now);
        self.contents.finish(attempt.listing);
    }

    pub(super) fn mark_synced(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.status.synced, true) {
            self.resyncs.due = self.resyncs.period.map(|period| now + period);
        }
        (self.status.saved_at, self.resume) = (None, None);
        self.status.stale_since = None;
        self.status.refusal = None;
    }

    /// Drops every object, without counting that as a sync.
    pub(super) fn clear(&mut self) {
        let purpose = Purpose { cause: Cause::Relist, resync: false, restored: false };
        let empty = self.contents.begin(purpose);
        self.contents.finish(empty);
        self.status.saved_at = None;
    }
}
