//! Setting up a subscriber to every type.

use std::fmt;
use std::future::ready;
use std::panic::Location;
use std::sync::Arc;

use informer_core::internal::Runner;
use informer_core::{Events, Informer, Object, Subscription};

use super::picture::Labels;
use super::{DiscoveringFactory, ResourceEvent, ResourceEvents, ResourceHandler};
use crate::ApiResource;

type Filter<T> = Arc<dyn Fn(&ApiResource, &Object<T>) -> bool + Send + Sync>;

/// How a subscriber wants the events of each type.
pub(super) struct Terms<T> {
    pub(super) name: String,
    filters: Vec<Filter<T>>,
    backlog_limit: Option<usize>,
}

impl<T: Send + Sync + 'static> Terms<T> {
    pub(super) fn subscribe(&self, informer: &Informer<T>, labels: &Labels) -> Events<T> {
        let mut subscription = informer.subscribe().name(&self.name);
        for filter in self.filters.iter().cloned() {
            let labels = labels.clone();
            subscription = subscription
                .filter(move |object| filter(&labels.of(Some(object.key()), None), object));
        }
        self.backlog_limit.into_iter().fold(subscription, Subscription::backlog_limit).events()
    }
}

/// Sets up one subscriber to every type. Made by [`DiscoveringFactory::subscribe`], and finished
/// by [`events`](Self::events) or an `on_` method.
///
/// As with a [`Subscription`], each handler runs on a task of its own, one event at a time, and
/// gets the next event after a panic.
#[must_use = "nothing is subscribed until `events` or an `on_` method is called"]
pub struct ResourceSubscription<T> {
    factory: DiscoveringFactory<T>,
    terms: Terms<T>,
}

impl<T: Send + Sync + 'static> ResourceSubscription<T> {
    #[track_caller]
    pub(super) fn new(factory: DiscoveringFactory<T>) -> Self {
        let name = Location::caller().to_string();
        Self { factory, terms: Terms { name, filters: Vec::new(), backlog_limit: None } }
    }

    /// Sets what logs and each informer's status call it. The default is the place in the code.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.terms.name = name.into();
        self
    }

    /// Shows only the objects that pass: entering is `Added` and leaving is `Deleted`. With
    /// several filters an object must pass all. The stores are not affected.
    pub fn filter(
        mut self,
        filter: impl Fn(&ApiResource, &Object<T>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.terms.filters.push(Arc::new(filter));
        self
    }

    /// Sets how many live changes of one type may wait before they merge per key.
    pub fn backlog_limit(mut self, events: usize) -> Self {
        self.terms.backlog_limit = Some(events);
        self
    }

    /// Subscribes as a stream.
    pub fn events(self) -> ResourceEvents<T> {
        ResourceEvents::new(self.factory, self.terms)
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
            .field("name", &self.terms.name)
            .finish_non_exhaustive()
    }
}
