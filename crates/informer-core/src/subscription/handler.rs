//! A subscription that calls a closure from a task of its own.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::watch;

use super::Events;
use super::mailbox::Mailbox;
use crate::hub::Hub;
use crate::{Error, ErrorKind, Event, SubscriberStatus};

/// A registered closure. Dropping this does nothing: the closure stays, and keeps its informer
/// running, until it is [removed](Self::remove) or the informer is stopped.
#[derive(Clone)]
pub struct Handler {
    registration: Arc<dyn Registration>,
    synced: watch::Receiver<bool>,
}

/// What a [`Handler`] needs of its informer, with the value type erased.
#[async_trait]
trait Registration: Send + Sync {
    fn remove(&self);
    fn status(&self) -> SubscriberStatus;
    /// Ends with the error that rules out a sync of this handler.
    async fn hopeless(&self) -> Error;
}

struct Registered<T> {
    hub: Weak<Hub<T>>,
    mailbox: Arc<Mailbox<T>>,
}

#[async_trait]
impl<T: Send + Sync + 'static> Registration for Registered<T> {
    fn remove(&self) {
        if let Some(hub) = self.hub.upgrade() {
            hub.unsubscribe(&self.mailbox);
        }
    }

    fn status(&self) -> SubscriberStatus {
        self.mailbox.status()
    }

    async fn hopeless(&self) -> Error {
        let Some(hub) = self.hub.upgrade() else { return gone() };
        let verdict = || match hub.sync_verdict(&self.mailbox.terms.view) {
            Some(Err(error)) => Some(error),
            _ => self.mailbox.is_discarded().then(gone),
        };
        hub.until_milestone(verdict).await
    }
}

fn gone() -> Error {
    let message = "the handler was removed, or its informer stopped, before it was synced";
    Error::new(ErrorKind::Stopped, message)
}

impl Handler {
    /// Calls `handle` for each event, one at a time, and survives its panics.
    pub(super) fn spawn<T, F>(
        mut events: Events<T>,
        mut handle: impl FnMut(Event<T>) -> F + Send + 'static,
    ) -> Self
    where
        T: Send + Sync + 'static,
        F: Future<Output = ()> + Send,
    {
        let hub = events.store.hub().clone();
        let mailbox = events.mailbox.clone();
        let registration = Arc::new(Registered { hub: Arc::downgrade(&hub), mailbox });
        let (tell_synced, synced) = watch::channel(false);
        hub.runtime.spawn(async move {
            while let Some(event) = events.recv().await {
                // A filter may have stopped the informer, or run while another thread did.
                if events.mailbox.is_discarded() {
                    break;
                }
                let (is_synced, key) = (matches!(event, Event::Synced), event.key().cloned());
                let call = AssertUnwindSafe(async { handle(event).await });
                if let Err(panic) = call.catch_unwind().await {
                    let error = Error::from_panic("a handler", &*panic);
                    events.report_panic(&key.into_iter().fold(error, Error::with_key));
                }
                if is_synced {
                    tell_synced.send_replace(true);
                }
            }
        });
        Self { registration, synced }
    }

    /// Unregisters the closure. It is not called again, though a call under way runs to its end.
    /// This may be done twice, and from inside any handler.
    pub fn remove(&self) {
        self.registration.remove();
    }

    /// Waits until this handler has dealt with every initial object.
    ///
    /// It fails where [`Informer::synced`](crate::Informer::synced) does, and if the handler is
    /// removed first. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        let mut synced = self.synced.clone();
        tokio::select! {
            biased;
            done = synced.wait_for(|synced| *synced) => done.map(drop).map_err(|_| gone()),
            error = self.registration.hopeless() => Err(error),
        }
    }

    /// Whether this handler has dealt with every initial object.
    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    /// Its backlog and its panics.
    pub fn status(&self) -> SubscriberStatus {
        self.registration.status()
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handler").field(&self.status()).finish()
    }
}
