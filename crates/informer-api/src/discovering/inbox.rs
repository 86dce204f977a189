//! The queue of new subscriptions and errors for one subscriber to a discovering factory.
//!
//! The subscriber has an ordinary subscription to each informer. That gives it the informer's
//! replay, isolation and bounded backlog. The inbox adds a bound on the number of subscriptions.

use std::collections::{HashSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use derive_where::derive_where;
use futures_util::task::AtomicWaker;
use futures_util::{Stream, StreamExt};
use informer_core::{Error, Event, Events, Object, Subscription};
use parking_lot::Mutex;

use super::snapshot::{Listener, Resources, Snapshot, TypeInformer, TypeKey};
use crate::ApiResource;

/// How many removed types may still have events waiting for one subscriber. The limit applies
/// separately to the types that the subscriber has begun to read and to those that it has not. It
/// also limits the number of waiting errors.
pub(super) const BACKLOG_LIMIT: usize = 64;

type Filter<T> = Arc<dyn Fn(&ApiResource, &Object<T>) -> bool + Send + Sync>;

/// A subscriber's options, which apply to its subscription to each type.
pub(super) struct Options<T> {
    pub(super) name: String,
    pub(super) filters: Vec<Filter<T>>,
    pub(super) backlog_limit: Option<usize>,
}

/// The subscription to one type's informer.
pub(super) struct TypeEvents<T> {
    pub(super) key: TypeKey,
    serial: u64,
    pub(super) resources: Resources,
    events: Events<T>,
    /// True while the subscriber's overall `Synced` event must wait for this type's `Synced`. A
    /// type that appears after the resource sources are ready does not delay it.
    pub(super) delays_sync: bool,
}

impl<T> Stream for TypeEvents<T> {
    type Item = Event<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event<T>>> {
        self.events.poll_next_unpin(cx)
    }
}

pub(super) struct Inbox<T> {
    pub(super) options: Options<T>,
    pub(super) view: Option<Arc<str>>,
    pub(super) waker: AtomicWaker,
    pub(super) contents: Mutex<Contents<T>>,
}

#[derive_where(Default)]
pub(super) struct Contents<T> {
    /// The subscriptions that the subscriber has not begun to read, oldest first.
    pub(super) unread: VecDeque<TypeEvents<T>>,
    pub(super) errors: VecDeque<Error>,
    /// The text of each current error, so that an error is reported once however long it lasts.
    reported: HashSet<String>,
    /// The serial of the newest informer that has been subscribed to.
    last_serial: u64,
    /// The number of informers that are running.
    pub(super) running: usize,
    /// True if subscriptions were dropped unread, and the subscriber has not been told yet.
    pub(super) has_dropped: bool,
    /// True once every resource source is ready.
    pub(super) ready: bool,
    pub(super) closed: bool,
}

impl<T: Send + Sync + 'static> Inbox<T> {
    pub(super) fn new(options: Options<T>, view: Option<Arc<str>>) -> Self {
        Self { options, view, waker: AtomicWaker::new(), contents: Mutex::default() }
    }

    pub(super) fn close(&self) {
        self.contents.lock().closed = true;
        self.waker.wake();
    }

    fn subscribe(&self, of: &TypeInformer<T>) -> Events<T> {
        let mut subscription =
            of.informer_in(self.view.as_deref()).subscribe().name(&self.options.name);
        for filter in self.options.filters.iter().cloned() {
            let resources = of.resources.clone();
            subscription = subscription
                .filter(move |object| filter(&resources.of(Some(object.key()), None), object));
        }
        let limit = self.options.backlog_limit;
        limit.into_iter().fold(subscription, Subscription::backlog_limit).events()
    }
}

impl<T: Send + Sync + 'static> Listener<T> for Inbox<T> {
    fn snapshot_changed(&self, snapshot: &Snapshot<T>) {
        let (view, contents) = (self.view.as_deref(), &mut *self.contents.lock());
        (contents.closed, contents.running) =
            (contents.closed || snapshot.stopped, snapshot.types.len());
        let (known, delays_sync) = (contents.last_serial, !contents.ready);
        for (key, new) in snapshot.types.iter().filter(|(_, each)| each.serial > known) {
            let (key, serial, resources) = (key.clone(), new.serial, new.resources.clone());
            let events = self.subscribe(new);
            contents.unread.push_back(TypeEvents { key, serial, resources, events, delays_sync });
            contents.last_serial = contents.last_serial.max(serial);
        }
        // If a type came and went before the subscriber read any of it, its events cancel out and
        // can be dropped.
        let mut removed = 0;
        contents.unread.retain(|each| {
            let runs = snapshot.types.get(&each.key).is_some_and(|now| now.serial == each.serial);
            removed += usize::from(!runs);
            runs || removed <= BACKLOG_LIMIT
        });
        contents.has_dropped |= removed > BACKLOG_LIMIT;

        let errors = || snapshot.reports_in(view).flat_map(|report| &report.errors);
        let before =
            std::mem::replace(&mut contents.reported, errors().map(Error::to_string).collect());
        contents.errors.drain(..contents.errors.len().saturating_sub(BACKLOG_LIMIT));
        contents
            .errors
            .extend(errors().filter(|error| !before.contains(&error.to_string())).cloned());
        contents.ready = snapshot.reports_in(view).all(|report| report.ready);
        self.waker.wake();
    }
}
