//! The events of every type as one stream.
//!
//! A subscriber has one lane, an ordinary subscription, to each informer. That gives it the
//! informer's replay, isolation and bounded backlog. What is left for this file is the order
//! between two informers of one type, and a bound on the lanes.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::stream::{FuturesUnordered, StreamFuture};
use futures_util::task::AtomicWaker;
use futures_util::{Stream, StreamExt};
use informer_core::{Error, Event, Events};
use parking_lot::Mutex;
use tokio::task::unconstrained;

use super::DiscoveringFactory;
use super::picture::{Attachment, Labels, Picture, TypeId};
use super::subscription::Terms;
use crate::ApiResource;

/// The types that have gone and still have events for one subscriber, both among those that it
/// is reading and among those that it has not begun. It also bounds the errors that wait.
const SPARE: usize = 64;

/// One thing that a subscriber to every type hears.
#[non_exhaustive]
pub enum ResourceEvent<T> {
    /// An event of one type's informer, that informer's own `Synced` included.
    #[non_exhaustive]
    Of {
        /// The resource, at the version that is watched when the event is taken.
        resource: ApiResource,
        /// The event.
        event: Event<T>,
    },
    /// Every source is ready, and every initial object of every type has been delivered. It comes
    /// once.
    Synced,
    /// A source of resources, or one API group, cannot be read. What was known of it stays. It is
    /// reported once for as long as it stays the same.
    Error(Error),
    /// This subscriber is so far behind that it will never hear of some types that came and went.
    Merging,
}

impl<T> Clone for ResourceEvent<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Of { resource, event } => {
                Self::Of { resource: resource.clone(), event: event.clone() }
            }
            Self::Synced => Self::Synced,
            Self::Error(error) => Self::Error(error.clone()),
            Self::Merging => Self::Merging,
        }
    }
}

/// One short line, such as `deployments.apps: Added shop/web (watch)`.
impl<T> fmt::Display for ResourceEvent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of { resource, event } => {
                write!(f, "{}: {event}", resource.to_string().escape_debug())
            }
            Self::Synced => f.write_str("Synced"),
            Self::Error(error) => write!(f, "Error: {error}"),
            Self::Merging => f.write_str("Merging"),
        }
    }
}

impl<T> fmt::Debug for ResourceEvent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Lane<T> {
    id: TypeId,
    serial: u64,
    labels: Labels,
    events: Events<T>,
    /// The subscriber's one `Synced` waits for this lane's. Types that come later do not delay it.
    awaited: bool,
}

impl<T> Stream for Lane<T> {
    type Item = Event<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event<T>>> {
        self.events.poll_next_unpin(cx)
    }
}

/// Where the keeper leaves lanes and errors. No code of the subscriber's runs under its lock.
pub(super) struct Inbox<T> {
    pub(super) terms: Terms<T>,
    view: Option<Arc<str>>,
    waker: AtomicWaker,
    waiting: Mutex<Waiting<T>>,
}

struct Waiting<T> {
    /// The serial of each running informer, all of which have a lane.
    running: BTreeMap<TypeId, u64>,
    /// The lanes that the reader has not begun, oldest first.
    lanes: VecDeque<Lane<T>>,
    errors: VecDeque<Error>,
    /// The text of the errors that last, so that each is reported once.
    lasting: HashSet<String>,
    merged: bool,
    ready: bool,
    closed: bool,
}

impl<T> Inbox<T> {
    pub(super) fn close(&self) {
        self.waiting.lock().closed = true;
        self.waker.wake();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.waiting.lock().closed
    }
}

impl<T: Send + Sync + 'static> Attachment<T> for Inbox<T> {
    fn follow(&self, picture: &Picture<T>) {
        let view = self.view.as_deref();
        let waiting = &mut *self.waiting.lock();
        waiting.closed |= picture.stopped;
        let running = picture.types.iter().map(|(id, watched)| (id.clone(), watched.serial));
        let before = std::mem::replace(&mut waiting.running, running.collect());
        for (id, watched) in &picture.types {
            if before.get(id) != Some(&watched.serial) {
                let events = self.terms.subscribe(&watched.informer_in(view), &watched.labels);
                let (id, serial, labels) = (id.clone(), watched.serial, watched.labels.clone());
                waiting.lanes.push_back(Lane {
                    id,
                    serial,
                    labels,
                    events,
                    awaited: !waiting.ready,
                });
            }
        }
        // A lane that was never begun and has ended is additions and their deletions.
        let mut ended = 0;
        waiting.lanes.retain(|lane| {
            let runs = waiting.running.get(&lane.id) == Some(&lane.serial);
            ended += usize::from(!runs);
            runs || ended <= SPARE
        });
        waiting.merged |= ended > SPARE;

        let errors = || picture.reports_in(view).flat_map(|report| &report.errors);
        let told =
            std::mem::replace(&mut waiting.lasting, errors().map(Error::to_string).collect());
        waiting.errors.drain(..waiting.errors.len().saturating_sub(SPARE));
        waiting.errors.extend(errors().filter(|error| !told.contains(&error.to_string())).cloned());
        waiting.ready = picture.reports_in(view).all(|report| report.ready);
        self.waker.wake();
    }
}

