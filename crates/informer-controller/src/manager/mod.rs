//! The manager: it runs a program's controllers and tasks, and stops them together.

#[cfg(feature = "admin")]
mod admin;
mod builder;
#[cfg(feature = "prometheus")]
mod prometheus;
mod signals;
mod supervisor;
mod task;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use informer_api::{Factory, Resource};
use informer_core::{Error, ErrorKind};

pub use self::builder::ManagerBuilder;
use self::signals::Signals;
use self::supervisor::Supervisor;
pub use self::task::{RunOn, StopSignal};
use crate::{Controller, ControllerBuilder, EventRecorder, Input, ShardGroup};

/// Runs several controllers and background tasks, which are its *parts*, under one optional
/// election.
///
/// A shutdown drains the parts, releases the Lease and stops the factory, in that order. If one part
/// fails for good, the manager shuts down, and its error names that part.
///
/// It is cheap to clone. Dropping it stops nothing.
///
/// ```
/// use std::sync::Arc;
///
/// use informer_controller::{Action, Election, Manager};
/// use informer_fake::{Error, FakeCluster, Key, Resource, Value};
///
/// async fn reconcile(key: Key, _: Arc<()>) -> Result<Action, Error> {
///     println!("{key}");
///     Ok(Action::Done)
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Error> {
/// let cluster = FakeCluster::new();
/// let factory = cluster.factory();
/// let election = Election::builder(&factory, "shop/operator").spawn()?;
/// let manager = Manager::builder(&factory).leader_election(election).spawn()?;
/// let pods = factory.informer(Resource::<Value>::new("v1", "pods"));
/// manager.controller(&pods).spawn(reconcile, Arc::new(()));
///
/// // A program would end with `manager.run().await`.
/// cluster.settle().await;
/// manager.check_ready()?;
/// manager.shutdown().await
/// # }
/// ```
#[derive(Clone)]
pub struct Manager {
    supervisor: Arc<Supervisor>,
    admin_address: Option<SocketAddr>,
}

impl Manager {
    /// The factory that it was made with.
    pub fn factory(&self) -> &Factory {
        &self.supervisor.factory
    }

    /// The shard group that it was made with, if there is one.
    pub fn shard_group(&self) -> Option<&ShardGroup> {
        self.supervisor.shard_group.as_ref()
    }

    /// Sets up a controller as [`Controller::builder`] does. Once spawned, it is a part of this
    /// manager and runs under its shard group, or else its election.
    pub fn controller<T: Send + Sync + 'static>(
        &self,
        primary: impl Into<Input<T>>,
    ) -> ControllerBuilder<T> {
        let supervisor = self.supervisor.clone();
        let builder = Controller::builder(self.factory(), primary);
        let builder = builder.drain_timeout(supervisor.drain_timeout);
        let builder =
            supervisor.election.iter().cloned().fold(builder, ControllerBuilder::leader_election);
        let builder =
            supervisor.shard_group.iter().cloned().fold(builder, ControllerBuilder::shard_group);
        builder.managed(supervisor.start_gate.clone(), move |it| supervisor.add_controller(it))
    }

    /// Starts a background task. An error or a panic in it shuts the manager down. A task that
    /// returns `Ok` has simply finished.
    ///
    /// At a shutdown, a task that still has its [`StopSignal`] gets the drain timeout to return. Any
    /// other is cancelled at once. With [`RunOn::Leader`], `task` is called again for each term.
    pub fn task<F, E>(
        &self,
        name: &str,
        run_on: RunOn,
        task: impl FnMut(StopSignal) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display + 'static,
    {
        let run = task::run(self.supervisor.clone(), name.to_owned(), run_on, task);
        self.supervisor.add_part(run);
    }

    /// Starts an [`EventRecorder`]. A shutdown gives it up to 2 s to send its last Events.
    pub fn event_recorder<T: 'static>(
        &self,
        resource: Resource<T>,
        component: &str,
    ) -> Result<EventRecorder, Error> {
        let recorder = EventRecorder::new(self.factory(), resource, component)?;
        self.supervisor.recorders.lock().push(Arc::downgrade(recorder.sender()));
        Ok(recorder)
    }

    /// For `main`: waits for SIGTERM or Ctrl-C and then shuts down, or returns the error of a part
    /// that has failed. A second signal makes this return at once, with an error.
    ///
    /// # Panics
    ///
    /// If the tokio runtime has no I/O driver.
    pub async fn run(&self) -> Result<(), Error> {
        let mut signals = Signals::new()?;
        tokio::select! {
            end = self.stopped() => return end,
            () = signals.next() => {}
        }
        tokio::select! {
            end = self.shutdown() => end,
            () = signals.next() => {
                Err(Error::new(ErrorKind::Stopped, "a second signal has cut the shutdown short"))
            }
        }
    }

    /// Like [`run`](Self::run), with a future of your own in place of the signals. Cancelling this
    /// before then leaves the manager running.
    pub async fn run_until(&self, signal: impl Future) -> Result<(), Error> {
        tokio::select! {
            end = self.stopped() => return end,
            _ = signal => {}
        }
        self.shutdown().await
    }

    /// Shuts down, and returns what [`stopped`](Self::stopped) does. If this is cancelled after its
    /// first poll, the shutdown continues.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.supervisor.stop(None);
        self.stopped().await
    }

    /// Waits until a shutdown has ended. It returns the error of the first part that failed, if one
    /// did. It is cancel safe.
    pub async fn stopped(&self) -> Result<(), Error> {
        self.supervisor.ended().await;
        self.supervisor.failure().map_or(Ok(()), Err)
    }

    /// For a liveness probe. It fails once a part has failed or the manager has stopped. An outage
    /// of the API server does not fail it, since a restart would not help.
    pub fn check_live(&self) -> Result<(), Error> {
        self.supervisor.check_live()
    }

    /// For a readiness probe. It succeeds from the first part until a shutdown begins, while the
    /// factory's informers and the controllers' inputs are all synced and not
    /// [stale](ManagerBuilder::stale_after). A standby can be ready. Of a
    /// [`ClusterSet`](informer_api::ClusterSet), one cluster that is ready is enough.
    pub fn check_ready(&self) -> Result<(), Error> {
        self.supervisor.check_ready()
    }

    /// The metrics in Prometheus' text format, or `None` if the builder has set up no source of
    /// them.
    pub fn metrics(&self) -> Option<String> {
        self.supervisor.render_metrics.as_ref().map(|render| render())
    }

    /// The address that the admin server listens on, if there is one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin_address
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let controllers = self.supervisor.controllers.lock();
        f.debug_struct("Manager").field("controllers", &*controllers).finish_non_exhaustive()
    }
}
