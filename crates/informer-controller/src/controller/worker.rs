//! Taking keys from the queue and reconciling them, one at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use informer_core::{Error, Key};
use tracing::Instrument;

use super::Action;
use super::agenda::Agenda;
use crate::{Priority, Term};

pub(super) type Reconciler =
    Arc<dyn Fn(Key) -> BoxFuture<'static, Result<Action, String>> + Send + Sync>;

pub(super) struct Worker {
    pub(super) agenda: Arc<Agenda>,
    pub(super) reconciler: Reconciler,
    pub(super) timeout: Duration,
    pub(super) term: Option<Term>,
}

impl Worker {
    /// Ends with the term, or once the queue has drained.
    pub(super) async fn run(self) {
        let Agenda { name, queue, .. } = &*self.agenda;
        while let Some(Some(work)) = within(self.term.as_ref(), queue.recv()).await {
            let key = work.key().clone();
            if !self.agenda.admit(&key) {
                work.done();
                continue;
            }
            let span = tracing::info_span!("reconcile", controller = &**name, ?key);
            let reconcile = self.reconcile(key.clone()).instrument(span.clone());
            let Some(result) = within(self.term.as_ref(), reconcile).await else {
                return queue.add_after(key, work.priority(), Duration::ZERO);
            };
            self.agenda.record(&key, result.as_ref().err().cloned());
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
            // A reconciler that never waits must not keep the lease's renewal off this thread.
            tokio::task::yield_now().await;
        }
    }

    async fn reconcile(&self, key: Key) -> Result<Action, String> {
        // Dropping a reconcile that has timed out runs the user's code too.
        let call = async { tokio::time::timeout(self.timeout, (self.reconciler)(key)).await };
        match AssertUnwindSafe(call).catch_unwind().await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(format!("the reconciler timed out after {:?}", self.timeout)),
            Err(panic) => Err(Error::from_panic("the reconciler", &*panic).message().to_owned()),
        }
    }
}

async fn within<F: Future>(term: Option<&Term>, work: F) -> Option<F::Output> {
    match term {
        Some(term) => term.run(work).await,
        None => Some(work.await),
    }
}
