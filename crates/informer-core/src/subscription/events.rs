//! A subscription as a stream.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep};

use super::filters::Filters;
use crate::hub::Topic;
use crate::mailbox::{Mailbox, Options};
use crate::telemetry::count_error;
use crate::{Error, Event, Snapshot, Store};

/// A stream of events: the current objects, [`Event::Synced`], then each change.
///
/// It collects events from the moment that it is made, read or not, and ends when the informer
/// stops. It keeps the informer running; dropping it unsubscribes.
#[must_use = "dropping the stream unsubscribes"]
pub struct Events<T> {
    pub(super) store: Store<T>,
    pub(super) mailbox: Arc<Mailbox<T>>,
    // Never locked. It makes the stream `Sync` although the closures need not be.
    filters: Mutex<Filters<T>>,
    resync: Option<(Duration, Pin<Box<Sleep>>)>,
}

impl<T> Events<T> {
    pub(super) fn new(
        store: Store<T>,
        options: Options,
        filters: Filters<T>,
        period: Option<Duration>,
    ) -> Self {
        let resync = period.map(|period| {
            let _runtime = store.hub().runtime.enter();
            (period, Box::pin(sleep(period)))
        });
        let mailbox = store.hub().publisher.subscribe(options);
        Self { store, mailbox, filters: Mutex::new(filters), resync }
    }

    /// The next event, or `None` once the informer has stopped. It is cancel safe.
    pub async fn recv(&mut self) -> Option<Event<T>> {
        self.next().await
    }

    /// Takes the events that are queued, without waiting for more.
    pub fn drain(&mut self) -> Vec<Event<T>> {
        let mut events = Vec::new();
        let mut cx = Context::from_waker(std::task::Waker::noop());
        self.poll_resync(&mut cx);
        while let Poll::Ready(Some(event)) = self.poll_mailbox(&cx) {
            events.extend(self.filtered(event));
        }
        events
    }

    /// Takes the queued events, unfiltered, and the state that they lead to.
    pub(crate) fn take_with_snapshot(&self) -> (Vec<Event<T>>, Snapshot<T>) {
        // A state is swapped in and its events are queued under this lock.
        let _locked = self.store.hub().publisher.subscribers.lock();
        (self.mailbox.take_all(), self.store.snapshot())
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.mailbox.status().backlog > 0
    }

    /// Whether a stop has dropped whatever was queued.
    pub(crate) fn has_lost_events(&self) -> bool {
        self.mailbox.is_discarded()
    }

    pub(super) fn report_panic(&self, error: &Error) {
        let hub = self.store.hub();
        tracing::warn!(informer = &*hub.name, subscriber = &*self.mailbox.options.name, "{error}");
        count_error(&hub.name, error.kind());
        self.mailbox.record_panic(error.clone());
    }

    fn poll_mailbox(&self, cx: &Context<'_>) -> Poll<Option<Event<T>>> {
        let status = || Topic::overlapping(Topic::Status, &self.store.view);
        self.mailbox.poll_next(cx, || self.store.hub().publisher.waits.wake(status()))
    }

    fn filtered(&mut self, event: Event<T>) -> Option<Event<T>> {
        self.filters.get_mut().apply(event).unwrap_or_else(|error| {
            self.report_panic(&error);
            Some(Event::Error(error))
        })
    }

    fn poll_resync(&mut self, cx: &mut Context<'_>) {
        // The timer of a runtime that has shut down panics, and the informer stops with it.
        if let Some((period, timer)) = &mut self.resync
            && !self.store.hub().publisher.is_stopped()
            && timer.as_mut().poll(cx).is_ready()
        {
            timer.as_mut().reset(Instant::now() + *period);
            let _registers_the_waker = timer.as_mut().poll(cx);
            self.store.hub().publisher.replay(&self.store.view, |_| vec![self.mailbox.clone()]);
        }
    }
}

impl<T> Stream for Events<T> {
    type Item = Event<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event<T>>> {
        self.poll_resync(cx);
        loop {
            // A long backlog must not keep the other tasks of this thread from running.
            let budget = ready!(coop::poll_proceed(cx));
            let Some(event) = ready!(self.poll_mailbox(cx)) else { return Poll::Ready(None) };
            budget.made_progress();
            if let Some(event) = self.filtered(event) {
                return Poll::Ready(Some(event));
            }
        }
    }
}

impl<T> Drop for Events<T> {
    fn drop(&mut self) {
        self.store.hub().publisher.unsubscribe(&self.mailbox);
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Events").field(&self.mailbox.status()).finish()
    }
}
