//! Waiting until the cluster's clients have nothing left to do.

use std::collections::HashSet;
use std::sync::Weak;
use std::time::Duration;

use informer_api::for_fake::{EMPTY_NAMESPACE, Observer};
use informer_api::{Activity, Collection};
use informer_core::internal::Monitor;
use informer_core::{Phase, SourceStatus, Status};
use tokio::task::yield_now;
use tokio::time::{Instant, timeout};

use super::handle::FakeCluster;
use crate::server::faults::Outcome;

/// Longer than it takes an informer to notice a hung watch and to come back.
const PATIENCE: Duration = Duration::from_secs(600);
const SHORTEST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_secs(5);
/// Work passes from one client to another between two looks, so one quiet look proves little.
const QUIET_LOOKS: u32 = 3;
/// More requests, changes and pieces of work than this in one wait are a hot loop.
const HOT_LOOP: u64 = 5000;
/// Each object and informer that is there at the start allows this many more.
const HOT_LOOP_EACH: u64 = 20;
/// Each piece of failed work allows this many more, for its attempts and their requests.
const HOT_LOOP_RETRY: u64 = 200;

impl Observer for FakeCluster {
    fn informer_started(&self, informer: Monitor, collection: &Collection) {
        let mut state = self.0.lock();
        state.clients.prune_if_due();
        state.clients.informers.push((informer, collection.clone()));
        state.note_activity();
    }

    fn work_started(&self, work: Weak<dyn Activity>) {
        let mut state = self.0.lock();
        state.clients.prune_if_due();
        state.clients.work.push(work);
        state.note_activity();
    }
}

/// What one look at every client found.
#[derive(Default)]
struct Look {
    pending: Vec<String>,
    /// The time until the first retry that is waited for.
    retry_in: Option<Duration>,
    /// Whether something pending has no known time.
    is_open_ended: bool,
    /// The counts of the cluster's activity and of the work done.
    progress: (u64, u64),
    faults_spent: u64,
    /// How many retries of tracked work are waited for.
    retries: u64,
    /// What the informers' sources read.
    read: Vec<Collection>,
}

impl Look {
    fn note(&mut self, problem: String, due_in: Option<Duration>) {
        self.pending.push(problem);
        self.is_open_ended |= due_in.is_none();
        self.retry_in = self.retry_in.into_iter().chain(due_in).min();
    }
}

impl FakeCluster {
    /// Waits until every informer of this cluster has caught up with it, and every handler, every
    /// stream that another task reads, and all [tracked work](crate::Factory::track) is idle.
    ///
    /// It waits out backoff, hung watches and counted faults, which on a paused clock takes no
    /// real time. It does not wait for held events or periodic timers. An informer that a lasting
    /// fault, a missing type or a bad selector keeps out is settled once it has run into that.
    /// A reconciler's retry is waited for if its backoff is at most a second, or if a counted fault
    /// or one that has been healed may have caused it. It is cancel safe.
    ///
    /// # Panics
    ///
    /// After ten minutes of tokio's clock, or in a hot loop, with a list of what is stuck.
    pub async fn settle(&self) {
        self.settle_within(PATIENCE).await;
    }

    /// Like [`settle`](Self::settle), with another time limit. The time starts afresh whenever a
    /// counted fault hits, and does not run while retries are waited for. It is cancel safe.
    ///
    /// # Panics
    ///
    /// After `limit`, or in a hot loop.
    pub async fn settle_within(&self, limit: Duration) {
        let (activity_signal, objects) = {
            let state = self.0.lock();
            let objects: usize = state.storage.tables.values().map(|table| table.len()).sum();
            (state.activity_signal.clone(), (objects + state.clients.informers.len()) as u64)
        };
        let (mut since, mut calm_since) = (Instant::now(), Instant::now());
        let start = since;
        let mut last = self.look().await;
        let (mut quiet, mut busy, mut most_retries) = (0, 0, 0);
        while quiet < QUIET_LOOKS {
            let activity_signal = activity_signal.notified();
            let look = self.look().await;
            let has_moved = look.progress != last.progress;
            most_retries = look.retries.max(most_retries);
            if look.faults_spent != last.faults_spent || last.retries > 0 {
                since = Instant::now();
            }
            let is_idle = look.pending.is_empty() && look.retries == 0;
            quiet = if has_moved || !is_idle { 0 } else { quiet + 1 };
            if has_moved {
                calm_since = Instant::now();
                busy += look.progress.0 - last.progress.0;
                busy += look.progress.1.saturating_sub(last.progress.1);
                if busy > HOT_LOOP + HOT_LOOP_EACH * objects + HOT_LOOP_RETRY * most_retries {
                    self.give_up("the work never ends, as in a hot loop", &look);
                }
            } else if look.pending.is_empty() && !is_idle {
                let nap = (start.elapsed() / 8).max(SHORTEST_NAP);
                let _either =
                    timeout(nap, self.activity_after(look.progress.0 + look.retries)).await;
            } else if !look.pending.is_empty() && look.pending == last.pending {
                let left = limit.saturating_sub(since.elapsed());
                if left.is_zero() {
                    self.give_up(&format!("it has waited for {limit:?}"), &look);
                }
                let nap = (calm_since.elapsed() / 4).min(LONGEST_NAP);
                let nap = look.is_open_ended.then_some(nap).into_iter().chain(look.retry_in).min();
                let _either =
                    timeout(nap.unwrap_or(left).min(left).max(SHORTEST_NAP), activity_signal).await;
            }
            last = look;
        }
    }

