//! Where the informer leaves events for one subscriber.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task;

use super::backlog::Backlog;
use crate::store::State;
use crate::telemetry::{Level, Meters};
use crate::{Error, Event, Scope, SubscriberStatus};

/// How a subscriber wants its events.
pub(crate) struct Terms {
    pub(crate) name: Arc<str>,
    pub(crate) view: Scope,
    pub(crate) backlog_limit: usize,
    /// It has a resync period of its own, in place of the informer's.
    pub(crate) own_period: bool,
    pub(crate) is_handler: bool,
}

/// No code of the subscriber's runs under the lock, so it cannot hold up the informer.
pub(crate) struct Mailbox<T> {
    pub(crate) terms: Terms,
    changed: Arc<Notify>,
    backlog_level: Level,
    inner: Mutex<Inner<T>>,
}

struct Inner<T> {
    backlog: Backlog<T>,
    waker: Option<Waker>,
    closed: bool,
    discarded: bool,
    told_synced: bool,
    /// It has taken an event and not come back yet.
    busy: bool,
    /// The task that last asked for an event, which is `Some(None)` outside any task.
    reader: Option<Option<task::Id>>,
    panics: u64,
    last_panic: Option<Error>,
}

impl<T> Mailbox<T> {
    pub(crate) fn new(terms: Terms, changed: Arc<Notify>, meters: &Meters) -> Self {
        let inner = Inner {
            backlog: Backlog::new(terms.backlog_limit),
            waker: None,
            closed: false,
            discarded: false,
            told_synced: false,
            busy: false,
            reader: None,
            panics: 0,
            last_panic: None,
        };
        Self { terms, changed, backlog_level: meters.backlog_level(), inner: Mutex::new(inner) }
    }

    /// Queues the events that led to `state`, and `Synced` if that is the first complete one.
    pub(crate) fn deliver(&self, events: impl IntoIterator<Item = Event<T>>, state: &State<T>) {
        let mut inner = self.inner.lock();
        if inner.closed {
            return;
        }
        let was_merging = inner.backlog.is_merging();
        for event in events {
            inner.backlog.push(event, state.peak);
        }
        if !inner.told_synced && state.is_synced(&self.terms.view) {
            inner.told_synced = true;
            inner.backlog.push(Event::Synced, state.peak);
        }
        if inner.backlog.is_merging() && !was_merging {
            let subscriber = &*self.terms.name;
            tracing::warn!(subscriber, "a subscriber has fallen behind; its events merge per key");
        }
        self.backlog_level.set(inner.backlog.len());
        let waker = if inner.backlog.len() > 0 { inner.waker.take() } else { None };
        drop(inner);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub(super) fn poll_next(&self, cx: &Context<'_>) -> Poll<Option<Event<T>>> {
        let mut inner = self.inner.lock();
        inner.reader = Some(task::try_id());
        let event = inner.backlog.pop();
        self.backlog_level.set(inner.backlog.len());
        let was_busy = std::mem::replace(&mut inner.busy, event.is_some());
        if event.is_some() || inner.closed {
            return Poll::Ready(event);
        }
        inner.waker = Some(cx.waker().clone());
        drop(inner);
        if was_busy {
            self.changed.notify_waiters();
        }
        Poll::Pending
    }

    /// Takes no more events. Those that wait are still delivered.
    pub(crate) fn close(&self) {
        let mut inner = self.inner.lock();
        inner.closed = true;
        let waker = inner.waker.take();
        drop(inner);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Takes no more events, and drops those that wait.
    pub(crate) fn discard(&self) {
        let mut inner = self.inner.lock();
        (inner.closed, inner.discarded) = (true, true);
        inner.backlog.clear();
        self.backlog_level.set(0);
        drop(inner);
        self.close();
    }

    pub(super) fn is_discarded(&self) -> bool {
        self.inner.lock().discarded
    }

    pub(super) fn note_panic(&self, error: Error) {
        let mut inner = self.inner.lock();
        inner.panics += 1;
        inner.last_panic = Some(error);
    }

    pub(crate) fn status(&self) -> SubscriberStatus {
        let inner = self.inner.lock();
        SubscriberStatus {
            name: self.terms.name.clone(),
            backlog: inner.backlog.len(),
            merging: inner.backlog.is_merging(),
            busy: inner.busy,
            background: self.terms.is_handler
                || inner.reader.is_some_and(|id| id != task::try_id()),
            panics: inner.panics,
            last_panic: inner.last_panic.clone(),
        }
    }
}
