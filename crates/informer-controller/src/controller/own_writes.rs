//! Connects the writes of a reconcile with its key and its term.

use std::sync::{Arc, Weak};

use informer_api::for_controller::{WriteObserver, observe_writes, write_observer};
use informer_core::internal::OwnWrite;
use informer_core::{Error, Key};

use super::keys::KeyTracker;

/// Makes the writes of `work` count as those of the reconcile that calls this function. Use it
/// for a task that the reconciler spawns, whose writes the controller otherwise knows nothing of.
///
/// The key is then held while one of those writes is in flight, and until the caches show it. Once
/// the reconcile's term of leadership has ended, they fail with the kind
/// [`Stopped`](informer_core::ErrorKind::Stopped). The key is not held for a write that the task has
/// yet to start. Outside a reconcile, this only runs `work`.
///
/// ```
/// use informer_controller::{Action, within_reconcile};
/// use informer_fake::{Error, Key, Value, Writer, json};
///
/// async fn reconcile(key: Key, pods: std::sync::Arc<Writer<Value>>) -> Result<Action, Error> {
///     let task = tokio::spawn(within_reconcile(async move {
///         pods.merge_patch(key, &json!({"metadata": {"labels": {"seen": "yes"}}})).await
///     }));
///     task.await.expect("it does not panic")?;
///     Ok(Action::Done)
/// }
/// ```
pub fn within_reconcile<F: Future>(work: F) -> impl Future<Output = F::Output> {
    observe_writes(write_observer(), work)
}

/// Observes the writes of one reconcile. A spawned task may keep this for any time, so it holds
/// neither the controller nor the Lease.
pub(super) struct ReconcileWrites {
    /// Where to record them, unless the controller does not wait for its own writes.
    pub(super) record: Option<(Weak<KeyTracker>, Key)>,
    /// Forbids them once the term or the key's shard is lost.
    pub(super) guard: Option<Box<dyn WriteObserver>>,
}

impl ReconcileWrites {
    fn tracker(&self) -> Option<(Arc<KeyTracker>, &Key)> {
        let (tracker, key) = self.record.as_ref()?;
        Some((tracker.upgrade()?, key))
    }
}

impl WriteObserver for ReconcileWrites {
    fn check(&self) -> Result<(), Error> {
        self.guard.as_ref().map_or(Ok(()), |guard| guard.check())
    }

    fn began(&self) {
        if let Some((tracker, key)) = self.tracker() {
            tracker.state.lock().holds.write_began(key);
        }
    }

    fn ended(&self, write: Option<OwnWrite>) {
        if let Some((tracker, key)) = self.tracker() {
            tracker.write_ended(key, write);
        }
    }
}
