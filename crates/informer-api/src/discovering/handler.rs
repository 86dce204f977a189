//! A subscription to every type that calls a closure from a task of its own.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures_util::FutureExt;
use informer_core::internal::count_error;
use informer_core::{Error, ErrorKind};
use tokio::sync::watch;

use super::events::Inbox;
use super::keeper::Keeper;
use super::{DiscoveringFactory, ResourceEvent, ResourceEvents};

/// A closure registered for every type. Dropping this does nothing: the closure stays, and keeps
/// its factory running, until it is [removed](Self::remove) or the factory is stopped.
#[derive(Clone)]
pub struct ResourceHandler {
    registration: Arc<dyn Registration>,
    progress: watch::Receiver<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    synced: bool,
    panics: u64,
    last_panic: Option<Error>,
}

/// What a handler needs of its factory, with the value type erased.
#[async_trait]
trait Registration: Send + Sync {
    fn remove(&self);
    async fn factory_synced(&self) -> Result<(), Error>;
}

struct Registered<T> {
    keeper: Weak<Keeper<T>>,
    view: Option<Arc<str>>,
    inbox: Weak<Inbox<T>>,
}

#[async_trait]
impl<T: Send + Sync + 'static> Registration for Registered<T> {
    fn remove(&self) {
        self.inbox.upgrade().inspect(|inbox| inbox.close());
    }

    async fn factory_synced(&self) -> Result<(), Error> {
        let keeper = self.keeper.upgrade().ok_or_else(gone)?;
        DiscoveringFactory { keeper, view: self.view.clone() }.synced().await
    }
}

fn gone() -> Error {
    let message = "the handler was removed, or its factory stopped, before it was synced";
    Error::new(ErrorKind::Stopped, message)
}

impl ResourceHandler {
    pub(super) fn spawn<T, F>(
        mut events: ResourceEvents<T>,
        mut handle: impl FnMut(ResourceEvent<T>) -> F + Send + 'static,
    ) -> Self
    where
        T: Send + Sync + 'static,
        F: Future<Output = ()> + Send,
    {
        let DiscoveringFactory { keeper, view } = events.factory.clone();
        let inbox = Arc::downgrade(&events.inbox);
        let registration = Arc::new(Registered { keeper: Arc::downgrade(&keeper), view, inbox });
        let (tell, progress) = watch::channel(Progress::default());
        keeper.runtime.spawn(async move {
            while let Some(event) = events.recv().await {
                // A filter may have stopped the factory, or run while another thread did.
                if events.inbox.is_closed() {
                    break;
                }
                let is_synced = matches!(event, ResourceEvent::Synced);
                let about = match &event {
                    ResourceEvent::Of { resource, event } => {
                        Some((resource.clone(), event.key().cloned()))
                    }
                    _ => None,
                };
                if let Err(panic) =
                    AssertUnwindSafe(async { handle(event).await }).catch_unwind().await
                {
                    let mut error = Error::from_panic("a handler", &*panic);
                    if let Some((resource, key)) = about {
                        error = key.into_iter().fold(error, Error::with_key);
                        let resource = resource.to_string();
                        count_error(&resource, error.kind());
                        error = error.during("handle", resource);
                    }
                    tracing::warn!(subscriber = events.inbox.terms.name, "{error}");
                    tell.send_modify(|progress| {
                        progress.panics += 1;
                        progress.last_panic = Some(error);
                    });
                }
                if is_synced {
                    tell.send_modify(|progress| progress.synced = true);
                }
            }
        });
        Self { registration, progress }
    }

    /// Unregisters the closure. It is not called again, though a call under way runs to its end.
    /// This may be done twice, and from inside any handler.
    pub fn remove(&self) {
        self.registration.remove();
    }

    /// Waits until this handler has dealt with every initial object of every type.
    ///
    /// It fails where [`DiscoveringFactory::synced`] does, and if the handler is removed first. It
    /// is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        let mut progress = self.progress.clone();
        let done = async { progress.wait_for(|progress| progress.synced).await.map(drop) };
        tokio::select! {
            biased;
            done = done => done.map_err(|_| gone()),
            Err(error) = self.registration.factory_synced() => Err(error),
        }
    }

    /// Whether this handler has dealt with every initial object of every type.
    pub fn is_synced(&self) -> bool {
        self.progress.borrow().synced
    }

    /// How often the closure has panicked.
    pub fn panics(&self) -> u64 {
        self.progress.borrow().panics
    }

    /// The last of those panics, with the resource and the key that it was about.
    pub fn last_panic(&self) -> Option<Error> {
        self.progress.borrow().last_panic.clone()
    }
}

impl fmt::Debug for ResourceHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResourceHandler").field(&*self.progress.borrow()).finish()
    }
}
