//! Waiting until the cluster's clients have nothing left to do.

use std::sync::Weak;
use std::time::Duration;

use informer_api::backend::{EMPTY_NAMESPACE, Observer};
use informer_api::{Activity, Collection};
use informer_core::internal::Monitor;
use informer_core::{Phase, SourceStatus, Status};
use tokio::task::yield_now;
use tokio::time::{Instant, timeout};

use super::FakeCluster;
use super::faults::Outcome;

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

#[derive(Clone, Default)]
pub(super) struct Clients {
    informers: Vec<(Monitor, Collection)>,
    work: Vec<Weak<dyn Activity>>,
}

impl Observer for FakeCluster {
    fn informer_started(&self, informer: Monitor, collection: &Collection) {
        let mut state = self.0.lock();
        state.clients.informers.retain(|(other, _)| *other != informer);
        state.clients.informers.push((informer, collection.clone()));
        state.stir();
    }

    fn work_started(&self, work: Weak<dyn Activity>) {
        let mut state = self.0.lock();
        state.clients.work.retain(|other| other.strong_count() > 0);
        state.clients.work.push(work);
        state.stir();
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
    /// It is cancel safe.
    ///
    /// # Panics
    ///
    /// After ten minutes of tokio's clock, or in a hot loop, with a list of what is stuck.
    pub async fn settle(&self) {
        self.settle_within(PATIENCE).await;
    }

    /// Like [`settle`](Self::settle), with another time limit. The time starts afresh whenever a
    /// counted fault hits. It is cancel safe.
    ///
    /// # Panics
    ///
    /// After `limit`, or in a hot loop.
    pub async fn settle_within(&self, limit: Duration) {
        let (stirred, size) = {
            let state = self.0.lock();
            let objects: usize = state.storage.tables.values().map(|table| table.len()).sum();
            (state.stirred.clone(), (objects + state.clients.informers.len()) as u64)
        };
        let (mut since, mut calm_since) = (Instant::now(), Instant::now());
        let mut last = self.look().await;
        let (mut quiet, mut busy) = (0, 0);
        while quiet < QUIET_LOOKS {
            let stirred = stirred.notified();
            let look = self.look().await;
            let has_moved = look.progress != last.progress;
            if look.faults_spent != last.faults_spent {
                since = Instant::now();
            }
            quiet = if has_moved || !look.pending.is_empty() { 0 } else { quiet + 1 };
            if has_moved {
                calm_since = Instant::now();
                busy += look.progress.0 - last.progress.0;
                busy += look.progress.1.saturating_sub(last.progress.1);
                if busy > HOT_LOOP + HOT_LOOP_EACH * size {
                    self.give_up("the work never ends, as in a hot loop", &look);
                }
            } else if !look.pending.is_empty() && look.pending == last.pending {
                let left = limit.saturating_sub(since.elapsed());
                if left.is_zero() {
                    self.give_up(&format!("it has waited for {limit:?}"), &look);
                }
                let nap = (calm_since.elapsed() / 4).min(LONGEST_NAP);
                let nap = look.is_open_ended.then_some(nap).into_iter().chain(look.retry_in).min();
                let _either =
                    timeout(nap.unwrap_or(left).min(left).max(SHORTEST_NAP), stirred).await;
            }
            last = look;
        }
    }

    /// Clients are never called under the cluster's lock, since they call it under theirs.
    async fn look(&self) -> Look {
        yield_now().await;
        let clients = self.0.lock().clients.clone();
        futures_util::future::join_all(clients.informers.iter().map(|each| each.0.flush())).await;
        let mut look = Look::default();
        for (informer, collection) in &clients.informers {
            if let Some(status) = informer.status() {
                self.look_at(&status, collection, &mut look);
            }
        }
        for work in clients.work.iter().filter_map(Weak::upgrade) {
            work.pending().into_iter().for_each(|problem| look.note(problem, None));
            look.progress.1 = look.progress.1.wrapping_add(work.progress());
        }
        let state = self.0.lock();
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
