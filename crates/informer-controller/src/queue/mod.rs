//! The work queue: a tokio handle on a synchronous state.

mod meters;
mod options;
mod state;
mod status;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::meters::Meters;
pub use self::options::QueueOptions;
use self::state::{Outcome, State};
pub use self::status::QueueStatus;

/// Why a key is queued, which decides how soon it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Something changed just now.
    Live,
    /// An initial list, a resync or a timer.
    Background,
}

impl Priority {
    /// The higher of the two.
    fn or(self, other: Self) -> Self {
        if self == Self::Live { self } else { other }
    }
}

/// Hands keys to workers, each key to one worker at a time.
///
/// - A key has at most one pending run. Adding it again keeps the earlier time and the higher
///   priority, so an add overtakes a timer or a backoff and replaces it.
/// - A key added while it is in work runs again afterwards.
/// - Keys of one priority run in the order in which they became ready. Live keys go first, but
///   every fifth turn is for a background key, so neither kind starves.
///
/// Clones share the queue, and nothing runs in the background. Dropping a handle does not end the
/// workers: [`close`](Self::close) does.
///
/// ```
/// use informer_controller::{Priority, WorkQueue};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let queue = WorkQueue::new();
/// queue.add("listed", Priority::Background);
/// queue.add("changed", Priority::Live);
/// queue.add("changed", Priority::Live);
/// queue.close();
///
/// let mut seen = Vec::new();
/// while let Some(work) = queue.recv().await {
///     seen.push(*work.key());
///     work.done(); // or `work.retry()`
/// }
/// assert_eq!(seen, ["changed", "listed"]);
/// # }
/// ```
///
/// # Metrics
///
/// With the `metrics` feature, a queue reports to the recorder that is installed when it is made,
/// with its name as the label `queue`. Gauges are set on every call, `status` included.
///
/// | `informer_queue_…` | Type |
/// | --- | --- |
/// | `depth`, `oldest_age_seconds`, `in_work`, `delayed` | Gauge: see [`QueueStatus`] |
/// | `adds_total`, `retries_total` | Counter of calls |
/// | `wait_duration_seconds`, `work_duration_seconds` | Histogram: ready to taken, taken to released |
pub struct WorkQueue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    origin: Instant,
    changed: Notify,
    meters: Meters,
}

impl<K: Clone + Eq + Hash> WorkQueue<K> {
    /// A queue with the default [`QueueOptions`].
    pub fn new() -> Self {
        Self::with_options(QueueOptions::default())
    }

    /// A queue with these options.
    pub fn with_options(options: QueueOptions) -> Self {
        Self(Arc::new(Shared {
            meters: Meters::new(&options.name),
            state: Mutex::new(State::new(options)),
            origin: Instant::now(),
            changed: Notify::new(),
        }))
    }

    /// Queues a key to run now, or for a live key after the debounce, if there is one.
    pub fn add(&self, key: K, priority: Priority) {
        self.0.meters.adds.increment(1);
        self.change(|state| state.add(key, priority));
    }

    /// Queues a key to run after `delay`, unless it is due sooner.
    pub fn add_after(&self, key: K, priority: Priority, delay: Duration) {
        self.0.meters.adds.increment(1);
        self.change(|state| state.add_after(key, priority, delay));
    }

    /// Forgets a key's failures, as [`Work::done`] does. A pending run stays.
    pub fn forget(&self, key: &K) {
        self.with_state(|state| state.forget(key));
    }

    /// Waits for a key to work on. `None` means that the queue is closed and has no more.
    ///
    /// Cancel safe: a key is taken only in the poll that returns it.
    pub async fn recv(&self) -> Option<Work<K>> {
        loop {
            // Made before the look, so that a change just after it is not missed.
            let changed = self.0.changed.notified();
            let ((taken, exhausted), status) =
                self.with_state(|state| (state.take(), state.is_exhausted()));
            if let Some(taken) = taken {
                self.0.meters.wait_duration.record(taken.waited);
                return Some(Work {
                    queue: self.clone(),
                    key: taken.key,
                    priority: taken.priority,
                    failures: taken.failures,
                    started: Instant::now(),
                    outcome: Outcome::Dropped,
                });
            }
            match status.next_due_in {
                _ if exhausted => return None,
                Some(delay) => _ = timeout(delay, changed).await,
                None => changed.await,
            }
        }
    }

    /// Starts draining. Keys that are due, or only held by the debounce, are still handed out.
    /// Timers and retries are dropped, and later adds are ignored.
    ///
    /// Await [`idle`](Self::idle) for the end of the drain.
    pub fn close(&self) {
        self.change(State::close);
    }

    /// Waits until nothing is ready or in work. Delayed keys do not count. Cancel safe.
    pub async fn idle(&self) {
        loop {
            let changed = self.0.changed.notified();
            if self.status().is_idle() {
                return;
            }
            changed.await;
        }
    }

    /// The queue as it is now.
    pub fn status(&self) -> QueueStatus {
        self.with_state(|_| ()).1
    }

    /// Whether a timer or a debounce ends within `soon`. Retries do not count.
    pub(crate) fn has_timer_within(&self, soon: Duration) -> bool {
        self.with_state(|state| state.has_timer_within(soon)).0
    }

    /// Counts the retries that a fake cluster's `settle()` waits for.
    pub(crate) fn pending_retries(&self, soon: Duration, since_fault: Option<Duration>) -> usize {
        self.with_state(|state| state.pending_retries(soon, since_fault)).0
    }

    fn change(&self, change: impl FnOnce(&mut State<K>)) {
        self.with_state(change);
        self.0.changed.notify_waiters();
    }

    fn with_state<R>(&self, act: impl FnOnce(&mut State<K>) -> R) -> (R, QueueStatus) {
        let mut state = self.0.state.lock();
        state.advance(self.0.origin.elapsed());
        let result = act(&mut state);
        let status = state.status();
        // Under the lock, so that an older status cannot overwrite a newer one.
        self.0.meters.set_gauges(&status);
        (result, status)
    }
}

impl<K> Clone for WorkQueue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash> Default for WorkQueue<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Clone + Eq + Hash> fmt::Debug for WorkQueue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkQueue").field(&self.status()).finish()
    }
}

/// A key in work. No other worker gets it while this exists.
///
/// Dropping it, also in a panic or a cancellation, releases the key as neither a success nor a
/// failure: it keeps its count of failures and runs again only if it is added.
#[derive(Debug)]
#[must_use = "dropping it releases the key"]
pub struct Work<K: Clone + Eq + Hash> {
    queue: WorkQueue<K>,
    key: K,
    priority: Priority,
    failures: u32,
    started: Instant,
    outcome: Outcome,
}

impl<K: Clone + Eq + Hash> Work<K> {
    /// The key.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The priority at which it ran.
    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// How often the key has been retried since its last success.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Releases the key as a success, which resets its backoff.
    pub fn done(mut self) {
        self.outcome = Outcome::Done;
    }

    /// Releases the key as a failure. It runs again at the same priority, once its backoff has
    /// passed and the limit on retries allows.
    pub fn retry(mut self) {
        self.queue.0.meters.retries.increment(1);
        self.outcome = Outcome::Retry(self.priority);
    }
}

impl<K: Clone + Eq + Hash> Drop for Work<K> {
    fn drop(&mut self) {
        self.queue.0.meters.work_duration.record(self.started.elapsed());
        self.queue.change(|state| state.release(&self.key, self.outcome));
    }
}
