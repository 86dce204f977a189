//! Tracks which keys a controller has to reconcile, and which of them may run now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use informer_core::internal::counter;
use informer_core::{AnyInformer, Informer, Key, Lookup, Unknown};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::status::{ControllerPhase, ControllerStatus, ReconcileFailure};
use crate::election::Machine;
use crate::{Priority, QueueOptions, WorkQueue};

/// How long a standby remembers the key of a deleted object. The leader may have died before it
/// reconciled that key.
const KEEP_MISSED_FOR: Duration = Duration::from_secs(600);
/// A fake cluster's `settle()` waits for a retry or a requeue that is due this soon.
const SETTLE_WINDOW: Duration = Duration::from_secs(1);

/// The work queue, the keys that are kept out of it for now, and the results so far. The handlers,
/// the workers and the user's handle share it.
pub(super) struct KeyTracker {
    pub(super) name: Arc<str>,
    pub(super) queue: WorkQueue<Key>,
    /// [`SETTLE_WINDOW`], or the debounce if that is longer.
    settle_window: Duration,
    /// One for each input. The first is the primary informer.
    caches: Vec<Box<dyn Cache>>,
    election: Option<watch::Receiver<Machine>>,
    state: Mutex<State>,
}

struct State {
    phase: ControllerPhase,
    /// Keys that were triggered while this replica did not lead, and that the primary store does
    /// not have. A new leader reconciles these as well as everything in the store.
    missed: BTreeMap<Key, Instant>,
    /// Keys that were due while a store could not say whether their object exists.
    held: BTreeSet<Key>,
    failures: BTreeMap<Key, String>,
    reconciles: u64,
    /// The key that was reconciled last, for the message of a `settle()` that gives up.
    last: Option<Key>,
}