    /// Waits until the count of requests and changes has reached `count`.
    async fn activity_after(&self, count: u64) {
        let activity_signal = self.0.lock().activity_signal.clone();
        loop {
            let activity_signal = activity_signal.notified();
            if self.0.lock().activity >= count {
                return;
            }
            activity_signal.await;
        }
    }

    /// How many entries the cluster holds about its clients.
    #[cfg(test)]
    pub(crate) fn remembered(&self) -> usize {
        let state = self.0.lock();
        state.clients.informers.len() + state.clients.work.len() + state.faults.remembered()
    }

    /// Clients are never called under the cluster's lock, since they call it under theirs.
    async fn look(&self) -> Look {
        yield_now().await;
        let (clients, fault_passed_at) = {
            let mut state = self.0.lock();
            state.clients.prune();
            (state.clients.clone(), state.faults.passed_at)
        };
        futures_util::future::join_all(clients.informers.iter().map(|each| each.0.flush())).await;
        let (mut look, mut stopped) = (Look::default(), HashSet::new());
        for (informer, collection) in &clients.informers {
            if let Some(status) = informer.status() {
                let before = look.pending.len();
                self.look_at(&status, collection, &mut look);
                if status.phase() == Phase::Stopped && look.pending.len() == before {
                    stopped.insert(informer);
                }
            }
        }
        for work in clients.work.iter().filter_map(Weak::upgrade) {
            work.pending().into_iter().for_each(|problem| look.note(problem, None));
            look.retries += work.pending_retries(fault_passed_at.map(|at| at.elapsed())) as u64;
            look.progress.1 = look.progress.1.wrapping_add(work.progress());
        }
        let mut state = self.0.lock();
        state.clients.informers.retain(|(informer, _)| !stopped.contains(informer));
        state.faults.keep_only(&look.read);
        state.watches.pending(state.history.version).for_each(|problem| look.note(problem, None));
        state.faults.pending().for_each(|problem| look.note(problem, None));
        (look.progress.0, look.faults_spent) = (state.activity, state.faults.spent);
        look
    }

    fn look_at(&self, status: &Status, collection: &Collection, look: &mut Look) {
        for source in status.sources() {
            let namespace = source.scope().namespace();
            // Across logical clusters, the client picks the namespace out by itself.
            let asked = namespace.filter(|_| collection.logical_cluster().is_none());
            let read = asked.into_iter().fold(collection.clone(), Collection::with_namespace);
            // The factory fails an empty namespace by itself, with no request.
            let is_unsent = namespace == Some(EMPTY_NAMESPACE);
            let outcome =
                self.0.lock().faults.outcome(&read).or(is_unsent.then_some(Outcome::Fails));
            look.read.push(read);
            if !is_settled(source, outcome) {
                let why = source.last_error().map_or(String::new(), |error| format!(": {error}"));
                let problem = format!("{} is in phase {:?}{why}", source.name(), source.phase());
                look.note(problem, source.retry_in());
            }
        }
        for subscriber in status.subscribers() {
            if subscriber.runs_in_background() && !subscriber.is_idle() {
                let (name, of, backlog) = (subscriber.name(), status.name(), subscriber.backlog());
                look.note(
                    format!("subscriber {name} of {of} is busy, with {backlog} waiting"),
                    None,
                );
            }
        }
    }

    fn give_up(&self, why: &str, look: &Look) -> ! {
        let log = self.requests();
        let last = &log[log.len().saturating_sub(8)..];
        let stuck: String = look.pending.iter().map(|problem| format!("\n- {problem}")).collect();
        panic!("the fake cluster does not settle: {why}{stuck}\nits last requests: {last:?}");
    }
}

fn is_settled(source: &SourceStatus, outcome: Option<Outcome>) -> bool {
    match (source.phase(), outcome) {
        (Phase::Stopped, _) | (_, Some(Outcome::Hangs)) => true,
        (Phase::Watching, _) => source.stale_for().is_none(),
        (_, Some(Outcome::Fails)) => source.retry_in().is_some(),
        (_, None) => false,
    }
}
