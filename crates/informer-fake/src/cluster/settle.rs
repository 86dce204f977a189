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

/// The time limit of `settle()`. It is longer than an informer needs to notice a hung watch and
/// reconnect.
const DEFAULT_LIMIT: Duration = Duration::from_secs(600);
const MIN_SLEEP: Duration = Duration::from_millis(1);
const MAX_SLEEP: Duration = Duration::from_secs(5);
/// How many checks in a row must find nothing to do. One is not enough, since work can pass from
/// one client to another in the middle of a check.
const QUIET_CHECKS: u32 = 3;
/// If one wait sees more requests, changes and pieces of work than this, it reports a hot loop.
const HOT_LOOP_LIMIT: u64 = 5000;
/// The limit grows by this for each object and informer that exists when the wait starts.
const HOT_LOOP_PER_OBJECT: u64 = 20;
/// The limit grows by this for each piece of failed work, to cover its retries and their requests.
const HOT_LOOP_PER_RETRY: u64 = 200;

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

/// The result of checking every client once.
#[derive(Default)]
struct Check {
    /// A description of each thing that has not settled.
    pending: Vec<String>,
    /// The time until the earliest retry of an informer in `pending`.
    retry_in: Option<Duration>,
    /// True if something in `pending` has no known due time, so that it must be polled.
    has_untimed_work: bool,
    /// The cluster's count of requests and changes, and the total progress of the tracked work.
    progress: (u64, u64),
    fault_hits: u64,
    /// How many retries of tracked work are waited for.
    retries: u64,
    /// The collections that the informers' sources read.
    read: Vec<Collection>,
}

impl Check {
    fn note(&mut self, problem: String, due_in: Option<Duration>) {
        self.pending.push(problem);
        self.has_untimed_work |= due_in.is_none();
        self.retry_in = self.retry_in.into_iter().chain(due_in).min();
    }
}

