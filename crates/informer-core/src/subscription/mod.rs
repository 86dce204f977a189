//! Subscribers: how one is set up, and how events reach it.

mod events;
mod filters;
mod handler;
mod runner;

use std::fmt;
use std::future::ready;
use std::panic::Location;
use std::time::Duration;

pub use self::events::Events;
use self::filters::Filters;
pub use self::handler::Handler;
pub use self::runner::{HandlerStream, Progress, Registration, Runner};
use crate::mailbox::Options;
use crate::settings::as_period;
use crate::{Error, Event, Object, Store};

/// Sets up one subscriber. Made by [`Informer::subscribe`](crate::Informer::subscribe), and
/// finished by [`events`](Self::events) or an `on_` method.
///
/// Each handler runs on a task of its own, one event at a time. Two handlers are not ordered
/// against each other, so use one [`on_event`](Self::on_event) where order matters. A plain
/// closure must be brief; for longer work there are the async and blocking forms. A panic is
/// logged and shown in the status, and the handler gets the next event.
#[must_use = "nothing is subscribed until `events` or an `on_` method is called"]
pub struct Subscription<T> {
    store: Store<T>,
    options: Options,
    filters: Filters<T>,
    period: Option<Duration>,
}

impl<T: Send + Sync + 'static> Subscription<T> {
    #[track_caller]
    pub(crate) fn new(store: Store<T>) -> Self {
        let options = Options {
            name: Location::caller().to_string().into(),
            view: store.view.clone(),
            backlog_limit: store.hub().backlog_limit,
            has_own_period: false,
            is_handler: false,
            wants_deleted_while_down: false,
        };
        Self { store, options, filters: Filters::default(), period: None }
    }

    /// Sets its name in logs and the status. The default is the file and line that subscribed.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = name.into().into();
        self
    }

    /// Delivers only the objects that pass the filter. One that starts to pass is `Added`, and one
    /// that stops is `Deleted`. With several filters an object must pass all. The store is not
    /// affected.
    pub fn filter(mut self, filter: impl FnMut(&Object<T>) -> bool + Send + 'static) -> Self {
        self.filters.predicates.push(Box::new(filter));
        self
    }

    /// Delivers a modification only if `projection` differs from what it was when this subscriber
    /// last heard of the object. With several projections, any one is enough.
    ///
    /// Additions and deletions still arrive. Resyncs do not, unless the subscriber has
    /// [a period of its own](Self::resync_every).
    pub fn changes_of<P: PartialEq>(
        mut self,
        mut projection: impl FnMut(&Object<T>) -> P + Send + 'static,
    ) -> Self {
        self.filters.projections.push(Box::new(move |old, new| projection(old) != projection(new)));
        self
    }

    /// Replays the store to this subscriber alone, periodically, in place of the informer's
    /// periodic resync from the cache. Zero means never.
    pub fn resync_every(mut self, period: Duration) -> Self {
        self.period = as_period(period);
        self.options.has_own_period = true;
        self.filters.wants_resyncs = self.period.is_some();
        self
    }

    /// Sets how many live changes may wait before they merge per key. `usize::MAX` never merges,
    /// and leaves it to you to keep up.
    pub fn backlog_limit(mut self, events: usize) -> Self {
        self.options.backlog_limit = events;
        self
    }

    /// Also delivers the saved objects that turned out to be deleted before this subscriber joined,
    /// each as an addition and a deletion.
    #[doc(hidden)]
    pub fn with_deleted_while_down(mut self) -> Self {
        self.options.wants_deleted_while_down = true;
        self
    }

    /// Subscribes as a stream.
    pub fn events(self) -> Events<T> {
        Events::new(self.store, self.options, self.filters, self.period)
    }

    /// Calls `handler` for every event.
    pub fn on_event(self, mut handler: impl FnMut(Event<T>) + Send + 'static) -> Handler {
        self.on_event_async(move |event| {
            handler(event);
            ready(())
        })
    }

    /// Calls `handler` for every event, and awaits each result before the next call.
    pub fn on_event_async<F: Future<Output = ()> + Send + 'static>(
        mut self,
        handler: impl FnMut(Event<T>) -> F + Send + 'static,
    ) -> Handler {
        self.options.is_handler = true;
        Handler::new(self.events(), |events| Runner::spawn(events, handler))
    }

    /// Calls `handler` for every event on a thread where it may block.
    ///
    /// That is one of tokio's blocking threads: a paused clock stands still during a call, and a
    /// runtime that shuts down waits for it.
    pub fn on_event_blocking(mut self, handler: impl FnMut(Event<T>) + Send + 'static) -> Handler {
        self.options.is_handler = true;
        Handler::new(self.events(), |events| Runner::spawn_blocking(events, handler))
    }

    /// Calls `handler` for each object that is added, the current ones first.
    pub fn on_added(self, mut handler: impl FnMut(&Object<T>) + Send + 'static) -> Handler {
        self.on_event(move |event| {
            if let Event::Added { object, .. } = event {
                handler(&object);
            }
        })
    }

    /// Calls `handler` with the old and the new state at each modification and resync.
    pub fn on_modified(
        self,
        mut handler: impl FnMut(&Object<T>, &Object<T>) + Send + 'static,
    ) -> Handler {
        self.on_event(move |event| {
            if let Event::Modified { old, new, .. } = event {
                handler(&old, &new);
            }
        })
    }

    /// Calls `handler` with the last known state of each object that leaves the store, whatever
    /// the [`Cause`](crate::Cause).
    pub fn on_deleted(self, mut handler: impl FnMut(&Object<T>) + Send + 'static) -> Handler {
        self.on_event(move |event| {
            if let Event::Deleted { last, .. } = event {
                handler(&last);
            }
        })
    }

    /// Calls `handler` with the version of each bookmark.
    pub fn on_bookmark(self, mut handler: impl FnMut(&str) + Send + 'static) -> Handler {
        self.on_event(move |event| {
            if let Event::Bookmark { resource_version } = event {
                handler(&resource_version);
            }
        })
    }

    /// Calls `handler` for each failed request and each object that cannot be read.
    pub fn on_error(self, mut handler: impl FnMut(&Error) + Send + 'static) -> Handler {
        self.on_event(move |event| {
            if let Event::Error(error) = event {
                handler(&error);
            }
        })
    }
}

impl<T> fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("name", &self.options.name).finish_non_exhaustive()
    }
}
