//! What a manager's handles and parts share, and the task that shuts them down in order.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use informer_api::{Activity, Factory};
use informer_core::{AnyInformer, Error, ErrorKind, SourceStatus};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::controller::StartGate;
use crate::recorder::Sender;
use crate::{Controller, Election, ShardGroup};

/// How long a shutdown waits for the last Events.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) type RenderMetrics = Box<dyn Fn() -> String + Send + Sync>;

pub(super) struct Supervisor {
    pub(super) factory: Factory,
    pub(super) election: Option<Election>,
    pub(super) shard_group: Option<ShardGroup>,
    pub(super) drain_timeout: Duration,
    pub(super) stale_after: Duration,
    pub(super) render_metrics: Option<RenderMetrics>,
    pub(super) state: watch::Sender<State>,
    pub(super) start_gate: StartGate,
    pub(super) controllers: Mutex<Vec<Controller>>,
    pub(super) recorders: Mutex<Vec<Weak<Sender>>>,
}

#[derive(Default)]
pub(super) struct State {
    has_had_parts: bool,
    running_parts: usize,
    is_stopping: bool,
    has_ended: bool,
    /// The error of the first part that failed.
    failure: Option<Error>,
}

impl Supervisor {
    pub(super) async fn run(self: Arc<Self>) {
        self.until(|state| state.is_stopping && state.running_parts == 0).await;
        let election = join_all(self.election.iter().map(Election::end));
        tokio::join!(election, join_all(self.shard_group.iter().map(ShardGroup::remove_user)));
        let senders: Vec<_> = self.recorders.lock().iter().filter_map(Weak::upgrade).collect();
        _ = timeout(FLUSH_TIMEOUT, join_all(senders.iter().map(|sender| sender.flush()))).await;
        self.factory.shutdown().await;
        self.state.send_modify(|state| state.has_ended = true);
    }

    /// Runs a part, which must end once [`stopping`](Self::stopping) has.
    pub(super) fn add_part(
        self: &Arc<Self>,
        part: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) {
        self.state.send_modify(|state| {
            state.has_had_parts = true;
            state.running_parts += 1;
        });
        let (supervisor, part) = (self.clone(), tokio::spawn(part));
        tokio::spawn(async move {
            // A part catches the panics of its calls, so only a destructor can cause this error.
            let lost =
                |error| Err(Error::new(ErrorKind::Panicked, format!("a part has died: {error}")));
            if let Err(error) = part.await.unwrap_or_else(lost) {
                supervisor.stop(Some(error));
            }
            supervisor.state.send_modify(|state| state.running_parts -= 1);
        });
    }

    pub(super) fn add_controller(self: &Arc<Self>, controller: Controller) {
        self.controllers.lock().push(controller.clone());
        let supervisor = self.clone();
        self.add_part(async move {
            let result = controller.run_until(supervisor.stopping()).await;
            supervisor.controllers.lock().retain(|other| !other.is_same(&controller));
            result
        });
    }

    pub(super) fn stop(&self, failure: Option<Error>) {
        self.state.send_modify(|state| {
            state.is_stopping = true;
            state.failure = state.failure.take().or(failure);
        });
    }

    pub(super) async fn stopping(&self) {
        self.until(|state| state.is_stopping).await;
    }

    pub(super) async fn ended(&self) {
        self.until(|state| state.has_ended).await;
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        _ = self.state.subscribe().wait_for(condition).await;
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.state.borrow().failure.clone()
    }

    pub(super) fn check_live(&self) -> Result<(), Error> {
        match &*self.state.borrow() {
            State { failure: Some(error), .. } => Err(error.clone()),
            State { has_ended: true, .. } => {
                Err(Error::new(ErrorKind::Stopped, "the manager has stopped"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_ready(&self) -> Result<(), Error> {
        self.check_live()?;
        if self.state.borrow().is_stopping {
            return Err(Error::new(ErrorKind::Stopped, "the manager is shutting down"));
        }
        let mut informers = self.factory.informers();
        if !self.state.borrow().has_had_parts {
            return Err(Error::new(
                ErrorKind::Invalid,
                "the manager has no controller or task yet",
            ));
        }
        informers.extend(self.controllers.lock().iter().flat_map(Controller::inputs));
        informers.iter().try_for_each(|informer| self.check_informer(informer))
    }

    /// In a set of clusters that can change, one that is ready is enough.
    fn check_informer(&self, informer: &AnyInformer) -> Result<(), Error> {
        informer.check_ready(self.stale_after).or_else(|error| {
            let is_fresh =
                |it: &SourceStatus| it.stale_for().is_none_or(|it| it <= self.stale_after);
            let status = informer.status();
            let has_ready = status.sources().iter().any(|it| it.is_synced() && is_fresh(it));
            if informer.has_changing_clusters() && has_ready { Ok(()) } else { Err(error) }
        })
    }
}

/// Makes a fake cluster's `settle()` wait for a shutdown that has begun.
impl Activity for Supervisor {
    fn pending(&self) -> Option<String> {
        let state = self.state.borrow();
        (state.is_stopping && !state.has_ended).then(|| "a manager is shutting down".to_owned())
    }

    fn progress(&self) -> u64 {
        0
    }
}
