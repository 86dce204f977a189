//! The work queue's state and all its decisions. It is synchronous and reads no clock.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use derive_where::derive_where;
use informer_core::internal::Backoff;

use super::options::QueueOptions;
use super::priority::Priority;
use super::status::QueueStatus;

/// How many live keys in a row may be taken while a background key waits.
const MAX_LIVE_STREAK: u32 = 4;

/// After more than this many failures in a row, `pending_retries` treats a key as failing
/// permanently, however short its backoff is.
const MAX_TRANSIENT_FAILURES: u32 = 20;

/// Time since the queue was made. Unlike an `Instant` it can saturate.
pub(super) type Time = Duration;

/// What keys are sorted by: a time, and then a serial number that breaks ties.
type Position = (Time, u64);

#[derive_where(Default)]
pub(super) struct State<K> {
    options: QueueOptions,
    now: Time,
    serial: u64,
    /// The keys that have a pending run, are with a worker, or whose last result was a failure.
    entries: HashMap<K, Entry>,
    /// The keys that wait for a worker: one map for each [`Priority`].
    ready: [BTreeMap<Position, K>; 2],
    /// The keys that wait for a timer or a debounce, by when that ends.
    timers: BTreeMap<Position, K>,
    /// The keys that wait for a retry, by when their backoff ends. Each takes its token from the
    /// rate limiter only then. If it took the token earlier and an add then replaced the retry,
    /// the unused token would still delay other keys.
    backoffs: BTreeMap<Position, K>,
    live_streak: u32,
    closed: bool,
    in_work: usize,
    /// How many entries are in [`Next::AfterWork`].
    after_work: usize,
    /// How many entries are in [`Next::Delayed`].
    delayed: usize,
    retries: u64,
}

#[derive(Default)]
struct Entry {
    next: Option<(Next, Priority)>,
    in_work: bool,
    failures: u32,
    /// When a worker last took the key.
    taken_at: Time,
}

/// A key's one pending run.
#[derive(Clone, Copy)]
enum Next {
    Delayed(Wait),
    Ready(Position),
    /// The run is due, but a worker still has the key.
    AfterWork,
}

/// What a delayed key waits for. It becomes ready when its timer or its backoff ends, whichever
/// is first.
#[derive(Clone, Copy, Default)]
struct Wait {
    timer: Option<Position>,
    backoff: Option<Position>,
    /// True if the timer is the debounce of a live change, which must run even if the queue closes.
    debounced: bool,
}

enum Delay {
    Timer,
    Debounce,
    Backoff,
}

/// A key that has been given to a worker.
#[derive(Debug)]
pub(super) struct Taken<K> {
    pub(super) key: K,
    pub(super) priority: Priority,
    pub(super) failures: u32,
    pub(super) waited: Duration,
}

/// How a worker's turn with a key ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    Done,
    /// With no delay, the key's backoff applies.
    Retry(Priority, Option<Duration>),
    Dropped,
}

impl<K: Clone + Eq + Hash> State<K> {
    pub(super) fn new(options: QueueOptions) -> Self {
        Self { options, ..Self::default() }
    }