/// The events of every type: the current objects, [`ResourceEvent::Synced`], then each change.
///
/// The events of one type keep their order, also when it goes and comes back. Types take turns.
/// It collects events from the moment that it is made, read or not, and ends when the factory
/// stops. It keeps the factory running; dropping it unsubscribes.
#[must_use = "dropping the stream unsubscribes"]
pub struct ResourceEvents<T> {
    pub(super) factory: DiscoveringFactory<T>,
    pub(super) inbox: Arc<Inbox<T>>,
    lanes: FuturesUnordered<StreamFuture<Lane<T>>>,
    /// The types in `lanes`. A later lane of one waits until the earlier has ended.
    begun: HashSet<TypeId>,
    /// How many of `lanes` are awaited.
    unsynced: usize,
    told_synced: bool,
}

impl<T: Send + Sync + 'static> ResourceEvents<T> {
    pub(super) fn new(factory: DiscoveringFactory<T>, terms: Terms<T>) -> Self {
        let (running, lanes, errors, lasting, merged, ready, closed) = Default::default();
        let waiting =
            Mutex::new(Waiting { running, lanes, errors, lasting, merged, ready, closed });
        let inbox = Inbox { terms, view: factory.view.clone(), waker: AtomicWaker::new(), waiting };
        let inbox = Arc::new(inbox);
        factory.keeper.attach(inbox.clone());
        let (lanes, begun, unsynced, told_synced) = Default::default();
        Self { factory, inbox, lanes, begun, unsynced, told_synced }
    }
}

impl<T> ResourceEvents<T> {
    /// The next event, or `None` once the factory has stopped. It is cancel safe.
    pub async fn recv(&mut self) -> Option<ResourceEvent<T>> {
        self.next().await
    }

    /// The events that wait right now, without waiting for more.
    pub fn drain(&mut self) -> Vec<ResourceEvent<T>> {
        let mut cx = Context::from_waker(Waker::noop());
        let next = || match pin!(unconstrained(self.next())).poll(&mut cx) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        };
        std::iter::from_fn(next).collect()
    }

    /// Begins the lanes that may begin. It is ready with whatever goes before their events.
    fn poll_inbox(&mut self) -> Poll<Option<ResourceEvent<T>>> {
        let mut waiting = self.inbox.waiting.lock();
        if waiting.closed {
            return Poll::Ready(None);
        }
        for _ in 0..waiting.lanes.len() {
            let Some(lane) = waiting.lanes.pop_front() else { break };
            if self.begun.len() < waiting.running.len() + SPARE
                && self.begun.insert(lane.id.clone())
            {
                self.unsynced += usize::from(lane.awaited);
                self.lanes.push(lane.into_future());
            } else {
                waiting.lanes.push_back(lane);
            }
        }
        let synced =
            waiting.ready && self.unsynced == 0 && !waiting.lanes.iter().any(|lane| lane.awaited);
        let event = if std::mem::take(&mut waiting.merged) {
            ResourceEvent::Merging
        } else if let Some(error) = waiting.errors.pop_front() {
            ResourceEvent::Error(error)
        } else if synced && !std::mem::replace(&mut self.told_synced, true) {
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
            let Some((event, mut lane)) = ready!(self.lanes.poll_next_unpin(cx)) else {
                return Poll::Pending;
            };
            if matches!(event, None | Some(Event::Synced)) && std::mem::take(&mut lane.awaited) {
                self.unsynced -= 1;
            }
            let Some(event) = event else {
                self.begun.remove(&lane.id);
                continue;
            };
            let resource = lane.labels.of(event.key(), self.inbox.view.as_deref());
            self.lanes.push(lane.into_future());
            return Poll::Ready(Some(ResourceEvent::Of { resource, event }));
        }
    }
}

impl<T> fmt::Debug for ResourceEvents<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResourceEvents").field(&self.inbox.terms.name).finish()
    }
}
