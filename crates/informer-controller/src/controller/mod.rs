//! The reconcile loop: events make it fast, and a timer makes it sure.

mod agenda;
mod builder;
mod input;
mod status;
mod supervisor;
#[cfg(test)]
mod tests;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use informer_api::Factory;
use informer_core::{Error, ErrorKind, Key};
use tokio::sync::watch;

use self::agenda::Agenda;
pub use self::builder::ControllerBuilder;
pub use self::input::Input;
pub use self::status::{ControllerPhase, ControllerStatus, ReconcileFailure};
use crate::Priority;

/// What a reconcile that went well asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing, until a change or the periodic timer.
    Done,
    /// Another run after this long, or sooner if something changes.
    RequeueAfter(Duration),
}

/// Calls a reconciler with the key of each object that may need attention.
///
/// - Nothing runs until every input is synced, and no key is in two reconciles at once.
/// - The reconciler gets a key and no event, so it acts on what the stores hold now.
/// - A deleted key is reconciled too. A key whose state is unknown to the primary informer is not:
///   one that is undecodable or unsynced waits, and one that is not watched is dropped.
///
/// It is a cheap clone. Dropping it does nothing: the controller runs, and keeps its informers
/// running, until it is [shut down](Self::shutdown) or [fails](Self::stopped).
#[derive(Clone)]
pub struct Controller {
    agenda: Arc<Agenda>,
    stop: watch::Sender<bool>,
    ended: watch::Receiver<Option<Result<(), Error>>>,
}

impl Controller {
    /// Sets up a controller for the objects of `primary`, which is an `&Informer` or an [`Input`].
    /// If the factory is a fake cluster's, its `settle()` waits for the reconciles.
    pub fn builder<T: Send + Sync + 'static>(
        factory: &Factory,
        primary: impl Into<Input<T>>,
    ) -> ControllerBuilder<T> {
        ControllerBuilder::new(Some(factory), primary.into())
    }

    /// Like [`builder`](Self::builder), for an informer on a `ListWatch` of your own.
    pub fn builder_without_factory<T: Send + Sync + 'static>(
        primary: impl Into<Input<T>>,
    ) -> ControllerBuilder<T> {
        ControllerBuilder::new(None, primary.into())
    }

    /// Queues one key, as a change would.
    pub fn reconcile(&self, key: impl Into<Key>) {
        self.agenda.add(key.into(), Priority::Live);
    }

    /// Queues every object of the primary store, behind live changes. It makes no request.
    pub fn reconcile_all(&self) {
        self.agenda.add_all();
    }

    /// How it is doing right now.
    pub fn status(&self) -> ControllerStatus {
        self.agenda.status()
    }

    /// Stops taking keys, works off those that are due, hands back the lease, and then ends like
    /// [`stopped`](Self::stopped). If this is cancelled after its first poll, the shutdown goes on.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.stop.send_replace(true);
        self.stopped().await
    }

    /// Waits until it has ended. It fails if an input has been stopped, or cannot be synced or
    /// caught up for a lasting reason, such as a missing right. It is cancel safe.
    pub async fn stopped(&self) -> Result<(), Error> {
        let mut ended = self.ended.clone();
        let end = ended.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Stopped, "the controller's runtime is gone"))
        })
    }

    /// For `main`: waits until the controller fails, or until `signal` and a shutdown.
    /// Cancelling it before the signal leaves the controller running.
    pub async fn run_until(&self, signal: impl Future) -> Result<(), Error> {
        tokio::select! {
            end = self.stopped() => return end,
            _ = signal => {}
        }
        self.shutdown().await
    }
}

impl fmt::Debug for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Controller").field(&self.agenda.name).finish()
    }
}
