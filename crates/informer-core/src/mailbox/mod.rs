//! The queue between the informer and one subscriber.

mod backlog;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use derive_where::derive_where;
use parking_lot::Mutex;
use tokio::task;

use self::backlog::Backlog;
use crate::id::next_id;
use crate::telemetry::GaugeShare;
use crate::{Error, Event, Scope, SubscriberStatus};

/// What a subscriber has asked for.
pub(crate) struct Options {
    pub(crate) name: Arc<str>,
    pub(crate) view: Scope,
    pub(crate) backlog_limit: usize,
    /// True if the subscriber's own resync period replaces the informer's.
    pub(crate) has_own_period: bool,
    pub(crate) is_handler: bool,
    /// True if it first gets an addition and a deletion for each saved object that was deleted.
    pub(crate) wants_deleted_while_down: bool,
}

/// The events that wait for one subscriber. The informer puts events in and the subscriber takes
/// them out. None of the subscriber's code runs under the lock, so it cannot hold up the informer.
pub(crate) struct Mailbox<T> {
    pub(crate) id: u64,
    pub(crate) options: Options,
    backlog_gauge: GaugeShare,
    inner: Mutex<Inner<T>>,
}

struct Inner<T> {
    backlog: Backlog<T>,
    reader: Reader,
    /// No more events are accepted.
    closed: bool,
    /// The mailbox is closed, and its queued events have been dropped.
    discarded: bool,
    has_queued_synced: bool,
}

/// What is known about the code that takes the events.
#[derive(Default)]
struct Reader {
    waker: Option<Waker>,
    /// True if the reader has taken an event and has not asked for the next one yet.
    busy: bool,
    /// The task that last asked for an event. `Some(None)` means that it asked outside any task.
    task: Option<Option<task::Id>>,
    panics: u64,
    last_panic: Option<Error>,
}

/// The part of a delivery that can run users' code, which is done when this is dropped. The caller
/// makes one before it takes its locks, so that it outlives them.
#[derive_where(Default)]
pub(crate) struct AfterUnlock<T> {
    wakers: Vec<Waker>,
    /// Events that were merged away or discarded. They may hold the last reference to a value.
    events: Vec<Event<T>>,
    /// The names of the subscribers whose events have begun to merge.
    fallen_behind: Vec<Arc<str>>,
}

impl<T> Drop for AfterUnlock<T> {
    fn drop(&mut self) {
        for subscriber in self.fallen_behind.iter().map(|name| &**name) {
            tracing::warn!(subscriber, "a subscriber has fallen behind; its events merge per key");
        }
        self.wakers.drain(..).for_each(Waker::wake);
    }
}

impl<T> Mailbox<T> {
    pub(crate) fn new(options: Options, backlog_gauge: GaugeShare) -> Self {
        let backlog = Backlog::new(options.backlog_limit);
        let (reader, closed, discarded, has_queued_synced) = Default::default();
        let inner = Mutex::new(Inner { backlog, reader, closed, discarded, has_queued_synced });
        Self { id: next_id(), options, backlog_gauge, inner }
    }

    /// Queues events, leaving out any `Synced` after the first. `store_size` is the most objects
    /// that the store has held.
    pub(crate) fn deliver(
        &self,
        events: impl IntoIterator<Item = Event<T>>,
        store_size: usize,
        after: &mut AfterUnlock<T>,
    ) {
        let mut inner = self.inner.lock();
        if inner.closed {
            return;
        }
        let was_merging = inner.backlog.is_merging();
        for event in events {
            let is_synced = matches!(event, Event::Synced);
            if !(is_synced && std::mem::replace(&mut inner.has_queued_synced, true)) {
                after.events.extend(inner.backlog.push(event, store_size));
            }
        }
        if inner.backlog.is_merging() && !was_merging {
            after.fallen_behind.push(self.options.name.clone());
        }
        self.backlog_gauge.set(inner.backlog.len());
        if inner.backlog.len() > 0 {
            after.wakers.extend(inner.reader.waker.take());
        }
    }

    /// Takes the next event. If there is none and the reader was busy until now, calls `on_idle`.
    pub(crate) fn poll_next(
        &self,
        cx: &Context<'_>,
        on_idle: impl FnOnce(),
    ) -> Poll<Option<Event<T>>> {
        let mut inner = self.inner.lock();
        inner.reader.task = Some(task::try_id());
        let event = inner.backlog.pop();
        self.backlog_gauge.set(inner.backlog.len());
        let was_busy = std::mem::replace(&mut inner.reader.busy, event.is_some());
        if event.is_some() || inner.closed {
            return Poll::Ready(event);
        }
        inner.reader.waker = Some(cx.waker().clone());
        drop(inner);
        was_busy.then(on_idle);
        Poll::Pending
    }

    /// Takes every queued event.
    pub(crate) fn take_all(&self) -> Vec<Event<T>> {
        let mut inner = self.inner.lock();
        inner.reader.task = Some(task::try_id());
        self.backlog_gauge.set(0);
        inner.backlog.clear()
    }

    /// Accepts no more events. Queued events are still delivered.
    pub(crate) fn close(&self, after: &mut AfterUnlock<T>) {
        let mut inner = self.inner.lock();
        inner.closed = true;
        after.wakers.extend(inner.reader.waker.take());
    }

    /// Accepts no more events, and drops the queued ones.
    pub(crate) fn discard(&self, after: &mut AfterUnlock<T>) {
        let mut inner = self.inner.lock();
        (inner.closed, inner.discarded) = (true, true);
        after.events.extend(inner.backlog.clear());
        self.backlog_gauge.set(0);
        after.wakers.extend(inner.reader.waker.take());
    }

    pub(crate) fn is_discarded(&self) -> bool {
        self.inner.lock().discarded
    }

    pub(crate) fn record_panic(&self, error: Error) {
        let reader = &mut self.inner.lock().reader;
        (reader.panics, reader.last_panic) = (reader.panics + 1, Some(error));
    }

    pub(crate) fn status(&self) -> SubscriberStatus {
        let Inner { backlog, reader, .. } = &*self.inner.lock();
        let is_read_elsewhere = reader.task.is_some_and(|id| id != task::try_id());
        SubscriberStatus {
            name: self.options.name.clone(),
            backlog: backlog.len(),
            merging: backlog.is_merging(),
            busy: reader.busy,
            background: self.options.is_handler || is_read_elsewhere,
            panics: reader.panics,
            last_panic: reader.last_panic.clone(),
        }
    }
}
