//! The events of every type as one stream.

use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::stream::{FuturesUnordered, StreamFuture};
use futures_util::{FutureExt, Stream, StreamExt};
use informer_core::Event;
use tokio::task::unconstrained;

use super::ResourceEvent;
use super::inbox::{BACKLOG_LIMIT, Inbox, Options, TypeEvents};
use super::snapshot::TypeKey;
use super::view::View;

/// The events of every type: the current objects, [`ResourceEvent::Synced`], then each change.
///
/// The events of one type keep their order, even if the type is removed and added again. Types take
/// turns, so a busy one cannot starve the others. The stream buffers events from the moment that it
/// is made, and ends when the factory stops. It keeps the factory running; dropping it
/// unsubscribes.
#[must_use = "dropping the stream unsubscribes"]
pub struct ResourceEvents<T> {
    pub(super) view: View<T>,
    pub(super) inbox: Arc<Inbox<T>>,
    /// The subscriptions that are being read.
    reading: FuturesUnordered<StreamFuture<TypeEvents<T>>>,
    /// The types in `reading`. If a type goes and comes back, its new subscription stays in the
    /// inbox until the old one has ended.
    types: HashSet<TypeKey>,
    /// How many subscriptions in `reading` must still sync before `ResourceEvent::Synced` is sent.
    unsynced: usize,
    sent_synced: bool,
}

impl<T: Send + Sync + 'static> ResourceEvents<T> {
    pub(super) fn new(view: View<T>, options: Options<T>) -> Self {
        let inbox = Arc::new(Inbox::new(options, view.clusters.view.clone()));
        view.set.listen(inbox.clone());
        let (reading, types, unsynced, sent_synced) = Default::default();
        Self { view, inbox, reading, types, unsynced, sent_synced }
    }
}

impl<T> ResourceEvents<T> {
    /// The next event, or `None` once the factory has stopped. It is cancel safe.
    pub async fn recv(&mut self) -> Option<ResourceEvent<T>> {
        self.next().await
    }

    /// Takes the events that are ready now, without waiting for more.
    pub fn drain(&mut self) -> Vec<ResourceEvent<T>> {
        std::iter::from_fn(|| unconstrained(self.next()).now_or_never().flatten()).collect()
    }

    /// Starts to read the subscriptions that wait in the inbox. Returns `Ready` if the stream has
    /// ended, or if there is an event that belongs to no type.
    fn poll_inbox(&mut self) -> Poll<Option<ResourceEvent<T>>> {
        let mut inbox = self.inbox.contents.lock();
        if inbox.closed {
            return Poll::Ready(None);
        }
        for _ in 0..inbox.unread.len() {
            let Some(one) = inbox.unread.pop_front() else { break };
            if self.types.len() < inbox.running + BACKLOG_LIMIT
                && self.types.insert(one.key.clone())
            {
                self.unsynced += usize::from(one.delays_sync);
                self.reading.push(one.into_future());
            } else {
                inbox.unread.push_back(one);
            }
        }
        let synced =
            inbox.ready && self.unsynced == 0 && !inbox.unread.iter().any(|one| one.delays_sync);
        let event = if std::mem::take(&mut inbox.has_dropped) {
            ResourceEvent::Merging
        } else if let Some(error) = inbox.errors.pop_front() {
            ResourceEvent::Error(error)
        } else if synced && !std::mem::replace(&mut self.sent_synced, true) {
            ResourceEvent::Synced
        } else {
            return Poll::Pending;
        };
        Poll::Ready(Some(event))
    }
}

impl<T> Stream for ResourceEvents<T> {
    type Item = ResourceEvent<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.inbox.waker.register(cx.waker());
        loop {
            if let Poll::Ready(event) = self.poll_inbox() {
                return Poll::Ready(event);
            }
            let Some((event, mut one)) = ready!(self.reading.poll_next_unpin(cx)) else {
                return Poll::Pending;
            };
            if matches!(event, None | Some(Event::Synced)) && std::mem::take(&mut one.delays_sync) {
                self.unsynced -= 1;
            }
            let Some(event) = event else {
                self.types.remove(&one.key);
                continue;
            };
            let resource = one.resources.of(event.key(), self.inbox.view.as_deref());
            self.reading.push(one.into_future());
            return Poll::Ready(Some(ResourceEvent::Of { resource, event }));
        }
    }
}

impl<T> fmt::Debug for ResourceEvents<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResourceEvents").field(&self.inbox.options.name).finish()
    }
}
