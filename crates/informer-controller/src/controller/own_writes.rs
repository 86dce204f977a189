//! Connects the writes of a reconcile with its key and its term.

use std::sync::{Arc, Weak};

use informer_api::for_controller::{WriteObserver, observe_writes, write_observer};
use informer_core::internal::OwnWrite;
use informer_core::{Error, ErrorKind, Key};
use tokio::sync::watch;
use tokio::time::Instant;

use super::keys::KeyTracker;
use crate::Term;
use crate::election::Machine;

/// Makes the writes of `work` count as those of the reconcile that calls this function. Use it
/// for a task that the reconciler spawns, whose writes the controller otherwise knows nothing of.
///
/// The key is then held while one of those writes is in flight, and until the caches show it. Once
/// the reconcile's term of leadership has ended, they fail with [`ErrorKind::Stopped`]. The key is
/// not held for a write that the task has yet to start. Outside a reconcile, this only runs `work`.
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
    key: Key,
    /// It is dangling if the controller does not wait for its own writes.
    tracker: Weak<KeyTracker>,
    /// The election, and the number of the reconcile's term.
    term: Option<(watch::Receiver<Machine>, u64)>,
}

impl ReconcileWrites {
    pub(super) fn new(
        tracker: &Arc<KeyTracker>,
        key: Key,
        term: Option<&Term>,
        records: bool,
    ) -> Self {
        let term = term.and_then(|term| Some((tracker.election.clone()?, term.number())));
        Self { key, tracker: if records { Arc::downgrade(tracker) } else { Weak::new() }, term }
    }
}

impl WriteObserver for ReconcileWrites {
    fn check(&self) -> Result<(), Error> {
        let Some((election, ours)) = &self.term else { return Ok(()) };
        match election.borrow().term(Instant::now()) {
            Some((current, _)) if current == *ours => Ok(()),
            _ => {
                Err(Error::new(ErrorKind::Stopped, "the reconcile's term as the leader has ended"))
            }
        }
    }

    fn began(&self) {
        self.tracker.upgrade().inspect(|it| it.state.lock().holds.write_began(&self.key));
    }

    fn ended(&self, write: Option<OwnWrite>) {
        if let Some(tracker) = self.tracker.upgrade() {
            tracker.write_ended(&self.key, write);
        }
    }
}
