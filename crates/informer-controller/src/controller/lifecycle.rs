//! The task that takes a controller through its phases: it syncs, waits to lead, catches up, runs the
//! workers, and drains the queue.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{FutureExt, select_all, try_join_all};
use futures_util::stream::{BoxStream, StreamExt};
use informer_core::internal::jitter;
use informer_core::{AnyInformer, Error, ErrorKind, Handler, Key};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::failover::{until_all_caught_up, until_keys_can_run};
use super::keys::KeyTracker;
use super::start_gate::GatePass;
use super::status::ControllerPhase;
use super::worker::{Reconciler, Worker};
use crate::shard_group::Share;
use crate::{Election, Priority, ShardGroup, Term};

const RECHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Options {
    pub(super) workers: usize,
    pub(super) period: Duration,
    pub(super) timeout: Duration,
    pub(super) drain_timeout: Duration,
    pub(super) catch_up_timeout: Duration,
    pub(super) waits_for_own_writes: bool,
}

pub(super) struct Lifecycle {
    pub(super) tracker: Arc<KeyTracker>,
    /// Each with whether the controller waits for it to sync.
    pub(super) handlers: Vec<(Handler, bool)>,
    pub(super) reconciler: Reconciler,
    pub(super) options: Options,
    pub(super) start_gate: Option<GatePass>,
    /// If this is set, there is no election.
    pub(super) shard_group: Option<ShardGroup>,
}

impl Lifecycle {
    pub(super) async fn run(
        self,
        streams: Vec<BoxStream<'static, Key>>,
        election: Option<Election>,
        mut must_stop: watch::Receiver<bool>,
    ) -> Result<(), Error> {
        let (mut workers, _triggers) = (JoinSet::new(), self.spawn_triggers(streams));
        let informers = self.tracker.informers();
        let served = tokio::select! {
            biased;
            // This fails if every handle has been dropped, which does not stop a controller.
            true = must_stop.wait_for(|stop| *stop).map(|seen| seen.is_ok()) => Ok(()),
            error = first_to_stop(&informers) => Err(error),
            error = self.serve(&informers, election.as_ref(), &mut workers) => Err(error),
        };
        if served.is_ok() {
            self.tracker.set_phase(ControllerPhase::Draining);
        }
        self.tracker.queue.close();
        if served.is_ok() {
            let limit = self.options.drain_timeout;
            if tokio::time::timeout(limit, join(&mut workers)).await.is_err() {
                tracing::warn!(controller = &*self.tracker.name, "not drained after {limit:?}");
            }
        }
        // Every reconcile must have ended before the lease is released.
        workers.shutdown().await;
        if let Some(election) = election {
            election.close().await;
        }
        if let Some(group) = &self.shard_group {
            group.remove_user().await;
        }
        let target = format!("the controller {}", self.tracker.name);
        served.map_err(|cause| {
            let error = Error::new(cause.kind(), cause.to_string()).during("run", target);
            tracing::error!("{error}");
            error
        })
    }

    /// Starts the tasks that add keys: one for each of the user's streams, and the timers.
    fn spawn_triggers(&self, streams: Vec<BoxStream<'static, Key>>) -> JoinSet<()> {
        let mut triggers = JoinSet::new();
        for mut keys in streams {
            let tracker = self.tracker.clone();
            triggers.spawn(async move {
                while let Some(key) = keys.next().await {
                    tracker.add(key, Priority::Live);
                    tokio::task::consume_budget().await;
                }
            });
        }
        triggers.spawn(repeat(self.tracker.clone(), KeyTracker::recheck, || RECHECK_EVERY));
        let period = self.options.period;
        if !period.is_zero() {
            let delay = move || jitter(period, 0.9..1.1, &mut fastrand::Rng::new());
            triggers.spawn(repeat(self.tracker.clone(), KeyTracker::add_all_unchanged, delay));
        }
        triggers
    }

    /// Waits for the inputs to sync, and then runs workers: always, or with an election during each
    /// term. It returns only if an input fails to sync, or the shard group cannot be joined.
    async fn serve(
        &self,
        informers: &[AnyInformer],
        election: Option<&Election>,
        workers: &mut JoinSet<()>,
    ) -> Error {
        // In a set of clusters that can change, each key waits only for its own cluster.
        let informers = informers.iter().filter(|informer| !informer.has_changing_clusters());
        let handlers = self.handlers.iter().filter(|(_, must_sync)| *must_sync);
        let informers_synced = try_join_all(informers.map(AnyInformer::synced));
        let handlers_synced = try_join_all(handlers.map(|(handler, _)| handler.synced()));
        if let Err(error) = tokio::try_join!(informers_synced, handlers_synced) {
            return error;
        }
        if let Some(gate) = &self.start_gate {
            gate.arrive();
            if election.is_some() || self.shard_group.is_some() {
                self.tracker.state.lock().waits_for_others = true;
                gate.all_arrived().await;
            }
        }
        if let Some(election) = election {
            return self.serve_as_leader(election, workers).await;
        }
        self.spawn_workers(workers, None);
        let Some(group) = &self.shard_group else { return std::future::pending().await };
        group.join();
        tokio::select! {
            error = group.failure() => error,
            error = self.follow_gains(group.share()) => error,
        }
    }