impl KeyTracker {
    pub(super) fn new(
        name: String,
        queue: QueueOptions,
        caches: Vec<Box<dyn Cache>>,
        election: Option<watch::Receiver<Machine>>,
    ) -> Self {
        let (missed, held, failures, reconciles, last) = Default::default();
        let phase = ControllerPhase::Syncing;
        Self {
            settle_window: queue.debounce.max(SETTLE_WINDOW),
            queue: WorkQueue::with_options(queue.name(&name)),
            name: name.into(),
            caches,
            election,
            state: Mutex::new(State { phase, missed, held, failures, reconciles, last }),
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

    pub(super) fn add_all(&self) {
        self.caches[0].keys().into_iter().for_each(|key| self.add(key, Priority::Background));
    }

    pub(super) fn set_phase(&self, phase: ControllerPhase) {
        let mut state = self.state.lock();
        state.phase = phase;
        if phase == ControllerPhase::Running && self.election.is_some() {
            let missed = std::mem::take(&mut state.missed);
            drop(state);
            missed.into_keys().for_each(|key| self.add(key, Priority::Background));
            self.add_all();
        }
    }

    /// Why the key cannot be reconciled now: the primary store does not know its state, or another
    /// input has not synced its namespace or cluster.
    fn why_unknown(&self, key: &Key) -> Option<Unknown> {
        // A namespace or a cluster that joins later syncs in each informer at its own pace.
        let mut others = self.caches[1..].iter().filter_map(|cache| cache.unknown(key));
        self.caches[0].unknown(key).or_else(|| others.find(|why| matches!(why, Unknown::NotSynced)))
    }

    /// Whether the key may run. If not, it is held until it may, or dropped if it is not
    /// watched.
    pub(super) fn admit(&self, key: &Key) -> bool {
        let mut state = self.state.lock();
        let why_unknown = self.why_unknown(key);
        match &why_unknown {
            None => _ = state.held.remove(key),
            Some(Unknown::NotWatched) => {
                tracing::debug!(controller = &*self.name, ?key, "skipped: the key is not watched");
                state.held.remove(key);
                state.failures.remove(key);
            }
            Some(_) => _ = state.held.insert(key.clone()),
        }
        why_unknown.is_none()
    }

    fn can_be_released(&self, key: &Key) -> bool {
        matches!(self.why_unknown(key), None | Some(Unknown::NotWatched))
    }

    /// Queues the held keys whose state is now known, and forgets old missed keys. This runs on a
    /// timer, because a state can become known with no event, or with one that a predicate rejects.
    pub(super) fn recheck(&self) {
        let mut state = self.state.lock();
        state.missed.retain(|_, since| since.elapsed() < KEEP_MISSED_FOR);
        let freed: Vec<Key> =
            state.held.iter().filter(|key| self.can_be_released(key)).cloned().collect();
        for key in freed {
            state.held.remove(&key);
            self.queue.add(key, Priority::Background);
        }
        // Reading the status updates the queue's gauges, even while every worker is stuck.
        self.queue.status();
    }

    /// Records the result of one reconcile.
    pub(super) fn record(&self, key: &Key, failure: Option<String>) {
        let result = if failure.is_some() { "error" } else { "ok" };
        let labels = [("controller", &*self.name), ("result", result)];
        counter("informer_reconciles_total", &labels).increment(1);
        let mut state = self.state.lock();
        (state.reconciles, state.last) = (state.reconciles + 1, Some(key.clone()));
        match failure {
            Some(failure) => state.failures.insert(key.clone(), failure),
            None => state.failures.remove(key),
        };
    }

    pub(super) fn status(&self) -> ControllerStatus {
        let primary = self.caches[0].informer().status();
        let state = self.state.lock();
        let failures = state.failures.clone().into_iter();
        // A change that does not decode causes no event, so its key is not in `held`.
        let held: BTreeSet<Key> = state.held.iter().chain(primary.undecodable()).cloned().collect();
        ControllerStatus {
            phase: state.phase,
            queue: self.queue.status(),
            reconciles: state.reconciles,
            failures: failures.map(|(key, message)| ReconcileFailure { key, message }).collect(),
            held: held.into_iter().collect(),
            election_error: self.election.as_ref().and_then(|it| it.borrow().error.clone()),
        }
    }
}

/// Makes a fake cluster's `settle()` wait until the controller is idle.
impl informer_api::Activity for KeyTracker {
    fn pending(&self) -> Option<String> {
        let (state, queue) = (self.state.lock(), self.queue.status());
        let election = self.election.as_ref().map(|election| election.borrow());
        let is_busy = match state.phase {
            ControllerPhase::Syncing => self.informers().iter().all(AnyInformer::is_synced),
            ControllerPhase::Standby => {
                election.is_some_and(|it| it.term(Instant::now()).is_some() || !it.has_tried)
            }
            ControllerPhase::CatchingUp | ControllerPhase::Draining => true,
            ControllerPhase::Running => {
                !queue.is_idle()
                    || self.queue.has_timer_within(self.settle_window)
                    || state.held.iter().any(|key| self.can_be_released(key))
            }
            ControllerPhase::Stopped => false,
        };
        is_busy.then(|| {
            let State { phase, reconciles, last, failures, .. } = &*state;
            let (name, running) = (&self.name, queue.in_work());
            let mut text = format!(
                "the controller {name} is {phase:?}, with {running} running and {} waiting",
                queue.depth() + queue.delayed()
            );
            text.extend(
                last.iter().map(|key| format!(", after {reconciles} reconciles, last of {key}")),
            );
            text.extend(failures.iter().take(3).map(|(key, why)| format!("; {key} fails: {why}")));
            text
        })
    }

    fn pending_retries(&self, since_fault: Option<Duration>) -> usize {
        let is_running = self.state.lock().phase == ControllerPhase::Running;
        if is_running { self.queue.pending_retries(self.settle_window, since_fault) } else { 0 }
    }

    fn progress(&self) -> u64 {
        self.state.lock().reconciles
    }
}

/// An input's informer and store, with the value type erased.
pub(super) trait Cache: Send + Sync {
    fn informer(&self) -> AnyInformer;
    fn keys(&self) -> Vec<Key>;
    /// The object's own key, if the store has it. In a view of one cluster, that names the cluster
    /// even if `key` does not.
    fn find(&self, key: &Key) -> Option<Key>;
    /// Why the store cannot say whether the object exists, if it cannot.
    fn unknown(&self, key: &Key) -> Option<Unknown>;
}

impl<T: Send + Sync + 'static> Cache for Informer<T> {
    fn informer(&self) -> AnyInformer {
        self.into()
    }

    fn keys(&self) -> Vec<Key> {
        self.store().keys()
    }

    fn find(&self, key: &Key) -> Option<Key> {
        self.store().get(key).as_ref().map(Key::from)
    }

    fn unknown(&self, key: &Key) -> Option<Unknown> {
        match self.store().lookup(key) {
            Lookup::Unknown(why) => Some(why),
            Lookup::Present(_) | Lookup::Absent => None,
        }
    }
}
