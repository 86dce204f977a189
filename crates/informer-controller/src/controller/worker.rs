//! A worker takes keys from the queue and reconciles them, one at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use informer_api::for_controller::observe_writes;
use informer_core::{Error, Key};
use tracing::Instrument;

use super::holds::Verdict;
use super::keys::KeyTracker;
use super::own_writes::ReconcileWrites;
use crate::{Priority, Term};

/// What a reconciler returns when it succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Do not reconcile the key again until something changes or the periodic timer fires.
    Done,
    /// Reconcile the key again after this long, or sooner if something changes.
    RequeueAfter(Duration),
}

/// The user's reconciler, with its context bound and its error turned into text.
pub(super) type Reconciler =
    Arc<dyn Fn(Key) -> BoxFuture<'static, Result<Action, String>> + Send + Sync>;

pub(super) struct Worker {
    pub(super) tracker: Arc<KeyTracker>,
    pub(super) reconciler: Reconciler,
    pub(super) timeout: Duration,
    pub(super) waits_for_own_writes: bool,
    pub(super) term: Option<Term>,
}

impl Worker {
    /// Runs until the term ends, or until the queue is closed and empty.
    pub(super) async fn run(self) {
        let KeyTracker { name, queue, .. } = &*self.tracker;
        while let Some(Some(work)) = within(self.term.as_ref(), queue.recv()).await {
            let key = work.key().clone();
            match self.admit(&key, work.priority()).await {
                Verdict::Run => {}
                Verdict::Drop => {
                    work.done();
                    continue;
                }
                // Dropping the work keeps the key's count of failures, and so its backoff.
                Verdict::Hold(_) => continue,
            }
            let span = tracing::info_span!("reconcile", controller = &**name, ?key);
            let reconcile = self.reconcile(key.clone()).instrument(span.clone());
            let Some(result) = within(self.term.as_ref(), reconcile).await else {
                // The term has ended. Keep the key for the next one.
                return queue.add_after(key, work.priority(), Duration::ZERO);
            };
            self.tracker.record(&key, result.as_ref().err().cloned());
            match result {
                Ok(Action::Done) => work.done(),
                Ok(Action::RequeueAfter(delay)) => {
                    queue.add_after(key, Priority::Background, delay);
                    work.done();
                }
                Err(error) => {
                    tracing::warn!(parent: &span, ?error, earlier = work.failures(), "it failed");
                    work.retry();
                }
            }
            // Let other tasks run, such as the lease's renewal, even if the reconciler never waits.
            tokio::task::yield_now().await;
        }
    }

    /// During a shutdown a held key cannot be queued again, so this waits for its writes.
    async fn admit(&self, key: &Key, priority: Priority) -> Verdict {
        loop {
            match self.tracker.admit(key, priority) {
                Verdict::Hold(_) if self.tracker.drain_waits_for(key) => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                verdict => return verdict,
            }
        }
    }

    async fn reconcile(&self, key: Key) -> Result<Action, String> {
        let (term, records) = (self.term.as_ref(), self.waits_for_own_writes);
        let writes = Arc::new(ReconcileWrites::new(&self.tracker, key.clone(), term, records));
        // The timeout is inside `catch_unwind`, because dropping the user's future can panic too.
        let call = async { tokio::time::timeout(self.timeout, (self.reconciler)(key)).await };
        match AssertUnwindSafe(observe_writes(Some(writes), call)).catch_unwind().await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(format!("the reconciler timed out after {:?}", self.timeout)),
            Err(panic) => Err(Error::from_panic("the reconciler", &*panic).message().to_owned()),
        }
    }
}

/// Runs `work`, and cancels it if there is a term and that ends.
async fn within<F: Future>(term: Option<&Term>, work: F) -> Option<F::Output> {
    match term {
        Some(term) => term.run(work).await,
        None => Some(work.await),
    }
}