    /// How long a catch-up may take. If no replica can read the input, each step aside only
    /// interrupts the other controllers, so it happens ever more seldom.
    fn catch_up_timeout(&self, steps_aside: u32) -> Duration {
        self.options.catch_up_timeout.saturating_mul(1 << steps_aside.min(5))
    }

    /// Catches up after each gain of slots, or leaves them to the other replicas. It never returns.
    async fn follow_gains(&self, share: &Share) -> Error {
        let (tracker, mut gains, mut steps_aside) = (&self.tracker, share.announced.subscribe(), 0);
        loop {
            let gain = *gains.borrow_and_update();
            let catch_up = async {
                if gain > 0 {
                    tracker.slots_gained(share, gain);
                }
                match until_keys_can_run(tracker, self.catch_up_timeout(steps_aside)).await {
                    Ok(()) => {
                        steps_aside = 0;
                        until_all_caught_up(tracker).await;
                        tracker.state.lock().holds.caught_up_gain = gain;
                        tracker.recheck();
                    }
                    Err(why) => {
                        tracing::warn!(controller = &*tracker.name, "stepping aside: {why}");
                        steps_aside += 1;
                        share.step_aside();
                    }
                }
                std::future::pending().await
            };
            tokio::select! { biased; _ = gains.changed() => {} () = catch_up => {} }
        }
    }

    /// Runs workers during each term. It never returns.
    async fn serve_as_leader(&self, election: &Election, workers: &mut JoinSet<()>) -> Error {
        let mut steps_aside = 0;
        loop {
            self.tracker.set_phase(ControllerPhase::Standby);
            // The last term's workers cancel their reconciles and end by themselves.
            join(workers).await;
            let term = election.term().await;
            self.tracker.set_phase(ControllerPhase::CatchingUp);
            let timeout = self.catch_up_timeout(steps_aside);
            match term.run(until_keys_can_run(&self.tracker, timeout)).await {
                Some(Ok(())) => {
                    steps_aside = 0;
                    self.spawn_workers(workers, Some(&term));
                    term.run(until_all_caught_up(&self.tracker)).await;
                }
                Some(Err(why)) => {
                    tracing::warn!(controller = &*self.tracker.name, "stepping aside: {why}");
                    steps_aside += 1;
                    term.step_aside();
                }
                None => {}
            }
            term.over().await;
        }
    }

    fn spawn_workers(&self, workers: &mut JoinSet<()>, term: Option<&Term>) {
        self.tracker.set_phase(ControllerPhase::Running);
        for _ in 0..self.options.workers {
            let (tracker, reconciler) = (self.tracker.clone(), self.reconciler.clone());
            let Options { timeout, waits_for_own_writes, .. } = self.options;
            let term = term.cloned();
            workers
                .spawn(Worker { tracker, reconciler, timeout, waits_for_own_writes, term }.run());
        }
    }
}

/// Removes the handlers, which would otherwise keep their informers running.
impl Drop for Lifecycle {
    fn drop(&mut self) {
        self.handlers.iter().for_each(|(handler, _)| handler.remove());
        self.tracker.set_phase(ControllerPhase::Stopped);
    }
}

async fn repeat(
    tracker: Arc<KeyTracker>,
    action: fn(&Arc<KeyTracker>),
    delay: impl Fn() -> Duration,
) {
    loop {
        sleep(delay()).await;
        action(&tracker);
    }
}

async fn join(workers: &mut JoinSet<()>) {
    while workers.join_next().await.is_some() {}
}

/// Waits until one of the informers is stopped. Its store then no longer changes, so the controller
/// must not go on reconciling from it.
async fn first_to_stop(informers: &[AnyInformer]) -> Error {
    let stops = informers.iter().map(|informer| Box::pin(informer.stopped()));
    let name = informers[select_all(stops).await.1].name();
    Error::new(ErrorKind::Stopped, format!("the informer for {name} has been stopped"))
}
