//! A worker takes keys from the queue and reconciles them, one at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use informer_api::for_controller::{WriteObserver, observe_writes};
use informer_core::{Error, Key};
use tokio::time::Instant;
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

/// When a key whose reconcile has failed runs again. A change makes it run sooner in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retry {
    /// After the queue's backoff, which doubles with each failure in a row.
    WithBackoff,
    /// After this long, and no sooner than the queue's limit on retries allows.
    After(Duration),
    /// Not until something changes, or you ask for it. The periodic timer skips the key, and the
    /// count of tries starts again.
    OnChange,
}

pub(super) struct Failure {
    pub(super) message: String,
    pub(super) retry: Retry,
}

/// The user's reconciler and failure hook, with the context bound and the error turned into text.
/// It takes the key and the number of this try.
pub(super) type Reconciler =
    Arc<dyn Fn(Key, u32) -> BoxFuture<'static, Result<Action, Failure>> + Send + Sync>;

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
            let (tries, start) = (work.failures().saturating_add(1), Instant::now());
            let Some(result) =
                self.reconcile_while_ours(&key, tries).instrument(span.clone()).await
            else {
                // The term has ended or the key's shard is lost. Decide about the key again later.
                queue.add_after(key, work.priority(), Duration::ZERO);
                continue;
            };
            self.tracker.record(&key, result.as_ref().err(), start.elapsed());
            match result {
                Ok(Action::Done) => work.done(),
                Ok(Action::RequeueAfter(delay)) => {
                    queue.add_after(key, Priority::Background, delay);
                    work.done();
                }
                Err(Failure { message: error, retry }) => {
                    tracing::warn!(parent: &span, ?error, earlier = work.failures(), "it failed");
                    match retry {
                        Retry::WithBackoff => work.retry(),
                        Retry::After(delay) => work.retry_after(delay),
                        Retry::OnChange => work.done(),
                    }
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

    /// `None` if the reconcile could not start or was cancelled.
    async fn reconcile_while_ours(&self, key: &Key, tries: u32) -> Option<Result<Action, Failure>> {
        let Some(share) = &self.tracker.share else {
            let guard = self.term.as_ref().map(|term| Box::new(term.guard()) as _);
            return within(self.term.as_ref(), self.reconcile(key.clone(), tries, guard)).await;
        };
        let known_gain = self.tracker.state.lock().holds.known_gain;
        let running = share.enter(key, known_gain)?;
        running.run(self.reconcile(key.clone(), tries, Some(Box::new(running.0.clone())))).await
    }

    async fn reconcile(
        &self,
        key: Key,
        tries: u32,
        guard: Option<Box<dyn WriteObserver>>,
    ) -> Result<Action, Failure> {
        let record =
            self.waits_for_own_writes.then(|| (Arc::downgrade(&self.tracker), key.clone()));
        let writes = Arc::new(ReconcileWrites { record, guard });
        // The timeout is inside `catch_unwind`, because dropping the user's future can panic too.
        let call =
            async { tokio::time::timeout(self.timeout, (self.reconciler)(key, tries)).await };
        let message =
            match AssertUnwindSafe(observe_writes(Some(writes), call)).catch_unwind().await {
                Ok(Ok(result)) => return result,
                Ok(Err(_)) => format!("the reconciler timed out after {:?}", self.timeout),
                Err(panic) => Error::from_panic("the reconciler", &*panic).message().to_owned(),
            };
        Err(Failure { message, retry: Retry::WithBackoff })
    }
}

/// Runs `work`, and cancels it if there is a term and that ends.
async fn within<F: Future>(term: Option<&Term>, work: F) -> Option<F::Output> {
    match term {
        Some(term) => term.run(work).await,
        None => Some(work.await),
    }
}
