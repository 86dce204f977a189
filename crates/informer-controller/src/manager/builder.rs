//! Setting up a manager.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use informer_api::Factory;
use informer_core::Error;

use super::Manager;
use super::supervisor::{RenderMetrics, Supervisor};
use crate::{Election, ShardGroup};

/// Sets up a [`Manager`].
#[derive_where(Debug)]
#[must_use = "nothing runs until `spawn` is called"]
pub struct ManagerBuilder {
    factory: Factory,
    election: Option<Election>,
    shard_group: Option<ShardGroup>,
    drain_timeout: Duration,
    stale_after: Duration,
    #[derive_where(skip(Debug))]
    render_metrics: Option<RenderMetrics>,
    #[cfg(feature = "prometheus")]
    wants_prometheus: bool,
    #[cfg(feature = "admin")]
    admin: Option<String>,
}

impl Manager {
    /// Sets up a manager, which stops `factory` when it ends.
    pub fn builder(factory: &Factory) -> ManagerBuilder {
        ManagerBuilder {
            factory: factory.clone(),
            election: None,
            shard_group: None,
            drain_timeout: Duration::from_secs(20),
            stale_after: Duration::from_secs(30),
            render_metrics: None,
            #[cfg(feature = "prometheus")]
            wants_prometheus: false,
            #[cfg(feature = "admin")]
            admin: None,
        }
    }
}

impl ManagerBuilder {
    /// Runs the controllers and the leader's tasks only while this replica leads. It takes an
    /// `Election` or an `Option` of one.
    ///
    /// The replica becomes a candidate once all its controllers have synced. A shutdown releases the
    /// Lease even if you have kept a clone of the election.
    pub fn leader_election(self, election: impl Into<Option<Election>>) -> Self {
        Self { election: election.into(), ..self }
    }

    /// Divides the controllers' keys among the replicas of a group. It takes a `ShardGroup` or an
    /// `Option` of one. An election then applies only to the leader's tasks.
    pub fn shard_group(self, group: impl Into<Option<ShardGroup>>) -> Self {
        Self { shard_group: group.into(), ..self }
    }

    /// Sets how long a shutdown waits for the parts before it cancels them. Default: 20 s, which
    /// leaves a pod time to release its Lease.
    pub fn drain_timeout(self, drain_timeout: Duration) -> Self {
        Self { drain_timeout, ..self }
    }

    /// Sets how long an informer may be stale before the manager is not ready. Default: 30 s.
    pub fn stale_after(self, stale_after: Duration) -> Self {
        Self { stale_after, ..self }
    }

    /// Takes the metrics' text from `render`. Use this if your program installs a `metrics`
    /// recorder of its own.
    pub fn metrics_from(self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { render_metrics: Some(Box::new(render)), ..self }
    }

    /// Installs a Prometheus recorder as the process's `metrics` recorder, for
    /// [`Manager::metrics`]. Your own metrics then appear there too. It needs the feature
    /// `prometheus`, and is ignored after [`metrics_from`](Self::metrics_from).
    ///
    /// An informer registers its metrics when it starts, so spawn the manager before the first.
    #[cfg(feature = "prometheus")]
    pub fn prometheus(self) -> Self {
        Self { wants_prometheus: true, ..self }
    }

    /// Serves `/healthz`, `/readyz` and `/metrics` over plain HTTP, with no login. It takes an
    /// address such as `0.0.0.0:8080` or `:8080`, or an `Option` of one. It needs the feature
    /// `admin`, and an address implies [`prometheus`](Self::prometheus).
    #[cfg(feature = "admin")]
    pub fn admin<'a>(self, address: impl Into<Option<&'a str>>) -> Self {
        let admin = address.into().map(str::to_owned);
        Self { wants_prometheus: self.wants_prometheus || admin.is_some(), admin, ..self }
    }

    /// Starts the manager, with no parts yet. This fails if the admin server cannot listen, or if
    /// the Prometheus recorder comes too late: after another recorder, or after an informer.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn(self) -> Result<Manager, Error> {
        #[cfg(feature = "admin")]
        let listener = self.admin.as_deref().map(super::admin::listen).transpose()?;
        let render_metrics = match self.render_metrics {
            #[cfg(feature = "prometheus")]
            None if self.wants_prometheus => Some(super::prometheus::install(&self.factory)?),
            given => given,
        };
        let (state, start_gate, controllers, recorders) = Default::default();
        let supervisor = Arc::new(Supervisor {
            factory: self.factory,
            election: self.election,
            shard_group: self.shard_group.inspect(ShardGroup::add_user),
            drain_timeout: self.drain_timeout,
            stale_after: self.stale_after,
            render_metrics,
            state,
            start_gate,
            controllers,
            recorders,
        });
        supervisor.factory.track(&supervisor);
        tokio::spawn(supervisor.clone().run());
        #[cfg(feature = "admin")]
        if let Some((listener, address)) = listener {
            tokio::spawn(super::admin::serve(listener, supervisor.clone()));
            return Ok(Manager { supervisor, admin_address: Some(address) });
        }
        Ok(Manager { supervisor, admin_address: None })
    }
}
