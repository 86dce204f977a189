//! Tracks which keys a controller has to reconcile, and queues each when it may run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use informer_core::internal::{CatchUp, Counter, Histogram, OwnWrite, counter, histogram};
use informer_core::{AnyInformer, Key};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cache::Cache;
use super::holds::{Held, Holds, Unseen, Verdict};
use super::status::{ControllerPhase, ControllerStatus, ReconcileFailure};
use super::worker::{Failure, Retry};
use crate::election::Machine;
use crate::shard_group::{Share, Standing};
use crate::{Priority, QueueOptions, WorkQueue};

/// How long a standby remembers the key of a deleted object. The leader may have died before it
/// reconciled that key.
const KEEP_MISSED_FOR: Duration = Duration::from_secs(600);
/// How long a shutdown waits for a key that is held for its own writes.
const DRAIN_HOLD_LIMIT: Duration = Duration::from_secs(5);

/// The work queue, the keys that are kept out of it for now, and the results so far. The handlers,
/// the workers and the user's handle share it.
pub(super) struct KeyTracker {
    pub(super) name: Arc<str>,
    pub(super) queue: WorkQueue<Key>,
    pub(super) debounce: Duration,
    /// One for each input. The first is the primary informer.
    caches: Arc<[Box<dyn Cache>]>,
    pub(super) election: Option<watch::Receiver<Machine>>,
    pub(super) share: Option<Arc<Share>>,
    runtime: Handle,
    /// Counts the reconciles that succeed, and those that fail.
    results: [Counter; 2],
    durations: Histogram,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) phase: ControllerPhase,
    /// Keys that were triggered while this replica did not lead, and that the primary store does
    /// not have. A new leader reconciles these as well as everything in the store.
    missed: BTreeMap<Key, Instant>,
    pub(super) holds: Holds,
    /// The tasks that wait for writes to be shown.
    tasks: JoinSet<()>,
    pub(super) failures: BTreeMap<Key, String>,
    /// The keys that a failure hook has given up on. Timers and resyncs skip them.
    given_up: HashSet<Key>,
    /// True while it waits for its manager's other controllers to sync.
    pub(super) waits_for_others: bool,
    pub(super) reconciles: u64,
    /// The key that was reconciled last, for the message of a `settle()` that gives up.
    pub(super) last: Option<Key>,
}

impl KeyTracker {
    pub(super) fn new(
        name: String,
        queue: QueueOptions,
        caches: Arc<[Box<dyn Cache>]>,
        election: Option<watch::Receiver<Machine>>,
        share: Option<Arc<Share>>,
    ) -> Self {
        let (missed, tasks, failures, given_up, waits_for_others, reconciles, last) =
            Default::default();
        let (phase, holds) =
            (ControllerPhase::Syncing, Holds::new(&name, caches.clone(), share.clone()));
        let label = ("controller", &*name);
        Self {
            results: ["ok", "error"]
                .map(|result| counter("informer_reconciles_total", &[label, ("result", result)])),
            durations: histogram("informer_reconcile_duration_seconds", &[label]),
            debounce: queue.debounce,
            queue: WorkQueue::with_options(queue.name(&name)),
            name: name.into(),
            caches,
            election,
            share,
            runtime: Handle::current(),
            state: Mutex::new(State {
                phase,
                missed,
                holds,
                tasks,
                failures,
                given_up,
                waits_for_others,
                reconciles,
                last,
            }),
        }
    }

    pub(super) fn informers(&self) -> Vec<AnyInformer> {
        self.caches.iter().map(|cache| cache.informer()).collect()
    }

    pub(super) fn add(&self, key: Key, priority: Priority) {
        let mut state = self.state.lock();
        // In a view of one cluster, a key can be given with or without the cluster. Queue the
        // store's form, so that one object cannot be in two reconciles at once.
        let found = self.caches[0].find(&key);
        if self.election.is_none() || state.phase == ControllerPhase::Running {
            self.queue.add(found.unwrap_or(key), priority);
        } else if found.is_none() && state.phase != ControllerPhase::Stopped {
            state.missed.insert(key, Instant::now());
        }
    }

