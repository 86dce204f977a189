//! The work queue: an async wrapper around `state`, which makes every decision.

mod meters;
mod options;
mod priority;
mod state;
mod status;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::meters::Meters;
pub use self::options::QueueOptions;
pub use self::priority::Priority;
use self::state::{Outcome, State, Taken};
pub use self::status::QueueStatus;

/// Hands keys to workers, each key to one worker at a time.
///
/// - A key has at most one pending run. Adding it again keeps the earlier time and the higher
///   priority, so an add replaces a timer or a backoff that would have ended later.
/// - A key added while a worker has it runs again afterwards.
/// - Keys of one priority run in the order in which they became ready. Live keys go first, but
///   one turn in five goes to a background key, so live changes cannot starve those.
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
/// | `wait_duration_seconds`, `work_duration_seconds` | Histogram: how long a key waited for a worker, and how long the worker had it |
#[derive_where(Clone)]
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

    /// Queues a key to run now. If a debounce is set, a live key runs after that instead.
    pub fn add(&self, key: K, priority: Priority) {
        self.0.meters.adds.increment(1);
        self.change(|state| state.add(key, priority));
    }

    /// Queues a key to run after `delay`, unless it is due sooner.
    pub fn add_after(&self, key: K, priority: Priority, delay: Duration) {
        self.0.meters.adds.increment(1);
        self.change(|state| state.add_after(key, priority, delay));
    }

    /// Resets a key's count of failures, as [`Work::done`] does. It does not cancel a pending run.
    pub fn forget(&self, key: &K) {
        self.with_state(|state| state.forget(key));
    }

    /// Waits for a key to work on. `None` means that the queue is closed and has no keys left.
    ///
    /// Cancel safe: a key is taken only in the poll that returns it.
    pub async fn recv(&self) -> Option<Work<K>> {
        loop {
            // Created before the state is read, so that a change just afterwards is not missed.
            let changed = self.0.changed.notified();
            let ((taken, exhausted), status) =
                self.with_state(|state| (state.take(), state.is_exhausted()));
            if let Some(taken) = taken {
                self.0.meters.wait_duration.record(taken.waited);
                let (started, outcome) = (Instant::now(), Outcome::Dropped);
                return Some(Work { queue: self.clone(), taken, started, outcome });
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

    /// Waits until no key is ready and no worker has one. Delayed keys do not count. Cancel safe.
    pub async fn idle(&self) {
        loop {
            let changed = self.0.changed.notified();
            if self.status().is_idle() {
                return;
            }
            changed.await;
        }
    }

    /// The queue's current status.
    pub fn status(&self) -> QueueStatus {
        self.with_state(|_| ()).1
    }

    /// Whether a timer or a debounce ends within `window`. Retries do not count.
    pub(crate) fn has_timer_within(&self, window: Duration) -> bool {
        self.with_state(|state| state.has_timer_within(window)).0
    }

    /// Counts the retries that a fake cluster's `settle()` waits for.
    pub(crate) fn pending_retries(&self, window: Duration, since_fault: Option<Duration>) -> usize {
        self.with_state(|state| state.pending_retries(window, since_fault)).0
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

/// A key that a worker has taken. No other worker gets that key while this value exists.
///
/// Dropping it, as a panic or a cancellation does, releases the key as neither a success nor a
/// failure. The key keeps its count of failures, and runs again only if it is added again.
#[derive(Debug)]
#[must_use = "dropping it releases the key"]
pub struct Work<K: Clone + Eq + Hash> {
    queue: WorkQueue<K>,
    taken: Taken<K>,
    started: Instant,
    outcome: Outcome,
}

impl<K: Clone + Eq + Hash> Work<K> {
    /// The key.
    pub fn key(&self) -> &K {
        &self.taken.key
    }

    /// The priority that the key had when it was taken.
    pub fn priority(&self) -> Priority {
        self.taken.priority
    }

    /// How often the key has been retried since its last success.
    pub fn failures(&self) -> u32 {
        self.taken.failures
    }

    /// Releases the key as a success, which resets its backoff.
    pub fn done(mut self) {
        self.outcome = Outcome::Done;
    }

    /// Releases the key as a failure. It runs again at the same priority, once its backoff has
    /// passed and the limit on retries allows.
    pub fn retry(self) {
        self.fail(None);
    }

    /// Like [`retry`](Self::retry), with this delay in place of the backoff.
    pub fn retry_after(self, delay: Duration) {
        self.fail(Some(delay));
    }

    fn fail(mut self, delay: Option<Duration>) {
        self.queue.0.meters.retries.increment(1);
        self.outcome = Outcome::Retry(self.taken.priority, delay);
    }
}

impl<K: Clone + Eq + Hash> Drop for Work<K> {
    fn drop(&mut self) {
        self.queue.0.meters.work_duration.record(self.started.elapsed());
        self.queue.change(|state| state.release(&self.taken.key, self.outcome));
    }
}
