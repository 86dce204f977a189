//! Every decision of the work queue, with no clock and no runtime.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use informer_core::internal::Backoff;

use super::{Priority, QueueOptions, QueueStatus};

/// How many live keys in a row may pass a waiting background key.
const LIVE_STREAK: u32 = 4;

/// A key that has failed more often than this in a row counts as failing for good, however short
/// its backoff is.
const PASSING_FAILURES: u32 = 20;

/// Time since the queue was made. Unlike an `Instant` it can saturate.
pub(super) type Time = Duration;

/// A place in line: a time, and a serial number for ties.
type Place = (Time, u64);

pub(super) struct State<K> {
    options: QueueOptions,
    now: Time,
    serial: u64,
    /// Only keys with something to remember.
    entries: HashMap<K, Entry>,
    /// Ready keys that are not in work, indexed by [`Priority`].
    lanes: [BTreeMap<Place, K>; 2],
    timers: BTreeMap<Place, K>,
    /// Apart from `timers` because the rate limit applies as they come due. Booking it ahead
    /// would let retries that an add overtakes run up a debt for all the others.
    backoffs: BTreeMap<Place, K>,
    live_streak: u32,
    closed: bool,
    in_work: usize,
    /// Entries in [`Next::AfterWork`].
    after_work: usize,
    /// Entries in [`Next::Delayed`].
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
    Ready(Place),
    /// Due, but the key is in work.
    AfterWork,
}

/// Ends with whichever of the two comes first.
#[derive(Clone, Copy, Default)]
struct Wait {
    timer: Option<Place>,
    backoff: Option<Place>,
    /// It holds a live change, which a shutdown must still deliver.
    debounced: bool,
}

enum Delay {
    Timer,
    Debounce,
    Backoff,
}

pub(super) struct Taken<K> {
    pub(super) key: K,
    pub(super) priority: Priority,
    pub(super) failures: u32,
    pub(super) waited: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    Done,
    Retry(Priority),
    Dropped,
}

impl<K: Clone + Eq + Hash> State<K> {
    pub(super) fn new(options: QueueOptions) -> Self {
        Self {
            options,
            now: Time::ZERO,
            serial: 0,
            entries: HashMap::new(),
            lanes: Default::default(),
            timers: BTreeMap::new(),
            backoffs: BTreeMap::new(),
            live_streak: 0,
            closed: false,
            in_work: 0,
            after_work: 0,
            delayed: 0,
            retries: 0,
        }
    }