impl FakeCluster {
    /// Waits until every informer of this cluster has caught up with it, and every handler, every
    /// stream that another task reads, and all [tracked work](crate::Factory::track) is idle.
    ///
    /// It waits out backoff, hung watches and [counted](crate::Fault::times) faults, which on a
    /// paused clock takes no real time. It does not wait for held events or periodic timers. An
    /// informer that cannot sync because of a fault with no count, a missing type or a bad selector
    /// counts as settled once it has hit that problem. A reconciler's retry is waited for if its
    /// backoff is at most a second, or if a counted or healed fault may have caused it. It is
    /// cancel safe.
    ///
    /// # Panics
    ///
    /// After ten minutes of tokio's clock, or in a hot loop, with a list of what is stuck.
    pub async fn settle(&self) {
        self.settle_within(DEFAULT_LIMIT).await;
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
        let (mut since, mut last_progress_at) = (Instant::now(), Instant::now());
        let start = since;
        let mut last = self.check().await;
        let (mut quiet, mut busy, mut most_retries) = (0, 0, 0);
        while quiet < QUIET_CHECKS {
            let activity_signal = activity_signal.notified();
            let check = self.check().await;
            let has_progressed = check.progress != last.progress;
            most_retries = check.retries.max(most_retries);
            if check.fault_hits != last.fault_hits || last.retries > 0 {
                since = Instant::now();
            }
            let is_idle = check.pending.is_empty() && check.retries == 0;
            quiet = if has_progressed || !is_idle { 0 } else { quiet + 1 };
            if has_progressed {
                last_progress_at = Instant::now();
                busy += check.progress.0 - last.progress.0;
                busy += check.progress.1.saturating_sub(last.progress.1);
                if busy
                    > HOT_LOOP_LIMIT
                        + HOT_LOOP_PER_OBJECT * objects
                        + HOT_LOOP_PER_RETRY * most_retries
                {
                    self.give_up("the work never ends, as in a hot loop", &check);
                }
            } else if check.pending.is_empty() && !is_idle {
                let pause = (start.elapsed() / 8).max(MIN_SLEEP);
                let _either =
                    timeout(pause, self.activity_after(check.progress.0 + check.retries)).await;
            } else if !check.pending.is_empty() && check.pending == last.pending {
                let left = limit.saturating_sub(since.elapsed());
                if left.is_zero() {
                    self.give_up(&format!("it has waited for {limit:?}"), &check);
                }
                let pause = (last_progress_at.elapsed() / 4).min(MAX_SLEEP);
                let pause =
                    check.has_untimed_work.then_some(pause).into_iter().chain(check.retry_in).min();
                let _either =
                    timeout(pause.unwrap_or(left).min(left).max(MIN_SLEEP), activity_signal).await;
            }
            last = check;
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

    /// Finds what the clients still have to do. It never calls a client while it holds the
    /// cluster's lock, since clients call the cluster while they hold their own.
    async fn check(&self) -> Check {
        yield_now().await;
        let (clients, fault_ended_at) = {
            let mut state = self.0.lock();
            state.clients.prune();
            (state.clients.clone(), state.faults.ended_at)
        };
        futures_util::future::join_all(clients.informers.iter().map(|each| each.0.flush())).await;
        let (mut check, mut stopped) = (Check::default(), HashSet::new());
        for (informer, collection) in &clients.informers {
            if let Some(status) = informer.status() {
                let before = check.pending.len();
                self.check_informer(&status, collection, &mut check);
                if status.phase() == Phase::Stopped && check.pending.len() == before {
                    stopped.insert(informer);
                }
            }
        }
        check_derived(clients.informers.iter().map(|each| &each.0), &mut check).await;
        for work in clients.work.iter().filter_map(Weak::upgrade) {
            work.pending().into_iter().for_each(|problem| check.note(problem, None));
            check.retries += work.pending_retries(fault_ended_at.map(|at| at.elapsed())) as u64;
            check.progress.1 = check.progress.1.wrapping_add(work.progress());
        }
        let mut state = self.0.lock();
        state.clients.informers.retain(|(informer, _)| !stopped.contains(informer));
        state.faults.keep_only(&check.read);
        state.watches.pending(state.history.version).for_each(|problem| check.note(problem, None));
        state.faults.pending().for_each(|problem| check.note(problem, None));
        (check.progress.0, check.fault_hits) = (state.activity, state.faults.hits);
        check
    }

    fn check_informer(&self, status: &Status, collection: &Collection, check: &mut Check) {
        for source in status.sources() {
            let namespace = source.scope().namespace();
            // Across logical clusters, the request has no namespace and the client filters by it.
            let asked = namespace.filter(|_| collection.logical_cluster().is_none());
            let read = asked.into_iter().fold(collection.clone(), Collection::with_namespace);
            // The factory rejects an empty namespace without sending a request.
            let is_unsent = namespace == Some(EMPTY_NAMESPACE);
            let outcome =
                self.0.lock().faults.outcome(&read).or(is_unsent.then_some(Outcome::Fails));
            check.read.push(read);
            if !is_settled(source, outcome) {
                let why = source.last_error().map_or(String::new(), |error| format!(": {error}"));
                let problem = format!("{} is in phase {:?}{why}", source.name(), source.phase());
                check.note(problem, source.retry_in());
            }
        }
        check_subscribers(status, check);
    }

    fn give_up(&self, why: &str, check: &Check) -> ! {
        let log = self.requests();
        let last = &log[log.len().saturating_sub(8)..];
        let stuck: String = check.pending.iter().map(|problem| format!("\n- {problem}")).collect();
        panic!("the fake cluster does not settle: {why}{stuck}\nits last requests: {last:?}");
    }
}

/// Lets the collections that are derived from these informers, directly or not, take their changes.
async fn check_derived(informers: impl Iterator<Item = &Monitor>, check: &mut Check) {
    let mut level: HashSet<Monitor> = informers.flat_map(Monitor::derived).collect();
    while !level.is_empty() {
        futures_util::future::join_all(level.iter().map(Monitor::flush)).await;
        level.iter().filter_map(Monitor::status).for_each(|it| check_subscribers(&it, check));
        level = level.iter().flat_map(Monitor::derived).collect();
    }
}

fn check_subscribers(status: &Status, check: &mut Check) {
    for subscriber in status.subscribers() {
        if subscriber.runs_in_background() && !subscriber.is_idle() {
            let (name, of, backlog) = (subscriber.name(), status.name(), subscriber.backlog());
            check.note(format!("subscriber {name} of {of} is busy, with {backlog} waiting"), None);
        }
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
