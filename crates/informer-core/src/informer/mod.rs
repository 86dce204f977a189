//! The handle that users hold.

mod any;
mod builder;
mod catch_up;
mod monitor;
mod sources;
#[cfg(test)]
mod tests;
mod weak;

use std::fmt;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use derive_where::derive_where;
use futures_util::future::BoxFuture;

pub use self::any::AnyInformer;
pub use self::builder::InformerBuilder;
pub use self::catch_up::CatchUp;
pub use self::monitor::Monitor;
pub use self::sources::Sources;
pub use self::weak::WeakInformer;
use crate::hub::{AnyHub, Hub, Topic};
use crate::settings::{Retention, as_period};
use crate::status::stopped;
use crate::{
    Error, Event, Events, Handler, Index, Object, OrderedIndex, Resync, Status, Store, Subscription,
};

/// How often a wait on the status rechecks it unprompted, since staleness grows without an event.
const STATUS_TICK: Duration = Duration::from_secs(1);

/// A cache that follows a collection, and any number of subscribers to its changes.
///
/// It runs from the moment that it exists, and retries every failure for as long as it runs. The
/// handle is a cheap clone. The informer stops when told to, or when nothing needs it any more:
/// no handle, store, index, stream or registered handler.
#[derive_where(Clone)]
pub struct Informer<T> {
    store: Store<T>,
}

