//! A controller's life: sync, wait to lead, catch up, work, drain.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{select_all, try_join_all};
use futures_util::stream::{BoxStream, StreamExt};
use informer_core::internal::jitter;
use informer_core::{AnyInformer, Error, ErrorKind, Handler, Key, Resync};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::ControllerPhase;
use super::agenda::Agenda;
use super::worker::{Reconciler, Worker};
use crate::{Election, Priority, Term};

const REVIEW_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Options {
    pub(super) workers: usize,
    pub(super) period: Duration,
    pub(super) timeout: Duration,
    pub(super) drain_timeout: Duration,
}

pub(super) struct Supervisor {
    pub(super) agenda: Arc<Agenda>,
    pub(super) handlers: Vec<Handler>,
    pub(super) reconciler: Reconciler,
    pub(super) options: Options,
    pub(super) stop: watch::Sender<bool>,
}

impl Supervisor {
    pub(super) async fn run(
        self,
        streams: Vec<BoxStream<'static, Key>>,
        election: Option<Election>,
    ) -> Result<(), Error> {
        let (mut workers, _feeds) = (JoinSet::new(), self.spawn_feeds(streams));
        let informers = self.agenda.informers();
        let served = tokio::select! {
            biased;
            () = self.stop_asked() => Ok(()),
            error = first_to_stop(&informers) => Err(error),
            error = self.serve(&informers, election.as_ref(), &mut workers) => Err(error),
        };
        self.agenda.queue.close();
        if served.is_ok() {
            self.agenda.enter(ControllerPhase::Draining);
            let limit = self.options.drain_timeout;
            if tokio::time::timeout(limit, join(&mut workers)).await.is_err() {
                tracing::warn!(controller = &*self.agenda.name, "not drained after {limit:?}");
            }
        }
        // Only once no reconcile is left may another replica have the lease.
        workers.shutdown().await;
        if let Some(election) = election {
            election.close().await;
        }
        let target = format!("the controller {}", self.agenda.name);
        served.map_err(|cause| {
            let error = Error::new(cause.kind(), cause.to_string()).with_source(cause);
            let error = error.during("run", target);
            tracing::error!("{error}");
            error
        })
    }

    async fn stop_asked(&self) {
        _ = self.stop.subscribe().wait_for(|stop| *stop).await;
    }

    /// Starts whatever adds keys, apart from the handlers.
    fn spawn_feeds(&self, streams: Vec<BoxStream<'static, Key>>) -> JoinSet<()> {
        let mut feeds = JoinSet::new();
        for mut keys in streams {
            let agenda = self.agenda.clone();
            feeds.spawn(async move {
                while let Some(key) = keys.next().await {
                    agenda.add(key, Priority::Live);
                    tokio::task::consume_budget().await;
                }
            });
        }
        let agenda = self.agenda.clone();
        feeds.spawn(async move {
            loop {
                sleep(REVIEW_EVERY).await;
                agenda.review();
            }
        });
        let (agenda, period) = (self.agenda.clone(), self.options.period);
        if !period.is_zero() {
            feeds.spawn(async move {
                loop {
                    sleep(jitter(period, 0.9..1.1, &mut fastrand::Rng::new())).await;
                    agenda.add_all();
                }
            });
        }
        feeds
    }

    /// Keeps workers going whenever they may, and ends only with a failure.
    async fn serve(
        &self,
        informers: &[AnyInformer],
        election: Option<&Election>,
        workers: &mut JoinSet<()>,
    ) -> Error {
        let informers_synced = try_join_all(informers.iter().map(AnyInformer::synced));
        let handlers_synced = try_join_all(self.handlers.iter().map(Handler::synced));
        if let Err(error) = tokio::try_join!(informers_synced, handlers_synced) {
            return error;
        }
        let Some(election) = election else {
            self.spawn_workers(workers, None);
            return std::future::pending().await;
        };
        loop {
            self.agenda.enter(ControllerPhase::Standby);
            // Each has cancelled its reconcile by itself, at the end of its term.
            join(workers).await;
            let term = election.term().await;
            self.agenda.enter(ControllerPhase::CatchingUp);
            // A warm cache may still lack the last leader's last writes.
            let lists = informers.iter().map(|informer| informer.resync(Resync::FromServer));
            match term.run(try_join_all(lists)).await {
                Some(Ok(_)) => self.spawn_workers(workers, Some(&term)),
                Some(Err(error)) => return error,
                None => {}
            }
            term.over().await;
        }
    }

    fn spawn_workers(&self, workers: &mut JoinSet<()>, term: Option<&Term>) {
        self.agenda.enter(ControllerPhase::Running);
        for _ in 0..self.options.workers {
            let (agenda, reconciler) = (self.agenda.clone(), self.reconciler.clone());
            let (timeout, term) = (self.options.timeout, term.cloned());
            workers.spawn(Worker { agenda, reconciler, timeout, term }.run());
        }
    }
}

/// The handlers would otherwise keep their informers running.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.handlers.iter().for_each(Handler::remove);
        self.agenda.enter(ControllerPhase::Stopped);
    }
}

async fn join(workers: &mut JoinSet<()>) {
    while workers.join_next().await.is_some() {}
}

/// A stopped informer's store stays as it was, which is nothing to reconcile from.
async fn first_to_stop(informers: &[AnyInformer]) -> Error {
    let stops = informers.iter().map(|informer| Box::pin(informer.stopped()));
    let name = informers[select_all(stops).await.1].name();
    Error::new(ErrorKind::Stopped, format!("the informer for {name} has been stopped"))
}
