//! Setting up a subscriber to every type.

use std::fmt;
use std::future::ready;
use std::panic::Location;
use std::sync::Arc;

use informer_core::Object;
use informer_core::internal::Runner;

use super::inbox::Options;
use super::view::View;
use super::{ResourceEvent, ResourceEvents, ResourceHandler};
use crate::ApiResource;

/// Sets up one subscriber to every type. Made by
/// [`DiscoveringFactory::subscribe`](crate::DiscoveringFactory::subscribe), and finished
/// by [`events`](Self::events) or an `on_` method.
///
/// As with a [`Subscription`](informer_core::Subscription), each handler runs on a task of its own
/// and gets one event at a time. If it panics, it still gets the next event.
#[must_use = "nothing is subscribed until `events` or an `on_` method is called"]
pub struct ResourceSubscription<T> {
    view: View<T>,
    options: Options<T>,
}

impl<T: Send + Sync + 'static> ResourceSubscription<T> {
    #[track_caller]
    pub(super) fn new(view: View<T>) -> Self {
        let name = Location::caller().to_string();
        Self { view, options: Options { name, filters: Vec::new(), backlog_limit: None } }
    }

    /// Sets the subscriber's name in logs and in each informer's status. The default is the
    /// caller's location in the source code.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = name.into();
        self
    }

    /// Delivers only the objects that pass the filter. An object that starts to pass is `Added`,
    /// and one that stops is `Deleted`. With several filters an object must pass all. The stores
    /// are not affected.
    pub fn filter(
        mut self,
        filter: impl Fn(&ApiResource, &Object<T>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.options.filters.push(Arc::new(filter));
        self
    }

    /// Sets how many live changes of one type may be queued before the changes to each key are
    /// merged.
    pub fn backlog_limit(mut self, events: usize) -> Self {
        self.options.backlog_limit = Some(events);
        self
    }

    /// Subscribes as a stream.
    pub fn events(self) -> ResourceEvents<T> {
        ResourceEvents::new(self.view, self.options)
    }

    /// Calls `handler` for every event. It must be brief.
    pub fn on_event(
        self,
        mut handler: impl FnMut(ResourceEvent<T>) + Send + 'static,
    ) -> ResourceHandler {
        self.on_event_async(move |event| {
            handler(event);
            ready(())
        })
    }

    /// Calls `handler` for every event, and awaits each result before the next call.
    pub fn on_event_async<F: Future<Output = ()> + Send + 'static>(
        self,
        handler: impl FnMut(ResourceEvent<T>) -> F + Send + 'static,
    ) -> ResourceHandler {
        ResourceHandler(Runner::spawn(self.events(), handler))
    }

    /// Calls `handler` for every event on one of tokio's blocking threads.
    pub fn on_event_blocking(
        self,
        handler: impl FnMut(ResourceEvent<T>) + Send + 'static,
    ) -> ResourceHandler {
        ResourceHandler(Runner::spawn_blocking(self.events(), handler))
    }
}

impl<T> fmt::Debug for ResourceSubscription<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceSubscription")
            .field("name", &self.options.name)
            .finish_non_exhaustive()
    }
}
