//! Which keys a controller owes a reconcile, and which of them may run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use informer_core::internal::counter;
use informer_core::{AnyInformer, Key, Unknown};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::input::Cache;
use super::{ControllerPhase, ControllerStatus, ReconcileFailure};
use crate::election::Machine;
use crate::{Priority, QueueOptions, WorkQueue};

/// How long a standby remembers a deleted key, which a dying leader may have missed.
const MISSED_FOR: Duration = Duration::from_secs(600);
/// A fake cluster's `settle()` waits for a retry or a requeue that is due this soon.
const SOON: Duration = Duration::from_secs(1);

pub(super) struct Agenda {
    pub(super) name: Arc<str>,
    pub(super) queue: WorkQueue<Key>,
    soon: Duration,
    /// The primary's first.
    caches: Vec<Box<dyn Cache>>,
    standing: Option<watch::Receiver<Machine>>,
    books: Mutex<Books>,
}

struct Books {
    phase: ControllerPhase,
    /// Keys that came up while another replica led, and that the primary store does not have.
    missed: BTreeMap<Key, Instant>,
    /// Keys that came up while their state was unknown.
    held: BTreeSet<Key>,
    failures: BTreeMap<Key, String>,
    reconciles: u64,
    last: Option<Key>,
}

impl Agenda {
    pub(super) fn new(
        name: String,
        queue: QueueOptions,
        caches: Vec<Box<dyn Cache>>,
        standing: Option<watch::Receiver<Machine>>,
    ) -> Self {
        let (missed, held, failures, reconciles, last) = Default::default();
        let phase = ControllerPhase::Syncing;
        Self {
            soon: queue.debounce.max(SOON),
            queue: WorkQueue::with_options(queue.name(&name)),
            name: name.into(),
            caches,
            standing,
            books: Mutex::new(Books { phase, missed, held, failures, reconciles, last }),
        }
    }

    pub(super) fn informers(&self) -> Vec<AnyInformer> {
        self.caches.iter().map(|cache| cache.informer()).collect()
    }

    pub(super) fn add(&self, key: Key, priority: Priority) {
        let mut books = self.books.lock();
        // In a view of one cluster, two spellings of a key must not run at the same time.
        let found = self.caches[0].find(&key);
        if self.standing.is_none() || books.phase == ControllerPhase::Running {
            self.queue.add(found.unwrap_or(key), priority);
        } else if found.is_none() && books.phase != ControllerPhase::Stopped {
            books.missed.insert(key, Instant::now());
        }
    }

    pub(super) fn add_all(&self) {
        self.caches[0].keys().into_iter().for_each(|key| self.add(key, Priority::Background));
    }

    pub(super) fn enter(&self, phase: ControllerPhase) {
        let mut books = self.books.lock();
        books.phase = phase;
        if phase == ControllerPhase::Running && self.standing.is_some() {
            let missed = std::mem::take(&mut books.missed);
            drop(books);
            missed.into_keys().for_each(|key| self.add(key, Priority::Background));
            self.add_all();
        }
    }

    /// Why a reconciler must not see this key now.
    fn obstacle(&self, key: &Key) -> Option<Unknown> {
        // A namespace or a cluster that joins later syncs in each informer at its own pace.
        let mut others = self.caches[1..].iter().filter_map(|cache| cache.unknown(key));
        self.caches[0].unknown(key).or_else(|| others.find(|why| matches!(why, Unknown::NotSynced)))
    }

    /// Whether the key may run. If not, it is held until it may, or dropped if it is not ours.
    pub(super) fn admit(&self, key: &Key) -> bool {
        let mut books = self.books.lock();
        let obstacle = self.obstacle(key);
        match &obstacle {
            None => _ = books.held.remove(key),
            Some(Unknown::NotWatched) => {
                tracing::debug!(controller = &*self.name, ?key, "skipped: the key is not watched");
                books.held.remove(key);
                books.failures.remove(key);
            }
            Some(_) => _ = books.held.insert(key.clone()),
        }
        obstacle.is_none()
    }

    fn is_freed(&self, key: &Key) -> bool {
        matches!(self.obstacle(key), None | Some(Unknown::NotWatched))
    }

    /// A held key can become known with no event, or with one that a predicate rejects.
    pub(super) fn review(&self) {
        let mut books = self.books.lock();
        books.missed.retain(|_, since| since.elapsed() < MISSED_FOR);
        let freed: Vec<Key> = books.held.iter().filter(|key| self.is_freed(key)).cloned().collect();
        for key in freed {
            books.held.remove(&key);
            self.queue.add(key, Priority::Background);
        }
        // This also keeps the queue's gauges moving while every worker is stuck.
        self.queue.status();
    }

    pub(super) fn record(&self, key: &Key, failure: Option<String>) {
        let result = if failure.is_some() { "error" } else { "ok" };
        let labels = [("controller", &*self.name), ("result", result)];
        counter("informer_reconciles_total", &labels).increment(1);
        let mut books = self.books.lock();
        (books.reconciles, books.last) = (books.reconciles + 1, Some(key.clone()));
        match failure {
            Some(failure) => books.failures.insert(key.clone(), failure),
            None => books.failures.remove(key),
        };
    }

    pub(super) fn status(&self) -> ControllerStatus {
        let primary = self.caches[0].informer().status();
        let books = self.books.lock();
        let failures = books.failures.clone().into_iter();
        // A change that does not decode makes no event, so its key has not come up.
        let held: BTreeSet<Key> = books.held.iter().chain(primary.undecodable()).cloned().collect();
        ControllerStatus {
            phase: books.phase,
            queue: self.queue.status(),
            reconciles: books.reconciles,
            failures: failures.map(|(key, message)| ReconcileFailure { key, message }).collect(),
            held: held.into_iter().collect(),
            election_error: self.standing.as_ref().and_then(|now| now.borrow().error.clone()),
        }
    }
}

impl informer_api::Activity for Agenda {
    fn pending(&self) -> Option<String> {
        let (books, queue) = (self.books.lock(), self.queue.status());
        let standing = self.standing.as_ref().map(|standing| standing.borrow());
        let is_busy = match books.phase {
            ControllerPhase::Syncing => self.informers().iter().all(AnyInformer::is_synced),
            ControllerPhase::Standby => {
                standing.is_some_and(|now| now.term(Instant::now()).is_some() || !now.has_tried)
            }
            ControllerPhase::CatchingUp | ControllerPhase::Draining => true,
            ControllerPhase::Running => {
                !queue.is_idle()
                    || self.queue.has_timer_within(self.soon)
                    || books.held.iter().any(|key| self.is_freed(key))
            }
            ControllerPhase::Stopped => false,
        };
        is_busy.then(|| {
            let Books { phase, reconciles, last, failures, .. } = &*books;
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
        let is_running = self.books.lock().phase == ControllerPhase::Running;
        if is_running { self.queue.pending_retries(self.soon, since_fault) } else { 0 }
    }

    fn progress(&self) -> u64 {
        self.books.lock().reconciles
    }
}
