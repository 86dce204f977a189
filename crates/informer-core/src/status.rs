//! The status of an informer, its sources and its subscribers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdSet;
use tokio::time::Instant;

use crate::slots::{SlotBy, Slots};
use crate::{Error, ErrorKind, Key, Scope, Shard};

/// What the machine needs to know about a source.
#[derive(Clone, Debug)]
pub(crate) struct SourceSpec {
    pub(crate) name: Arc<str>,
    pub(crate) scope: Scope,
    pub(crate) shard: Option<Shard>,
    pub(crate) optional: bool,
}

/// What a source is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Phase {
    /// Following changes.
    Watching,
    /// The collection does not exist. The source keeps checking for it, with backoff.
    Absent,
    /// Starting or resuming a watch.
    Connecting,
    /// Reading the whole collection.
    Listing,
    /// Waiting to try again.
    BackingOff,
    /// Stopped for good.
    Stopped,
}

/// The encoding in which a server sends a source's objects. It makes no difference to their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum WireFormat {
    /// JSON, which every server and every type has.
    Json,
    /// Kubernetes' protobuf, which costs the server and the client less.
    Protobuf,
}

impl fmt::Display for WireFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Json { "JSON" } else { "protobuf" })
    }
}

/// The health of an informer at one moment. With several sources, each summary reports the worst
/// one.
#[derive(Clone, Debug)]
pub struct Status {
    pub(crate) name: Arc<str>,
    pub(crate) stopped: bool,
    /// Set for a view of a cluster that the informer does not have.
    pub(crate) missing_cluster: Option<Error>,
    pub(crate) objects: usize,
    pub(crate) undecodable: Vec<Key>,
    pub(crate) sources: Vec<SourceStatus>,
    pub(crate) subscribers: Vec<SubscriberStatus>,
}

impl Status {
    /// The informer's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the source that is furthest from watching is doing. A view of a cluster that the
    /// informer does not have is [`Phase::Absent`].
    pub fn phase(&self) -> Phase {
        let worst = self.sources.iter().map(|source| source.phase).max_by_key(|phase| *phase as u8);
        let idle = if self.missing_cluster.is_some() { Phase::Absent } else { Phase::Watching };
        if self.stopped { Phase::Stopped } else { worst.unwrap_or(idle) }
    }

    /// Whether every source has delivered its first list. A view of a cluster that the informer
    /// does not have is not synced.
    pub fn is_synced(&self) -> bool {
        self.missing_cluster.is_none() && self.sources.iter().all(|source| source.synced)
    }

    /// Whether every source is synced or holds its saved objects.
    pub fn is_readable(&self) -> bool {
        self.missing_cluster.is_none() && self.sources.iter().all(SourceStatus::is_readable)
    }

    /// The age of the oldest saved state that the store still answers from, or `None` if it answers
    /// from none.
    pub fn saved_age(&self) -> Option<Duration> {
        self.sources.iter().filter_map(SourceStatus::saved_age).max()
    }

    /// The [`SourceStatus::storage_error`] of the first source that has one.
    pub fn storage_error(&self) -> Option<&Error> {
        self.sources.iter().find_map(SourceStatus::storage_error)
    }

    /// The last version seen. Several sources have no common one: ask each of
    /// [`sources`](Self::sources).
    pub fn resource_version(&self) -> Option<&str> {
        match &self.sources[..] {
            [only] => only.resource_version(),
            _ => None,
        }
    }

    /// The longest [`SourceStatus::since_heard`] of any source, or `None` if a source has received
    /// nothing yet.
    pub fn since_heard(&self) -> Option<Duration> {
        let mut times = self.sources.iter().map(SourceStatus::since_heard);
        times.try_fold(Duration::ZERO, |longest, time| Some(longest.max(time?)))
    }

    /// How far behind the server the store may be, or `None` while every source is live.
    pub fn stale_for(&self) -> Option<Duration> {
        self.sources.iter().filter_map(SourceStatus::stale_for).max()
    }

    /// The last failed request of the stalest source that has had one. It stays after recovery.
    pub fn last_error(&self) -> Option<&Error> {
        let failed = self.sources.iter().filter(|source| source.last_error.is_some());
        failed.max_by_key(|source| source.stale_for())?.last_error()
    }

    /// The number of objects in the store.
    pub fn objects(&self) -> usize {
        self.objects
    }

    /// The objects whose current state could not be read.
    /// [`Store::lookup`](crate::Store::lookup) gives the reason for each.
    pub fn undecodable(&self) -> &[Key] {
        &self.undecodable
    }

    /// The lists completed after each source's first, resyncs from the server included.
    pub fn relists(&self) -> u64 {
        self.sources.iter().map(SourceStatus::relists).sum()
    }

