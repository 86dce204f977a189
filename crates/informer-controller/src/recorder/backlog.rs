//! The Events that wait to be sent, and the limits on their number and rate. It reads no clock.

use std::collections::HashMap;
use std::time::Duration;

use informer_core::Key;
use informer_core::internal::RateLimiter;
use jiff::Timestamp;
use serde_json::Value;

pub(super) const WAITING_LIMIT: usize = 1024;
/// How many objects' rates, and how many Events' counts, are remembered.
pub(super) const REMEMBERED_LIMIT: usize = 4096;
/// This also keeps one object from filling the backlog.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub(super) struct Backlog {
    /// By the Event's key.
    waiting: HashMap<Key, Waiting>,
    /// By the key of the object that the Events are about.
    rates: HashMap<Key, RateLimiter>,
}

/// An Event, and its occurrences that the server does not have yet.
pub(super) struct Waiting {
    pub(super) event: Value,
    pub(super) count: i32,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
}

pub(super) enum Added {
    /// It is to be sent after this long.
    New(Duration),
    /// It has been counted in an entry that waits already.
    Repeat,
    Dropped,
}

impl Backlog {
    pub(super) fn new() -> Self {
        Self { waiting: HashMap::new(), rates: HashMap::new() }
    }

    /// `now` is the time since any fixed moment.
    pub(super) fn add(&mut self, key: Key, about: &Key, new: Waiting, now: Duration) -> Added {
        if self.waiting.contains_key(&key) {
            self.put_back(key, new);
            return Added::Repeat;
        }
        // Forgetting the rates only lets each object have another burst.
        if self.rates.len() >= REMEMBERED_LIMIT {
            self.rates.clear();
        }
        let rate = self.rates.entry(about.clone());
        let rate = rate.or_insert_with(|| RateLimiter::new(Duration::from_secs(30), 25));
        if self.waiting.len() >= WAITING_LIMIT || rate.available_at() > now + LONGEST_WAIT {
            return Added::Dropped;
        }
        self.waiting.insert(key, new);
        Added::New(rate.take(now))
    }

    pub(super) fn take(&mut self, key: &Key) -> Option<Waiting> {
        self.waiting.remove(key)
    }

    /// Adds occurrences, whatever the limits.
    pub(super) fn put_back(&mut self, key: Key, mut entry: Waiting) {
        if let Some(other) = self.waiting.remove(&key) {
            entry.count = entry.count.saturating_add(other.count);
            (entry.first, entry.last) = (entry.first.min(other.first), entry.last.max(other.last));
        }
        self.waiting.insert(key, entry);
    }
}
