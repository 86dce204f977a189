//! The task that calls a handler for each event of a stream.
//!
//! An informer's handlers and those of a discovering factory both run on it.

use std::fmt;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::{JoinError, spawn_blocking};

use crate::telemetry::count_error;
use crate::{Error, ErrorKind, Key};

/// A stream of events that a [`Runner`] can give to a handler.
pub trait HandlerStream: Stream<Item: Send> + Unpin + Send + 'static {
    /// Names a resource type, for a stream that has the events of several.
    type Resource: fmt::Display + Send;

    /// The runtime that the handler runs on, and the handler's link to what it subscribed to.
    fn register(&self) -> (Handle, Arc<dyn Registration>);
    /// Whether this is the event that follows the last initial object.
    fn is_synced(event: &Self::Item) -> bool;
    /// The resource and the object that an event is about, for the error if the handler panics.
    fn subject(event: &Self::Item) -> (Option<Self::Resource>, Option<Key>);
    /// Logs a panic of the handler.
    fn report_panic(&self, error: &Error);
}

/// A handler's link to the informer or factory that it subscribed to. The link must not keep that
/// informer or factory running.
#[async_trait]
pub trait Registration: Send + Sync {
    /// Ends the stream of events.
    fn remove(&self);
    /// Whether the handler must not be called again.
    fn is_removed(&self) -> bool;
    /// Waits for an error that fails the handler's wait for sync. It may wait for ever. `None`
    /// means that the handler has been removed, or that what it subscribed to is gone.
    async fn sync_failure(&self) -> Option<Error>;
}

/// How far a handler has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// It has dealt with every initial object.
    pub synced: bool,
    /// How often it has panicked.
    pub panics: u64,
    /// The last of those panics.
    pub last_panic: Option<Error>,
}

/// A handle on the task of one handler. Dropping it leaves the task running.
#[derive(Clone)]
pub struct Runner {
    registration: Arc<dyn Registration>,
    progress: watch::Receiver<Progress>,
}

impl Runner {
    /// Calls `handler` for each event, one at a time. After a panic it goes on with the next event.
    pub fn spawn<S: HandlerStream, F: Future<Output = ()> + Send>(
        mut events: S,
        mut handler: impl FnMut(S::Item) -> F + Send + 'static,
    ) -> Self {
        let (runtime, registration) = events.register();
        let (progress, receiver) = watch::channel(Progress::default());
        let runner = Self { registration: registration.clone(), progress: receiver };
        runtime.spawn(async move {
            // Filters run inside `next` and may remove the handler, so check that afterwards.
            while let Some(event) = events.next().await.filter(|_| !registration.is_removed()) {
                let (is_synced, (resource, key)) = (S::is_synced(&event), S::subject(&event));
                let call = AssertUnwindSafe(async { handler(event).await });
                if let Err(panic) = call.catch_unwind().await {
                    let error = Error::from_panic("a handler", &*panic);
                    let mut error = key.into_iter().fold(error, Error::with_key);
                    if let Some(resource) = resource.map(|resource| resource.to_string()) {
                        count_error(&resource, error.kind());
                        error = error.during("handle", resource);
                    }
                    events.report_panic(&error);
                    progress.send_modify(|progress| {
                        progress.panics += 1;
                        progress.last_panic = Some(error);
                    });
                }
                if is_synced {
                    progress.send_modify(|progress| progress.synced = true);
                }
            }
        });
        runner
    }

    /// Like [`spawn`](Self::spawn), but makes each call on one of tokio's blocking threads.
    pub fn spawn_blocking<S: HandlerStream>(
        events: S,
        handler: impl FnMut(S::Item) + Send + 'static,
    ) -> Self {
        // The lock is never contended, as calls run one at a time. It lets the closure move between
        // threads.
        let shared = Arc::new((Mutex::new(handler), events.register().1));
        Self::spawn(events, move |event| {
            let shared = shared.clone();
            let call = spawn_blocking(move || {
                let (handler, registration) = &*shared;
                // The handler can have been removed while the call waited for a thread.
                if !registration.is_removed() {
                    handler.lock()(event);
                }
            });
            async {
                if let Err(Ok(panic)) = call.await.map_err(JoinError::try_into_panic) {
                    resume_unwind(panic);
                }
            }
        })
    }

    /// Unregisters the handler. A call that is under way runs to its end.
    pub fn remove(&self) {
        self.registration.remove();
    }

    /// Waits until the handler has dealt with every initial object. `owner` is the word for what
    /// it subscribed to, for the error. It is cancel safe.
    pub async fn synced(&self, owner: &str) -> Result<(), Error> {
        let mut progress = self.progress.clone();
        let failure = tokio::select! {
            biased;
            synced = progress.wait_for(|progress| progress.synced) => match synced {
                Ok(_) => return Ok(()),
                Err(_task_ended) => None,
            },
            failure = self.registration.sync_failure() => failure,
        };
        let why = format!("the handler was removed, or its {owner} stopped, before it was synced");
        Err(failure.unwrap_or_else(|| Error::new(ErrorKind::Stopped, why)))
    }

    /// How far the handler has come.
    pub fn progress(&self) -> Progress {
        self.progress.borrow().clone()
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.progress().fmt(f)
    }
}