    /// The watches that failed or ended early.
    pub fn reconnects(&self) -> u64 {
        self.sources.iter().map(SourceStatus::reconnects).sum()
    }

    /// Each source, ordered by scope.
    pub fn sources(&self) -> &[SourceStatus] {
        &self.sources
    }

    /// Each stream and handler, oldest first.
    pub fn subscribers(&self) -> &[SubscriberStatus] {
        &self.subscribers
    }

    pub(crate) fn ready(&self, tolerance: Duration) -> Result<(), Error> {
        if self.stopped {
            return Err(stopped(&self.name));
        }
        self.missing_cluster.clone().map_or(Ok(()), Err)?;
        self.sources.iter().try_for_each(|source| match source.stale_for() {
            _ if !source.synced => Err(source.explain("is not synced")),
            Some(stale) if stale > tolerance => {
                Err(source.explain(&format!("has been stale for {stale:.1?}")))
            }
            _ => Ok(()),
        })
    }
}

pub(crate) fn stopped(name: &str) -> Error {
    Error::new(ErrorKind::Stopped, format!("the informer for {name} has been stopped"))
}

/// The error for a view of a cluster that the informer called `name` does not have.
pub(crate) fn no_such_cluster(name: &str, view: &Scope) -> Error {
    let message = match view.cluster().unwrap_or("") {
        "" => {
            format!("this view of {name} has an empty cluster name, or left its parent's cluster")
        }
        cluster => format!("the informer for {name} has no cluster {cluster:?}"),
    };
    Error::new(ErrorKind::Invalid, message)
}

/// The health of one source.
#[derive(Clone, Debug)]
pub struct SourceStatus {
    /// Tells this source from an earlier one with the same scope. The hub sets it.
    pub(crate) id: u64,
    pub(crate) name: Arc<str>,
    pub(crate) scope: Scope,
    pub(crate) shard: Option<Shard>,
    /// True from a replacement of its `ListWatch` until the next list.
    pub(crate) is_replaced: bool,
    /// The slots that its shard has gained since the last list.
    pub(crate) unlisted_slots: Slots,
    /// For a derived collection, the scopes that its own input has stopped watching.
    pub(crate) unwatched: OrdSet<Scope>,
    pub(crate) phase: Phase,
    pub(crate) synced: bool,
    /// When its objects were last known to be true, for as long as they come from a storage.
    pub(crate) saved_at: Option<Instant>,
    pub(crate) saved_age_at_start: Option<Duration>,
    /// The hub sets it.
    pub(crate) storage_error: Option<Error>,
    pub(crate) resource_version: Option<Arc<str>>,
    pub(crate) heard_at: Option<Instant>,
    pub(crate) stale_since: Option<Instant>,
    pub(crate) retry_at: Option<Instant>,
    pub(crate) last_error: Option<Error>,
    pub(crate) refusal: Option<Error>,
    pub(crate) listed: usize,
    pub(crate) relists: u64,
    pub(crate) reconnects: u64,
    pub(crate) resyncs_served: u64,
    /// The ticket of the last catch-up that has been served.
    pub(crate) caught_up: u64,
    pub(crate) format: Option<(WireFormat, Arc<str>)>,
}

impl SourceStatus {
    pub(crate) fn new(spec: &SourceSpec, now: Instant) -> Self {
        Self {
            id: 0,
            name: spec.name.clone(),
            scope: spec.scope.clone(),
            shard: spec.shard.clone(),
            is_replaced: false,
            unlisted_slots: 0,
            unwatched: OrdSet::new(),
            phase: Phase::Listing,
            synced: false,
            saved_at: None,
            saved_age_at_start: None,
            storage_error: None,
            resource_version: None,
            heard_at: None,
            stale_since: Some(now),
            retry_at: None,
            last_error: None,
            refusal: None,
            listed: 0,
            relists: 0,
            reconnects: 0,
            resyncs_served: 0,
            caught_up: 0,
            format: None,
        }
    }

    /// The source's name, such as `pods in shop`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The keys that it covers.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// What it is doing.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Whether it has delivered its first list.
    pub fn is_synced(&self) -> bool {
        self.synced
    }

    /// Whether it is synced or holds its saved objects.
    pub fn is_readable(&self) -> bool {
        self.synced || self.saved_at.is_some()
    }

    /// The age of the saved state that it started from, until it has synced.
    pub fn saved_age(&self) -> Option<Duration> {
        self.saved_at.map(|at| at.elapsed())
    }

    /// How old the saved state was when it was loaded, if the source started from one. Unlike
    /// [`saved_age`](Self::saved_age), it stays after the sync.
    pub fn saved_age_at_start(&self) -> Option<Duration> {
        self.saved_age_at_start
    }

