//! Lets a controller learn of the writes that a reconcile makes, and forbid them.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use informer_core::internal::{OwnWrite, WriteOutcome};
use informer_core::{Error, Key};
use tokio::time::Instant;

use crate::Collection;
use crate::clusters::Clusters;
use crate::connection::Connection;

tokio::task_local! {
    static OBSERVER: Option<Arc<dyn WriteObserver>>;
}

/// Is told of each write that is made within [`observe_writes`].
pub trait WriteObserver: Send + Sync + 'static {
    /// Fails if no write may be sent any more.
    fn check(&self) -> Result<(), Error>;

    /// A write is about to be sent. [`ended`](Self::ended) always follows.
    fn began(&self) {}

    /// The write is `None` if the server has certainly not acted on it.
    fn ended(&self, _write: Option<OwnWrite>) {}
}

/// Runs `work` with this observer for its writes.
pub async fn observe_writes<F: Future>(
    observer: Option<Arc<dyn WriteObserver>>,
    work: F,
) -> F::Output {
    OBSERVER.scope(observer, work).await
}

/// The observer of the code that is running, if it has one.
pub fn write_observer() -> Option<Arc<dyn WriteObserver>> {
    OBSERVER.try_with(Clone::clone).ok()?
}

/// Runs a write's request, and asks the observer before each step of it.
pub(super) async fn while_allowed<T>(
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let (observer, mut request, mut has_begun) = (write_observer(), pin!(request), false);
    poll_fn(|cx| {
        if let Some(Err(error)) = observer.as_ref().map(|observer| observer.check()) {
            return Poll::Ready(Err(if has_begun { error } else { error.with_unsent_mark() }));
        }
        has_begun = true;
        request.as_mut().poll(cx)
    })
    .await
}

/// Where a write is sent.
pub(super) struct Place {
    pub(super) clusters: Clusters,
    pub(super) connection: Arc<Connection>,
    pub(super) collection: Collection,
}

/// A write that an observer has been told of. Dropping it reports the outcome, which is unknown
/// unless it has been set. So a cancelled write is reported too.
pub(super) struct InFlight {
    observer: Arc<dyn WriteObserver>,
    place: Place,
    outcome: Option<(Key, WriteOutcome)>,
}

impl InFlight {
    pub(super) fn begin(observer: Arc<dyn WriteObserver>, place: Place, key: Key) -> Self {
        observer.began();
        Self { observer, place, outcome: Some((key, WriteOutcome::Unknown)) }
    }

    pub(super) fn fail(mut self, error: &Error) {
        // A 408 or a 5xx can come from a gateway, or from a server that gave up waiting for etcd.
        let was_refused = error.code().is_some_and(|code| matches!(code, 400..500) && code != 408);
        self.outcome.take_if(|_| error.is_unsent() || was_refused);
    }

    pub(super) fn succeed(mut self, key: Key, outcome: WriteOutcome) {
        self.outcome = Some((key, outcome));
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let Place { clusters, connection, collection } = &self.place;
        let write = self.outcome.take().and_then(|(key, outcome)| {
            // If the cluster has been replaced meanwhile, the answer's version may mean nothing to
            // the informers.
            let current = clusters.route(key.cluster()).ok()?.connection;
            let is_same = Arc::ptr_eq(&current, connection);
            let outcome = if is_same { outcome } else { WriteOutcome::Unknown };
            let collection = current.collection_id(collection);
            Some(OwnWrite { collection, key, outcome, ended: Instant::now() })
        });
        self.observer.ended(write);
    }
}