    /// Adds a key for which nothing has changed, unless a failure hook has given up on it.
    pub(super) fn add_unchanged(&self, key: Key) {
        if !self.state.lock().given_up.contains(&key) {
            self.add(key, Priority::Background);
        }
    }

    pub(super) fn add_all_unchanged(self: &Arc<Self>) {
        self.caches[0].keys().into_iter().for_each(|key| self.add_unchanged(key));
    }

    pub(super) fn add_all(&self) {
        self.caches[0].keys().into_iter().for_each(|key| self.add(key, Priority::Background));
    }

    pub(super) fn set_phase(&self, phase: ControllerPhase) {
        let mut state = self.state.lock();
        state.phase = phase;
        match phase {
            ControllerPhase::Standby => state.holds.catch_ups.clear(),
            ControllerPhase::CatchingUp => {
                state.holds.catch_ups = self.informers().into_iter().map(CatchUp::start).collect();
            }
            ControllerPhase::Running if self.election.is_some() => {
                let missed = std::mem::take(&mut state.missed);
                drop(state);
                missed.into_keys().for_each(|key| self.add(key, Priority::Background));
                self.add_all();
            }
            // The queue is about to be closed, so the workers have to wait for these themselves.
            ControllerPhase::Draining => {
                let held = state.holds.held.iter().filter(|(_, held)| held.reason.is_write());
                held.for_each(|(key, held)| self.queue.add(key.clone(), held.priority));
            }
            ControllerPhase::Stopped => {
                state.tasks.abort_all();
                state.holds.held.clear();
                state.holds.tidy(Instant::now());
            }
            _ => {}
        }
    }

    /// Starts a catch-up for the slots that have come with the gains up to this one, and queues their
    /// keys that the store has. An informer that caches only this replica's share adds them later.
    pub(super) fn slots_gained(&self, share: &Share, gain: u64) {
        let mut state = self.state.lock();
        state.holds.catch_ups = self.informers().into_iter().map(CatchUp::start).collect();
        let before = std::mem::replace(&mut state.holds.known_gain, gain);
        drop(state);
        let is_new = |key: &Key| match share.standing(key) {
            Standing::Ours(gain) => gain > before,
            Standing::NotRenewed => true,
            Standing::Theirs => false,
        };
        let keys = self.caches[0].keys().into_iter().filter(is_new);
        keys.for_each(|key| self.add(key, Priority::Background));
    }

    /// Decides about a key that a worker has taken. If it is held, it is queued again when it may
    /// run.
    pub(super) fn admit(self: &Arc<Self>, key: &Key, priority: Priority) -> Verdict {
        let mut state = self.state.lock();
        let verdict = state.holds.decide(key, priority, Instant::now());
        match verdict {
            Verdict::Run => {}
            Verdict::Drop => {
                tracing::debug!(controller = &*self.name, ?key, "skipped: the key is not watched");
                state.failures.remove(key);
                state.given_up.remove(key);
            }
            Verdict::Hold(_) => self.wait_for_writes(&mut state, key),
        }
        verdict
    }

    /// Whether a shutdown is under way that should wait for this held key.
    pub(super) fn drain_waits_for(&self, key: &Key) -> bool {
        let state = self.state.lock();
        let may_end =
            |held: &Held| held.reason.is_write() && held.since.elapsed() < DRAIN_HOLD_LIMIT;
        // If the key is no longer among the held ones, its hold has just ended.
        state.phase == ControllerPhase::Draining && state.holds.held.get(key).is_none_or(may_end)
    }

    /// Queues the key if it is held and may run now.
    fn reconsider(self: &Arc<Self>, state: &mut State, key: &Key) {
        let Some(priority) = state.holds.held.get(key).map(|held| held.priority) else { return };
        match state.holds.decide(key, priority, Instant::now()) {
            Verdict::Hold(_) => self.wait_for_writes(state, key),
            // A closed queue ignores this. A worker then has the key already.
            Verdict::Run | Verdict::Drop => self.queue.add(key.clone(), priority),
        }
    }