    /// Moves the clock on. Keys become ready as of when they were due, so the result does not
    /// depend on how often this is called.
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
        let place = self.place(self.now.saturating_add(by));
        let entry = self.entries.entry(key.clone()).or_default();
        let at_once = by.is_zero() && !matches!(kind, Delay::Backoff);
        let (mut wait, priority) = match entry.next {
            None if !at_once => {
                self.delayed += 1;
                (Wait::default(), priority)
            }
            Some((Next::Delayed(wait), old)) if !at_once => (wait, priority.or(old)),
            _ => return self.make_ready(key, priority, self.now),
        };
        wait.debounced |= matches!(kind, Delay::Debounce);
        let (slot, line) = match kind {
            Delay::Backoff => (&mut wait.backoff, &mut self.backoffs),
            Delay::Timer | Delay::Debounce => (&mut wait.timer, &mut self.timers),
        };
        if slot.is_none_or(|old| place < old) {
            if let Some(old) = slot.replace(place) {
                line.remove(&old);
            }
            line.insert(place, key);
        }
        entry.next = Some((Next::Delayed(wait), priority));
        self.advance(self.now);
    }

    /// Makes the key's next run due, at no less than the priority that it has.
    fn make_ready(&mut self, key: K, priority: Priority, since: Time) {
        let mut place = self.place(since);
        let priority = match self.cancel(&key) {
            Some((next, old)) => {
                // Keeping its place means that a promotion never costs a key its turn.
                if let Next::Ready(held) = next {
                    place = held;
                }
                priority.or(old)
            }
            None => priority,
        };
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.in_work {
            entry.next = Some((Next::AfterWork, priority));
            self.after_work += 1;
        } else {
            entry.next = Some((Next::Ready(place), priority));
            self.lanes[priority as usize].insert(place, key);
        }
    }

    /// Takes the key's next run out of whatever line it is in.
    fn cancel(&mut self, key: &K) -> Option<(Next, Priority)> {
        let (next, priority) = self.entries.get_mut(key)?.next.take()?;
        match next {
            Next::Delayed(wait) => {
                wait.timer.and_then(|place| self.timers.remove(&place));
                wait.backoff.and_then(|place| self.backoffs.remove(&place));
                self.delayed -= 1;
            }
            Next::Ready(place) => _ = self.lanes[priority as usize].remove(&place),
            Next::AfterWork => self.after_work -= 1,
        }
        Some((next, priority))
    }

    fn place(&mut self, time: Time) -> Place {
        self.serial += 1;
        (time, self.serial)
    }

    pub(super) fn take(&mut self) -> Option<Taken<K>> {
        let waiting = |priority: Priority| !self.lanes[priority as usize].is_empty();
        let (priority, streak) = match (waiting(Priority::Live), waiting(Priority::Background)) {
            (true, false) => (Priority::Live, 0),
            (true, true) if self.live_streak < LIVE_STREAK => {
                (Priority::Live, self.live_streak + 1)
            }
            _ => (Priority::Background, 0),
        };
        let ((since, _), key) = self.lanes[priority as usize].pop_first()?;
        self.live_streak = streak;
        self.in_work += 1;
        let entry = self.entries.get_mut(&key).expect("a key in a lane has an entry");
        (entry.next, entry.in_work, entry.taken_at) = (None, true, self.now);
        Some(Taken { key, priority, failures: entry.failures, waited: self.now - since })
    }

    /// Ends the work on a key that `take` gave out.
    pub(super) fn release(&mut self, key: &K, outcome: Outcome) {
        let entry = self.entries.get_mut(key).expect("a key in work has an entry");
        entry.in_work = false;
        self.in_work -= 1;
        let earlier_failures = entry.failures;
        entry.failures = match outcome {
            Outcome::Done => 0,
            Outcome::Retry(_) => earlier_failures.saturating_add(1),
            Outcome::Dropped => earlier_failures,
        };
        if let Some((Next::AfterWork, priority)) = entry.next {
            self.make_ready(key.clone(), priority, self.now);
        }
        if let Outcome::Retry(priority) = outcome {
            self.retries += 1;
            let QueueOptions { first_backoff, longest_backoff, .. } = self.options;
            let backoff = Backoff::delay(first_backoff, longest_backoff, earlier_failures);
            self.delay(key.clone(), priority, backoff, Delay::Backoff);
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
        self.closed && self.after_work == 0 && self.lanes.iter().all(BTreeMap::is_empty)
    }

    pub(super) fn has_timer_within(&self, soon: Duration) -> bool {
        self.timers.keys().next().is_some_and(|(due, _)| due.saturating_sub(self.now) <= soon)
    }

    /// Counts the retries whose backoff is at most `soon`, and those whose failed run began at
    /// least `since_fault` ago. The rate limit is left out: while many keys keep failing, it
    /// always makes one of them due soon.
    pub(super) fn pending_retries(&self, soon: Duration, since_fault: Option<Duration>) -> usize {
        let QueueOptions { first_backoff, longest_backoff, .. } = self.options;
        let is_pending = |entry: &&Entry| {
            let earlier_failures = entry.failures.saturating_sub(1);
            let backoff = Backoff::delay(first_backoff, longest_backoff, earlier_failures);
            (entry.failures <= PASSING_FAILURES && backoff <= soon)
                || since_fault.is_some_and(|ago| self.now - entry.taken_at >= ago)
        };
        self.backoffs.values().filter_map(|key| self.entries.get(key)).filter(is_pending).count()
    }

    pub(super) fn status(&self) -> QueueStatus {
        let oldest = self.lanes.iter().filter_map(|lane| lane.keys().next()).min();
        QueueStatus {
            depth: self.lanes.iter().map(BTreeMap::len).sum(),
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