    /// Why its saved state could not be loaded, or why the last save failed. A successful save
    /// clears it.
    pub fn storage_error(&self) -> Option<&Error> {
        self.storage_error.as_ref()
    }

    /// The last version seen, in a list, a change or a bookmark.
    pub fn resource_version(&self) -> Option<&str> {
        self.resource_version.as_deref()
    }

    /// The time since the server last sent anything but an error. A healthy watch of a quiet
    /// collection can be silent for minutes.
    pub fn since_heard(&self) -> Option<Duration> {
        self.heard_at.map(|at| at.elapsed())
    }

    /// How far behind the server its objects may be, or `None` while it is live.
    pub fn stale_for(&self) -> Option<Duration> {
        self.stale_since.map(|since| since.elapsed())
    }

    /// The time until the next try, while it is waiting for one.
    pub fn retry_in(&self) -> Option<Duration> {
        self.retry_at.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// The last failed request. It stays after recovery.
    pub fn last_error(&self) -> Option<&Error> {
        self.last_error.as_ref()
    }

    /// The current error, if it has lasted so long that waits for this source fail with it.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }

    /// The objects received so far in the current list, or else in the last.
    pub fn listed(&self) -> usize {
        self.listed
    }

    /// The lists completed after the first, resyncs from the server included.
    pub fn relists(&self) -> u64 {
        self.relists
    }

    /// The watches that failed or ended early.
    pub fn reconnects(&self) -> u64 {
        self.reconnects
    }

    /// The format in which the server sends its objects. It is `None` until that is known, and for
    /// a `ListWatch` of your own.
    pub fn format(&self) -> Option<WireFormat> {
        self.format.as_ref().map(|(format, _)| *format)
    }

    /// Why that [`format`](Self::format) is in use, for people to read. For example: `the protobuf
    /// schema table lacks field 44 of core/v1.PodSpec`.
    pub fn format_reason(&self) -> Option<&str> {
        self.format.as_ref().map(|(_, reason)| &**reason)
    }

    /// Whether the catch-up with this ticket has still to be served. A source that was added after
    /// the request has an id above the ticket, and its first list is recent enough.
    pub(crate) fn is_behind(&self, ticket: u64) -> bool {
        self.id < ticket && self.caught_up < ticket
    }

    /// Whether the source may exclude this key of its scope, because it may belong to another
    /// shard or is no longer watched.
    pub(crate) fn may_exclude(&self, key: &Key) -> bool {
        let is_unwatched = || Scope::containing(key).iter().any(|it| self.unwatched.contains(it));
        self.shard.as_ref().is_some_and(|shard| shard.has_key(key) != Some(true))
            || !self.unwatched.is_empty() && is_unwatched()
    }

    /// Whether the source has listed the part of its scope that this key is in.
    pub(crate) fn has_listed(&self, key: &Key) -> bool {
        let slot = |(by, _): (SlotBy, _)| by.of_key(key).unwrap_or(Slots::MAX);
        let slot = self.shard.as_ref().and_then(Shard::slots).map_or(0, slot);
        self.synced && slot & self.unlisted_slots == 0
    }

    /// An error that says "NAME `problem`", and why if a request failed.
    pub(crate) fn explain(&self, problem: &str) -> Error {
        let message = format!("the cache of {} {problem}", self.name);
        match &self.last_error {
            Some(cause) if self.stale_since.is_some() => {
                Error::new(cause.kind(), format!("{message}: {cause}"))
            }
            _ => Error::new(ErrorKind::TimedOut, message),
        }
    }
}

/// How one stream or handler is keeping up.
#[derive(Clone, Debug)]
pub struct SubscriberStatus {
    pub(crate) name: Arc<str>,
    pub(crate) backlog: usize,
    pub(crate) merging: bool,
    pub(crate) busy: bool,
    pub(crate) background: bool,
    pub(crate) panics: u64,
    pub(crate) last_panic: Option<Error>,
}

impl SubscriberStatus {
    /// The name that it was given, or else the place in the code that made it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of events that are queued for it.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Whether it is so far behind that changes merge per key.
    pub fn is_merging(&self) -> bool {
        self.merging
    }

    /// Whether it has handled every event and asked for the next one.
    pub fn is_idle(&self) -> bool {
        self.backlog == 0 && !self.busy
    }

    /// Whether it is a handler, or a stream last read by another task than the one that asked for
    /// this status. Only then does it make sense to wait for it to be idle.
    pub fn runs_in_background(&self) -> bool {
        self.background
    }

    /// How often its handler, filter or projection has panicked.
    pub fn panics(&self) -> u64 {
        self.panics
    }

    /// The last of those panics.
    pub fn last_panic(&self) -> Option<&Error> {
        self.last_panic.as_ref()
    }
}