impl<T: Send + Sync + 'static> Informer<T> {
    fn hub(&self) -> &Arc<Hub<T>> {
        self.store.hub()
    }

    /// Its name in errors, logs and metrics.
    pub fn name(&self) -> &str {
        &self.hub().name
    }

    /// The cache.
    pub fn store(&self) -> Store<T> {
        self.store.clone()
    }

    /// Short for [`Store::index`].
    pub fn index<K, I>(
        &self,
        keys_of: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> Index<T, K>
    where
        K: Hash + Eq + Send + Sync + 'static,
        I: IntoIterator<Item = K>, // Return `[key]`, an `Option` or a `Vec`.
    {
        self.store.index(keys_of)
    }

    /// Short for [`Store::ordered_index`].
    pub fn ordered_index<K, I>(
        &self,
        keys_of: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> OrderedIndex<T, K>
    where
        K: Ord + Send + Sync + 'static,
        I: IntoIterator<Item = K>, // Return `[key]`, an `Option` or a `Vec`.
    {
        self.store.ordered_index(keys_of)
    }

    /// From now on, keeps each object that leaves the store for `time`. Beyond `limit` objects, the
    /// oldest are dropped sooner. [`Store::recent`] and [`Index::recent`] find them, while all other
    /// reads and the events stay as they are.
    ///
    /// An informer may be shared, so it uses the longest time and the highest limit that anyone has
    /// asked for, and the limit is for all its clusters together. Zero changes nothing.
    pub fn keep_deleted(&self, time: Duration, limit: usize) {
        Retention::new(time, limit).inspect(|retention| self.hub().keep_deleted(*retention));
    }

    /// A handle that holds `guard`, as does everything that is made from it: clones, views, stores,
    /// indexes, streams and handlers.
    #[doc(hidden)]
    #[must_use]
    pub fn with_guard(&self, guard: impl Send + Sync + 'static) -> Self {
        let mut guarded = self.clone();
        guarded.store.guard = Some(Arc::new((guard, self.store.guard.clone())));
        guarded
    }

    /// The same informer as seen from one cluster, with no new watch. Its store, indexes, events,
    /// sync and status leave the other clusters out; stopping it stops the whole. See
    /// [`Store::cluster`].
    ///
    /// If the informer has no such cluster, the view is neither synced nor ready, and its waits
    /// fail at once with [`ErrorKind::Invalid`](crate::ErrorKind::Invalid).
    #[must_use]
    pub fn cluster(&self, name: &str) -> Self {
        Self { store: self.store.cluster(name) }
    }

    /// Sets up a subscriber with a filter, a projection, a resync period or a name.
    #[track_caller]
    pub fn subscribe(&self) -> Subscription<T> {
        Subscription::new(self.store())
    }

    /// Subscribes as a stream: the current objects, [`Event::Synced`], then each change.
    #[track_caller]
    pub fn events(&self) -> Events<T> {
        self.subscribe().events()
    }

    /// Calls `handler` for every event. It must be brief; see [`Subscription`].
    #[track_caller]
    pub fn on_event(&self, handler: impl FnMut(Event<T>) + Send + 'static) -> Handler {
        self.subscribe().on_event(handler)
    }

    /// Short for [`Subscription::on_event_async`].
    #[track_caller]
    pub fn on_event_async<F: Future<Output = ()> + Send + 'static>(
        &self,
        handler: impl FnMut(Event<T>) -> F + Send + 'static,
    ) -> Handler {
        self.subscribe().on_event_async(handler)
    }

    /// Short for [`Subscription::on_event_blocking`].
    #[track_caller]
    pub fn on_event_blocking(&self, handler: impl FnMut(Event<T>) + Send + 'static) -> Handler {
        self.subscribe().on_event_blocking(handler)
    }

    /// Calls `handler` for each object that is added, the current ones first.
    #[track_caller]
    pub fn on_added(&self, handler: impl FnMut(&Object<T>) + Send + 'static) -> Handler {
        self.subscribe().on_added(handler)
    }

    /// Calls `handler` with the old and the new state at each modification and resync.
    #[track_caller]
    pub fn on_modified(
        &self,
        handler: impl FnMut(&Object<T>, &Object<T>) + Send + 'static,
    ) -> Handler {
        self.subscribe().on_modified(handler)
    }

    /// Calls `handler` with the last known state of each object that leaves the store.
    #[track_caller]
    pub fn on_deleted(&self, handler: impl FnMut(&Object<T>) + Send + 'static) -> Handler {
        self.subscribe().on_deleted(handler)
    }

    /// Calls `handler` with the version of each bookmark.
    #[track_caller]
    pub fn on_bookmark(&self, handler: impl FnMut(&str) + Send + 'static) -> Handler {
        self.subscribe().on_bookmark(handler)
    }

    /// Calls `handler` for each failed request and each object that cannot be read.
    #[track_caller]
    pub fn on_error(&self, handler: impl FnMut(&Error) + Send + 'static) -> Handler {
        self.subscribe().on_error(handler)
    }

    /// Waits until every source has delivered its first list.
    ///
    /// It keeps waiting through transient errors, however long they last. It fails at once on an
    /// invalid request or a stop before the sync, and after five seconds of being refused or not
    /// found. The informer keeps retrying even then, so a later call can succeed. It is cancel
    /// safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.hub().synced(&self.store.view).await
    }

    /// Like [`synced`](Self::synced), but gives up with [`ErrorKind::TimedOut`] and the last
    /// error. It is cancel safe.
    ///
    /// [`ErrorKind::TimedOut`]: crate::ErrorKind::TimedOut
    pub async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        self.hub().synced_within(&self.store.view, timeout).await
    }

    /// Whether every source has delivered its first list.
    pub fn is_synced(&self) -> bool {
        self.store.is_synced()
    }

    /// Waits until the store has something to answer from: each source is synced, or holds the
    /// objects that its [storage](crate::Storage) had saved. That needs no server. Until the sync,
    /// saved objects may be out of date, and a missing key is unknown.
    ///
    /// It fails like [`synced`](Self::synced), and is cancel safe.
    pub async fn readable(&self) -> Result<(), Error> {
        self.hub().readable(&self.store.view).await
    }

    /// Whether every source is synced or holds its saved objects.
    pub fn is_readable(&self) -> bool {
        self.hub().publisher.state.load().is_readable(&self.store.view)
    }

    /// The last version seen, in a list, a change or a bookmark. With several sources there is no
    /// common one: see [`Status::sources`].
    pub fn resource_version(&self) -> Option<String> {
        self.status().resource_version().map(str::to_owned)
    }

    /// The current status.
    pub fn status(&self) -> Status {
        self.hub().status(&self.store.view)
    }

    /// Waits until `condition` holds for the status, and fails if the informer stops first. It
    /// can miss a status that passes quickly. It is cancel safe.
    pub async fn wait_for_status(
        &self,
        mut condition: impl FnMut(&Status) -> bool,
    ) -> Result<Status, Error> {
        loop {
            let topics = Topic::of_view(Topic::Status, &self.store.view);
            let answer = self.hub().publisher.until(topics, || match self.status() {
                status if condition(&status) => Some(Ok(status)),
                status => status.stopped.then(|| Err(stopped(self.name()))),
            });
            if let Ok(answer) = tokio::time::timeout(STATUS_TICK, answer).await {
                return answer;
            }
        }
    }

    /// Answers a readiness probe: running, synced, and stale for no longer than `tolerance`.
    /// The error says which source is not, and why.
    pub fn check_ready(&self, tolerance: Duration) -> Result<(), Error> {
        self.status().ready(tolerance)
    }

    /// Resyncs now, for every subscriber. Await the result to know that its events are queued.
    ///
    /// A resync from the server is served by a list that starts after this call, so afterwards
    /// the store is at least as new as the server was then. It waits out a backoff, and fails
    /// like [`synced`](Self::synced).
    pub fn resync(&self, mode: Resync) -> Resyncing {
        Resyncing(self.hub().resync(&self.store.view, mode))
    }

    /// Resyncs periodically from now on. An informer may be shared, so each mode uses the shortest
    /// period that anyone has asked for. Zero changes nothing.
    pub fn resync_every(&self, period: Duration, mode: Resync) {
        match (as_period(period), mode) {
            (Some(period), Resync::FromCache) => self.hub().replay_every(period),
            (Some(period), Resync::FromServer) => self.hub().sources.resync_every(period),
            (None, _) => {}
        }
    }

    /// Stops for good, for everyone who shares it: streams end, waits fail and connections close.
    ///
    /// No further event is handed to any handler; one that has its event already runs to its end.
    /// This may be done twice, and from inside a handler.
    pub fn stop(&self) {
        self.hub().stop();
    }

    /// Empties the store and stops. Unlike after [`stop`](Self::stop), subscribers still get
    /// their backlog, and then a deletion with cause *unwatched* for each object.
    pub fn stop_and_clear(&self) {
        self.hub().stop_and_clear();
    }

    /// Whether it has been stopped.
    pub fn is_stopped(&self) -> bool {
        self.hub().is_stopped()
    }

    /// Waits until it has been stopped, has dropped its requests, and has made its last save if it
    /// has a [storage](crate::Storage). It is cancel safe.
    pub async fn stopped(&self) {
        self.hub().stopped().await;
    }
}

impl<T> fmt::Debug for Informer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Informer").field(&self.store.hub().name).finish()
    }
}

/// Ends once the events of a resync are queued. Made by [`Informer::resync`].
///
/// The resync goes ahead whether this is awaited or dropped. It does not keep the informer running.
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Resyncing(BoxFuture<'static, Result<(), Error>>);

impl Resyncing {
    /// Wraps `outcome`, which waits for resyncs that have already been started.
    #[doc(hidden)]
    pub fn new(outcome: impl Future<Output = Result<(), Error>> + Send + 'static) -> Self {
        Self(Box::pin(outcome))
    }
}

impl Future for Resyncing {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}