    /// Starts a task that waits until the key's writes are shown, unless there is one.
    fn wait_for_writes(self: &Arc<Self>, state: &mut State, key: &Key) {
        if state.phase == ControllerPhase::Stopped || !state.holds.claim_task(key) {
            return;
        }
        let (tracker, key) = (self.clone(), key.clone());
        let task = async move {
            let mut shown = None;
            loop {
                let next = tracker.state.lock().holds.next_unseen(&key, shown.as_ref());
                let Some(unseen) = next else { break };
                tracker.caches[unseen.input].until_shown(&unseen.write, &unseen.key).await;
                shown = Some(unseen);
            }
            tracker.reconsider(&mut tracker.state.lock(), &key);
        };
        state.tasks.spawn_on(task, &self.runtime);
    }

    /// Records the end of a write that the reconcile of `key` has made.
    pub(super) fn write_ended(self: &Arc<Self>, key: &Key, write: Option<OwnWrite>) {
        let write = write.map(Arc::new);
        let unseen = self.caches.iter().enumerate().filter_map(|(input, cache)| {
            let write = write.clone()?;
            Some(Unseen { input, key: cache.key_of(&write, key.cluster())?, write })
        });
        let unseen = unseen.collect();
        let mut state = self.state.lock();
        state.holds.write_ended(key, unseen);
        self.reconsider(&mut state, key);
    }

    /// Queues the held keys that may run now, and forgets what is no longer needed. This runs on a
    /// timer, because a state can become known with no event, or with one that a predicate rejects.
    pub(super) fn recheck(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if let Some(share) = &self.share {
            let is_ours = |key: &Key| !matches!(share.standing(key), Standing::Theirs);
            state.failures.retain(|key, _| is_ours(key));
            state.given_up.retain(is_ours);
        }
        state.missed.retain(|_, since| since.elapsed() < KEEP_MISSED_FOR);
        let held: Vec<Key> = state.holds.held.keys().cloned().collect();
        held.iter().for_each(|key| self.reconsider(&mut state, key));
        for key in state.holds.tidy(Instant::now()) {
            self.wait_for_writes(&mut state, &key);
        }
        while state.tasks.try_join_next().is_some() {}
        // Reading the status updates the queue's gauges, even while every worker is stuck.
        self.queue.status();
    }

    /// Records the result of one reconcile.
    pub(super) fn record(&self, key: &Key, failure: Option<&Failure>, duration: Duration) {
        self.results[usize::from(failure.is_some())].increment(1);
        self.durations.record(duration);
        let mut state = self.state.lock();
        (state.reconciles, state.last) = (state.reconciles + 1, Some(key.clone()));
        let gives_up = failure.is_some_and(|failure| failure.retry == Retry::OnChange);
        // Nothing would ever remove the entries of a deleted object that is not retried.
        let failure = failure.filter(|_| !gives_up || self.caches[0].find(key).is_some());
        match failure {
            Some(failure) => state.failures.insert(key.clone(), failure.message.clone()),
            None => state.failures.remove(key),
        };
        match gives_up && failure.is_some() {
            true => state.given_up.insert(key.clone()),
            false => state.given_up.remove(key),
        };
    }

    pub(super) fn status(&self) -> ControllerStatus {
        let primary = self.caches[0].informer().status();
        let state = self.state.lock();
        let failures = state.failures.clone().into_iter();
        // A change that does not decode causes no event, so its key is not in `held`.
        let held = state.holds.held.keys().chain(primary.undecodable());
        ControllerStatus {
            phase: state.phase,
            queue: self.queue.status(),
            reconciles: state.reconciles,
            failures: failures.map(|(key, message)| ReconcileFailure { key, message }).collect(),
            held: held.cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            holds: state.holds.status(),
            sources_behind: state
                .holds
                .catch_ups
                .iter()
                .flat_map(CatchUp::behind)
                .cloned()
                .collect(),
            election_error: self.election.as_ref().and_then(|it| it.borrow().error.clone()),
        }
    }
}
