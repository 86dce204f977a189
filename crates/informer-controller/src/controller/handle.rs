//! The user's handle on a running controller.

use std::fmt;
use std::sync::Arc;

use informer_core::{AnyInformer, Error, ErrorKind, Key};
use tokio::sync::watch;

use super::keys::KeyTracker;
use super::status::ControllerStatus;
use crate::queue::Priority;

/// Calls a reconciler with the key of each object that may need attention.
///
/// - Nothing runs until every input is synced, and no key is in two reconciles at once.
/// - The reconciler gets a key and no event, so it acts on what the stores hold now.
/// - A key does not run again until the inputs show the writes of its earlier reconciles.
/// - The key of a deleted object is reconciled too.
/// - A key is not reconciled while the primary informer cannot say whether its object exists. If
///   the object is undecodable or its source has not synced, the key waits. If the informer does
///   not watch it, the key is dropped.
///
/// It is cheap to clone. Dropping it does nothing: the controller runs, and keeps its informers
/// running, until it is [shut down](Self::shutdown) or [fails](Self::stopped).
#[derive(Clone)]
pub struct Controller {
    pub(super) tracker: Arc<KeyTracker>,
    pub(super) stop: watch::Sender<bool>,
    pub(super) ended: watch::Receiver<Option<Result<(), Error>>>,
}

impl Controller {
    /// The controller's name, as in its logs and metrics.
    pub fn name(&self) -> &str {
        &self.tracker.name
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tracker, &other.tracker)
    }

    pub(crate) fn inputs(&self) -> Vec<AnyInformer> {
        self.tracker.informers()
    }

    /// Queues one key, as a change would.
    pub fn reconcile(&self, key: impl Into<Key>) {
        self.tracker.add(key.into(), Priority::Live);
    }

    /// Queues every object of the primary store, behind live changes. It makes no request.
    pub fn reconcile_all(&self) {
        self.tracker.add_all();
    }

    /// The controller's current status.
    pub fn status(&self) -> ControllerStatus {
        self.tracker.status()
    }

    /// Stops accepting keys, reconciles those that are due, releases the lease, and then returns
    /// what [`stopped`](Self::stopped) does. If this is cancelled after its first poll, the
    /// shutdown continues.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.stop.send_replace(true);
        self.stopped().await
    }

    /// Waits until the controller has ended. This returns an error if an input has been stopped, or
    /// its first list fails for a lasting reason, such as a missing right. It is cancel safe.
    pub async fn stopped(&self) -> Result<(), Error> {
        let mut ended = self.ended.clone();
        let end = ended.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.ok_or_else(|| Error::new(ErrorKind::Stopped, "the controller's runtime is gone"))?
    }

    /// For `main`: waits until the controller fails or `signal` completes, and in the second case
    /// shuts it down. Cancelling this before the signal leaves the controller running.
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
        f.debug_tuple("Controller").field(&self.tracker.name).finish()
    }
}
