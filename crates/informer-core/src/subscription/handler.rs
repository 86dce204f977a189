//! A subscription that calls a closure from a task of its own.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use tokio::runtime::Handle;

use super::Events;
use super::runner::{HandlerStream, Registration, Runner};
use crate::hub::{AnyHub, Hub, Topic};
use crate::mailbox::Mailbox;
use crate::{Error, Event, Key, SubscriberStatus};

/// A registered closure. Dropping this does nothing: the closure stays, and keeps its informer
/// running, until it is [removed](Self::remove) or the informer is stopped.
#[derive(Clone)]
pub struct Handler {
    runner: Runner,
    status: Arc<dyn Fn() -> SubscriberStatus + Send + Sync>,
}

impl Handler {
    /// Starts a handler with `spawn`, which is one of the constructors of [`Runner`].
    pub(super) fn new<T: Send + Sync + 'static>(
        events: Events<T>,
        spawn: impl FnOnce(Events<T>) -> Runner,
    ) -> Self {
        let mailbox = events.mailbox.clone();
        Self { runner: spawn(events), status: Arc::new(move || mailbox.status()) }
    }

    /// Unregisters the closure. It is not called again, though a call under way runs to its end.
    /// This may be done twice, and from inside any handler.
    pub fn remove(&self) {
        self.runner.remove();
    }

    /// Waits until this handler has dealt with every initial object.
    ///
    /// It fails where [`Informer::synced`](crate::Informer::synced) does, and if the handler is
    /// removed first. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.runner.synced("informer").await
    }

    /// Whether this handler has dealt with every initial object.
    pub fn is_synced(&self) -> bool {
        self.runner.progress().synced
    }

    /// Its backlog and its panics.
    pub fn status(&self) -> SubscriberStatus {
        (self.status)()
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handler").field(&self.status()).finish()
    }
}

impl<T: Send + Sync + 'static> HandlerStream for Events<T> {
    type Resource = Infallible;

    fn register(&self) -> (Handle, Arc<dyn Registration>) {
        let (hub, mailbox) = (self.store.hub(), self.mailbox.clone());
        (hub.runtime.clone(), Arc::new(Registered { hub: Arc::downgrade(hub), mailbox }))
    }

    fn is_synced(event: &Event<T>) -> bool {
        matches!(event, Event::Synced)
    }

    fn subject(event: &Event<T>) -> (Option<Infallible>, Option<Key>) {
        (None, event.key().cloned())
    }

    fn report_panic(&self, error: &Error) {
        self.report_panic(error);
    }
}

struct Registered<T> {
    hub: Weak<Hub<T>>,
    mailbox: Arc<Mailbox<T>>,
}

#[async_trait]
impl<T: Send + Sync + 'static> Registration for Registered<T> {
    fn remove(&self) {
        self.hub.upgrade().inspect(|hub| hub.publisher.unsubscribe(&self.mailbox));
    }

    fn is_removed(&self) -> bool {
        self.mailbox.is_discarded()
    }

    async fn sync_failure(&self) -> Option<Error> {
        let hub = self.hub.upgrade()?;
        let view = &self.mailbox.options.view;
        let failure = || match hub.sync_outcome(view) {
            Some(Err(error)) => Some(Some(error)),
            _ => self.is_removed().then_some(None),
        };
        let progress = Topic::of_view(Topic::Progress, view).into_iter();
        hub.publisher.until(progress.chain([Topic::Removed(self.mailbox.id)]), failure).await
    }
}
