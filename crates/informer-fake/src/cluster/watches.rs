//! The response to a watch, and how a test delays or breaks it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use informer_api::Collection;
use informer_core::Error;
use tokio::time::{Instant, Sleep, sleep_until};

use super::handle::{FakeCluster, or_panic};
use crate::server::filter::Filter;
use crate::server::state::State;
use crate::server::status::reset;
use crate::server::watches::{Condition, Open};
use crate::server::wire::Body;

const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);
/// An extra bookmark is sent this long before a watch's timeout.
const LAST_BOOKMARK: Duration = Duration::from_secs(2);
const SHORT_WATCH: Duration = Duration::from_secs(3);
/// For a watch that asks for no timeout.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);

impl FakeCluster {
    /// Registers a watch and returns its body. Dropping the body takes the cluster's lock, so
    /// release the guard on `state` first.
    pub(super) fn open_watch(
        &self,
        state: &mut State,
        filter: Filter,
        from: u64,
        timeout: Duration,
    ) -> Body {
        let (queue, condition) = (VecDeque::new(), Condition::Live);
        let mut watch = Open { filter, from, sent: from, queue, condition, waker: None };
        state.history.since(from).for_each(|change| watch.announce(change));
        state.watches.opened += 1;
        let id = state.watches.opened;
        state.watches.open.insert(id, watch);
        let timeout = if timeout.is_zero() { DEFAULT_TIMEOUT } else { timeout };
        let ends = Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()));
        let timer = Box::pin(sleep_until(first_tick(ends)));
        WatchBody { cluster: self.clone(), id, ends, timer }.boxed()
    }

    /// Withholds all events from all watches until [`release_events`](Self::release_events), so
    /// that caches go stale. Lists still show the current objects.
    pub fn hold_events(&self) {
        self.0.lock().watches.holds_all = true;
    }

    /// Like [`hold_events`](Self::hold_events), for one resource.
    ///
    /// # Panics
    ///
    /// If there is no such resource.
    #[track_caller]
    pub fn hold_events_of(&self, resource: &str) {
        let mut state = self.0.lock();
        let of = or_panic(state.registry.named(resource));
        state.watches.held.insert(of.name.clone());
    }

    /// Sends the held events in order, and stops holding new ones.
    pub fn release_events(&self) {
        let watches = &mut self.0.lock().watches;
        (watches.holds_all, watches.held) = Default::default();
        watches.each(|_| {});
    }

    /// Breaks the connection of every open watch. Events that are still queued on it are not sent.
    pub fn drop_watches(&self) {
        self.0.lock().watches.drop_all();
    }

    /// Ends every open watch cleanly and at once, as a server does to a slow reader.
    pub fn close_watches(&self) {
        self.0.lock().watches.each(|watch| watch.condition = Condition::Closed);
    }

    /// Makes every open watch go silent permanently, as on a dead network. New watches work.
    pub fn hang_watches(&self) {
        self.0.lock().watches.each(|watch| watch.condition = Condition::Hung);
    }

    /// Sends each open watch a bookmark now. Watches also get one each minute, and one shortly
    /// before they time out.
    pub fn send_bookmarks(&self) {
        let mut state = self.0.lock();
        let version = state.history.version;
        state.watches.each(|watch| watch.bookmark(version));
    }

    /// The collection of each open watch, oldest first.
    pub fn open_watches(&self) -> Vec<Collection> {
        self.0.lock().watches.open.values().map(|watch| watch.filter.collection.clone()).collect()
    }
}

/// A client opens a short watch only to get its bookmark. The fake sends that at once, where a real
/// server takes a second or two, so that a test need not wait for a new leader.
fn first_tick(ends: Instant) -> Instant {
    let now = Instant::now();
    if ends <= now + SHORT_WATCH { now } else { next_tick(ends) }
}

fn next_tick(ends: Instant) -> Instant {
    let now = Instant::now();
    if now + LAST_BOOKMARK < ends {
        (now + BOOKMARK_PERIOD).min(ends - LAST_BOOKMARK)
    } else {
        ends
    }
}

/// The client's end of a watch.
struct WatchBody {
    cluster: FakeCluster,
    id: u64,
    ends: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Stream for WatchBody {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        let State { watches, history, .. } = &mut *this.cluster.0.lock();
        let is_held = watches.open.get(&this.id).is_some_and(|watch| watches.holds(watch));
        let Some(watch) = watches.open.get_mut(&this.id) else { return Poll::Ready(None) };
        watch.waker = Some(cx.waker().clone());
        let last = loop {
            match watch.condition {
                Condition::Hung => return Poll::Pending,
                Condition::Closed => break None,
                Condition::Dropped => break Some(Err(reset())),
                _ if is_held => {}
                condition => match watch.queue.pop_front() {
                    Some((version, line)) => {
                        watch.sent = version;
                        return Poll::Ready(Some(Ok(line)));
                    }
                    None if condition == Condition::Finishing => break None,
                    None => {}
                },
            }
            std::task::ready!(this.timer.as_mut().poll(cx));
            if Instant::now() >= this.ends {
                break None;
            }
            this.timer.as_mut().reset(next_tick(this.ends));
            if !is_held {
                watch.bookmark(history.version);
            }
        };
        watches.open.remove(&this.id);
        Poll::Ready(last)
    }
}

impl Drop for WatchBody {
    fn drop(&mut self) {
        // Drop the watch only after the lock is released. Its waker may own a task that owns
        // another watch, and dropping that one takes the lock too.
        let watch = self.cluster.0.lock().watches.open.remove(&self.id);
        drop(watch);
    }
}
