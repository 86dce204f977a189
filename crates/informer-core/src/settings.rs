//! The settings of an informer.

use std::time::Duration;

/// Longer waits are cut to this, so that adding one to the clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const SHORTEST: Duration = Duration::from_millis(1);

/// Where a resync reads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resync {
    /// Replays the store as `Modified` with cause *resync*, and makes no request.
    FromCache,
    /// Lists again, reports the differences, and replays what did not change.
    FromServer,
}

/// How a source reads a whole collection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ListMode {
    /// As a streaming list, or in pages where the server lacks that. Both are consistent.
    Streaming,
    /// Always in consistent pages.
    Paged,
    /// The first list may come from the server's cache, which is cheaper and can be behind.
    /// Later lists are never older than the store, so it never goes back.
    Cached,
    /// In the consistent way that costs the server least. That is pages from Kubernetes 1.34 on,
    /// where the watch cache serves them, and otherwise the same as `Streaming`.
    #[default]
    Auto,
}

/// For how long deleted objects are kept, and how many at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retention {
    pub(crate) time: Duration,
    pub(crate) limit: usize,
}

impl Retention {
    /// `None` if nothing would be kept.
    pub(crate) fn new(time: Duration, limit: usize) -> Option<Self> {
        Some(Self { time: as_period(time).filter(|_| limit > 0)?, limit })
    }

    /// The longer time and the higher limit.
    pub(crate) fn max(self, other: Self) -> Self {
        Self { time: self.time.max(other.time), limit: self.limit.max(other.limit) }
    }
}

/// How an informer lists, waits and retries. The defaults are meant for production.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub(crate) list_mode: ListMode,
    page_size: Option<u32>,
    pub(crate) request_timeout: Duration,
    pub(crate) watch_timeout: Duration,
    pub(crate) first_backoff: Duration,
    pub(crate) max_backoff: Duration,
    pub(crate) cache_resync: Option<Duration>,
    pub(crate) server_resync: Option<Duration>,
    pub(crate) backlog_limit: usize,
    pub(crate) retention: Option<Retention>,
    pub(crate) seed: Option<u64>,
    force_json: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            list_mode: ListMode::default(),
            page_size: None,
            request_timeout: Duration::from_secs(20),
            watch_timeout: Duration::from_secs(180),
            first_backoff: Duration::from_millis(800),
            max_backoff: Duration::from_secs(30),
            cache_resync: None,
            server_resync: None,
            backlog_limit: 4096,
            retention: None,
            seed: None,
            force_json: false,
        }
    }
}

impl Settings {
    /// How whole collections are read. Default: [`ListMode::Auto`].
    #[must_use]
    pub fn list_mode(mut self, mode: ListMode) -> Self {
        self.list_mode = mode;
        self
    }

    /// The objects in one page of a list; 0 asks for no paging. Default: 500, and with
    /// [`ListMode::Auto`] more in the later pages if the objects are small and arrive quickly.
    #[must_use]
    pub fn page_size(mut self, objects: u32) -> Self {
        self.page_size = Some(objects);
        self
    }

    /// Whether to ask an API server for JSON even where it has protobuf. Both give the same values,
    /// and JSON costs both sides more. Default: false.
    #[must_use]
    pub fn force_json(mut self, force: bool) -> Self {
        self.force_json = force;
        self
    }

    /// How long the server may send nothing: before it responds, in the middle of a list, or after
    /// a watch should have ended. A list that times out gets twice as long, and then four times,
    /// since a large one can be slow to start. Default: 20 s.
    #[must_use]
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout.clamp(SHORTEST, LONGEST);
        self
    }

    /// The longest that one watch runs before it is resumed. Each asks for a random whole number
    /// of seconds between half of this and all of it, and at least one. Default: 180 s.
    #[must_use]
    pub fn watch_timeout(mut self, timeout: Duration) -> Self {
        self.watch_timeout = timeout.clamp(Duration::from_secs(1), LONGEST);
        self
    }

    /// The wait after a failure, which doubles from `first` to `max`. Jitter shortens each wait by
    /// up to half. Default: 800 ms to 30 s.
    #[must_use]
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.first_backoff = first.clamp(SHORTEST, LONGEST);
        self.max_backoff = max.clamp(self.first_backoff, LONGEST);
        self
    }

    /// Resyncs periodically; each mode has a period of its own, and zero means never.
    /// Default: never.
    #[must_use]
    pub fn resync_every(mut self, period: Duration, mode: Resync) -> Self {
        match mode {
            Resync::FromCache => self.cache_resync = as_period(period),
            Resync::FromServer => self.server_resync = as_period(period),
        }
        self
    }

    /// How many live changes may be queued for one subscriber before they merge per key. Default:
    /// 4096.
    #[must_use]
    pub fn backlog_limit(mut self, events: usize) -> Self {
        self.backlog_limit = events;
        self
    }

    /// Keeps each deleted object for `time`, and at most `limit` of them: see
    /// [`Informer::keep_deleted`](crate::Informer::keep_deleted). Default: none are kept.
    #[must_use]
    pub fn keep_deleted(mut self, time: Duration, limit: usize) -> Self {
        self.retention = Retention::new(time, limit);
        self
    }

    /// Makes the jitter repeatable, for tests. Default: a random seed.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// These settings, with the resync periods, the keeping of deleted objects and the seed of
    /// `earlier` where they have none.
    #[doc(hidden)]
    #[must_use]
    pub fn after(mut self, earlier: &Self) -> Self {
        self.cache_resync = self.cache_resync.or(earlier.cache_resync);
        self.server_resync = self.server_resync.or(earlier.server_resync);
        self.retention = self.retention.or(earlier.retention);
        self.seed = self.seed.or(earlier.seed);
        self
    }

    /// The number of objects to ask for in a page.
    #[doc(hidden)]
    pub fn page_limit(&self) -> u32 {
        self.page_size.unwrap_or(500)
    }

    /// Whether a source may choose between a stream and pages.
    #[doc(hidden)]
    pub fn leaves_list_mode_open(&self) -> bool {
        self.list_mode == ListMode::Auto
    }

    /// Whether a source may ask for larger pages than the informer does.
    #[doc(hidden)]
    pub fn leaves_page_size_open(&self) -> bool {
        self.page_size.is_none()
    }

    /// Whether [`force_json`](Self::force_json) is set.
    #[doc(hidden)]
    pub fn forces_json(&self) -> bool {
        self.force_json
    }

    /// The time and the limit of [`keep_deleted`](Self::keep_deleted), if it is set.
    #[doc(hidden)]
    pub fn keeps_deleted(&self) -> Option<(Duration, usize)> {
        self.retention.map(|Retention { time, limit }| (time, limit))
    }

    /// The period of resyncs in this mode, if there is one.
    pub fn resync_period(&self, mode: Resync) -> Option<Duration> {
        match mode {
            Resync::FromCache => self.cache_resync,
            Resync::FromServer => self.server_resync,
        }
    }
}

/// A period that is safe to schedule, or none for zero.
pub(crate) fn as_period(period: Duration) -> Option<Duration> {
    (!period.is_zero()).then(|| as_wait(period))
}

/// A wait that is safe to schedule, and never zero.
pub(crate) fn as_wait(wait: Duration) -> Duration {
    wait.clamp(SHORTEST, LONGEST)
}
