//! A manager's background tasks.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use informer_api::for_controller::observe_writes;
use informer_core::{Error, ErrorKind};
use tokio::sync::watch;
use tokio::time::timeout;

use super::supervisor::Supervisor;

/// Which replicas run a [task](crate::Manager::task).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunOn {
    /// All of them, from the moment that the task is added.
    EveryReplica,
    /// The leader, once the manager's controllers have synced. The task is cancelled when its term
    /// ends, and can then start no write. Without an election, every replica counts as the leader.
    Leader,
}

/// Tells a [task](crate::Manager::task) that its manager is shutting down. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct StopSignal(watch::Receiver<bool>);

impl StopSignal {
    /// Whether the task has been asked to stop.
    pub fn is_requested(&self) -> bool {
        *self.0.borrow() || self.0.has_changed().is_err()
    }

    /// Waits until the task is asked to stop, or has ended. It is cancel safe.
    pub async fn requested(&self) {
        _ = self.0.clone().wait_for(|is_requested| *is_requested).await;
    }
}

pub(super) async fn run<F, E>(
    supervisor: Arc<Supervisor>,
    name: String,
    run_on: RunOn,
    mut task: impl FnMut(StopSignal) -> F,
) -> Result<(), Error>
where
    F: Future<Output = Result<(), E>>,
    E: fmt::Display,
{
    let election = supervisor.election.as_ref().filter(|_| run_on == RunOn::Leader);
    loop {
        let may_start = async {
            if run_on == RunOn::Leader {
                supervisor.start_gate.all_arrived().await;
            }
            Some(election?.term().await)
        };
        let term = tokio::select! {
            biased;
            () = supervisor.stopping() => return Ok(()),
            term = may_start => term,
        };
        let once = run_once(&supervisor, &name, &mut task);
        let Some(term) = term else { return once.await };
        term.run(observe_writes(Some(Arc::new(term.guard())), once)).await.transpose()?;
        tokio::select! {
            () = supervisor.stopping() => return Ok(()),
            () = term.over() => {}
        }
    }
}

async fn run_once<F, E>(
    supervisor: &Supervisor,
    name: &str,
    task: impl FnOnce(StopSignal) -> F,
) -> Result<(), Error>
where
    F: Future<Output = Result<(), E>>,
    E: fmt::Display,
{
    let (stop, signal) = watch::channel(false);
    let failed = |error| Error::new(ErrorKind::Stopped, format!("{error:#}"));
    let call = AssertUnwindSafe(async { task(StopSignal(signal)).await.map_err(failed) });
    let mut call = pin!(call.catch_unwind().map(|result| {
        let result = result.unwrap_or_else(|panic| Err(Error::from_panic("it", &*panic)));
        result.map_err(|error| error.during("run", format!("the task {name}")))
    }));
    tokio::select! {
        biased;
        result = &mut call => return result,
        () = supervisor.stopping() => {}
    }
    // This fails if the task has dropped its signal, and so cannot learn of the shutdown.
    if stop.send(true).is_err() {
        return Ok(());
    }
    timeout(supervisor.drain_timeout, call).await.unwrap_or_else(|_| {
        tracing::warn!(task = name, "not ended after {:?}", supervisor.drain_timeout);
        Ok(())
    })
}