    /// Sets the time, and makes ready the delayed keys that are due. Each counts as ready since the
    /// time when it was due, so the result does not depend on how often this is called.
    pub(super) fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        while let Some((due, delay, key)) = self.next_due().filter(|(due, ..)| *due <= self.now) {
            let key = key.clone();
            if matches!(delay, Delay::Backoff) {
                self.options.retry_limiter.take(due);
            }
            self.make_ready(key, Priority::Background, due);
        }
    }

    fn next_due(&self) -> Option<(Time, Delay, &K)> {
        let allowed = self.options.retry_limiter.available_at();
        let timer = self.timers.first_key_value().map(|((due, _), key)| (*due, Delay::Timer, key));
        let backoff = (self.backoffs.first_key_value())
            .map(|((due, _), key)| (allowed.max(*due), Delay::Backoff, key));
        timer.into_iter().chain(backoff).min_by_key(|(due, ..)| *due)
    }

    pub(super) fn add(&mut self, key: K, priority: Priority) {
        match priority {
            Priority::Live => self.delay(key, priority, self.options.debounce, Delay::Debounce),
            Priority::Background => self.add_after(key, priority, Duration::ZERO),
        }
    }

    pub(super) fn add_after(&mut self, key: K, priority: Priority, delay: Duration) {
        self.delay(key, priority, delay, Delay::Timer);
    }

    fn delay(&mut self, key: K, priority: Priority, by: Duration, kind: Delay) {
        if self.closed {
            return;
        }
        let position = self.position(self.now.saturating_add(by));
        let entry = self.entries.entry(key.clone()).or_default();
        let at_once = by.is_zero() && !matches!(kind, Delay::Backoff);
        let (mut wait, priority) = match entry.next {
            None if !at_once => {
                self.delayed += 1;
                (Wait::default(), priority)
            }
            Some((Next::Delayed(wait), old)) if !at_once => (wait, priority.higher(old)),
            _ => return self.make_ready(key, priority, self.now),
        };
        wait.debounced |= matches!(kind, Delay::Debounce);
        let (slot, keys) = match kind {
            Delay::Backoff => (&mut wait.backoff, &mut self.backoffs),
            Delay::Timer | Delay::Debounce => (&mut wait.timer, &mut self.timers),
        };
        if slot.is_none_or(|old| position < old) {
            if let Some(old) = slot.replace(position) {
                keys.remove(&old);
            }
            keys.insert(position, key);
        }
        entry.next = Some((Next::Delayed(wait), priority));
        self.advance(self.now);
    }

    /// Makes the key's next run due, at no less than the priority that it has.
    fn make_ready(&mut self, key: K, priority: Priority, since: Time) {
        let mut position = self.position(since);
        let priority = match self.cancel(&key) {
            Some((next, old)) => {
                // A key keeps its position, so that raising its priority cannot make it run later.
                if let Next::Ready(held) = next {
                    position = held;
                }
                priority.higher(old)
            }
            None => priority,
        };
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.in_work {
            entry.next = Some((Next::AfterWork, priority));
            self.after_work += 1;
        } else {
            entry.next = Some((Next::Ready(position), priority));
            self.ready[priority as usize].insert(position, key);
        }
    }

    /// Removes the key's pending run from whichever map holds it, and returns it.
    fn cancel(&mut self, key: &K) -> Option<(Next, Priority)> {
        let (next, priority) = self.entries.get_mut(key)?.next.take()?;
        match next {
            Next::Delayed(wait) => {
                wait.timer.and_then(|position| self.timers.remove(&position));
                wait.backoff.and_then(|position| self.backoffs.remove(&position));
                self.delayed -= 1;
            }
            Next::Ready(position) => _ = self.ready[priority as usize].remove(&position),
            Next::AfterWork => self.after_work -= 1,
        }
        Some((next, priority))
    }

    fn position(&mut self, time: Time) -> Position {
        self.serial += 1;
        (time, self.serial)
    }

    pub(super) fn take(&mut self) -> Option<Taken<K>> {
        let waiting = |priority: Priority| !self.ready[priority as usize].is_empty();
        let (priority, streak) = match (waiting(Priority::Live), waiting(Priority::Background)) {
            (true, false) => (Priority::Live, 0),
            (true, true) if self.live_streak < MAX_LIVE_STREAK => {
                (Priority::Live, self.live_streak + 1)
            }
            _ => (Priority::Background, 0),
        };
        let ((since, _), key) = self.ready[priority as usize].pop_first()?;
        self.live_streak = streak;
        self.in_work += 1;
        let entry = self.entries.get_mut(&key).expect("a ready key has an entry");
        (entry.next, entry.in_work, entry.taken_at) = (None, true, self.now);
        Some(Taken { key, priority, failures: entry.failures, waited: self.now - since })
    }

    /// Ends the work on a key that `take` gave out.
    pub(super) fn release(&mut self, key: &K, outcome: Outcome) {
        let entry = self.entries.get_mut(key).expect("a key that was taken has an entry");
        entry.in_work = false;
        self.in_work -= 1;
        let earlier_failures = entry.failures;
        entry.failures = match outcome {
            Outcome::Done => 0,
            Outcome::Retry(..) => earlier_failures.saturating_add(1),
            Outcome::Dropped => earlier_failures,
        };
        if let Some((Next::AfterWork, priority)) = entry.next {
            self.make_ready(key.clone(), priority, self.now);
        }
        if let Outcome::Retry(priority, delay) = outcome {
            self.retries += 1;
            let QueueOptions { first_backoff, longest_backoff, .. } = self.options;
            let backoff = Backoff::delay(first_backoff, longest_backoff, earlier_failures);
            self.delay(key.clone(), priority, delay.unwrap_or(backoff), Delay::Backoff);
        }
        self.prune(key);
    }

    pub(super) fn forget(&mut self, key: &K) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.failures = 0;
            self.prune(key);
        }
    }

    fn prune(&mut self, key: &K) {
        if let Some(Entry { next: None, in_work: false, failures: 0, .. }) = self.entries.get(key) {
            self.entries.remove(key);
        }
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        while let Some((_, key)) = self.timers.pop_first().or_else(|| self.backoffs.pop_first()) {
            if let Some((Next::Delayed(Wait { debounced: true, .. }), priority)) = self.cancel(&key)
            {
                self.make_ready(key, priority, self.now);
            } else {
                self.prune(&key);
            }
        }
    }

    /// Whether `take` will never give a key again.
    pub(super) fn is_exhausted(&self) -> bool {
        self.closed && self.after_work == 0 && self.ready.iter().all(BTreeMap::is_empty)
    }

    pub(super) fn has_timer_within(&self, window: Duration) -> bool {
        self.timers.keys().next().is_some_and(|(due, _)| due.saturating_sub(self.now) <= window)
    }

    /// Counts the retries whose backoff is at most `window`, and those whose failed run began at
    /// least `since_fault` ago, so that an injected fault may have caused the failure. The rate
    /// limit is ignored: while many keys keep failing, it always makes one of them due soon.
    pub(super) fn pending_retries(&self, window: Duration, since_fault: Option<Duration>) -> usize {
        let QueueOptions { first_backoff, longest_backoff, .. } = self.options;
        let is_pending = |entry: &&Entry| {
            let earlier_failures = entry.failures.saturating_sub(1);
            let backoff = Backoff::delay(first_backoff, longest_backoff, earlier_failures);
            (entry.failures <= MAX_TRANSIENT_FAILURES && backoff <= window)
                || since_fault.is_some_and(|ago| self.now - entry.taken_at >= ago)
        };
        self.backoffs.values().filter_map(|key| self.entries.get(key)).filter(is_pending).count()
    }

    pub(super) fn status(&self) -> QueueStatus {
        let oldest = self.ready.iter().filter_map(|keys| keys.keys().next()).min();
        QueueStatus {
            depth: self.ready.iter().map(BTreeMap::len).sum(),
            oldest_age: oldest.map(|(since, _)| self.now - *since),
            in_work: self.in_work,
            delayed: self.delayed,
            next_due_in: self.next_due().map(|(due, ..)| due.saturating_sub(self.now)),
            retries: self.retries,
            closed: self.closed,
        }
    }

    #[cfg(test)]
    pub(super) fn remembered(&self) -> usize {
        self.entries.len()
    }
}
