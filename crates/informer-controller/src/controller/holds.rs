//! Decides whether a key that is due may run, and remembers the keys that may not.
//!
//! It reads the stores, but makes no request and never waits.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use informer_core::internal::{
    CatchUp, Gauge, Histogram, OwnWrite, WriteOutcome, gauge, histogram,
};
use informer_core::{Key, SourceStatus, Unknown};
use tokio::time::Instant;

use super::cache::Cache;
use super::status::{Hold, HoldReason};
use crate::Priority;
use crate::shard_group::{Share, Standing};

/// The server is asked about a write only once its key is due, or else after this long, so that the
/// record of it can be dropped.
const CHECK_IDLE_WRITE_AFTER: Duration = Duration::from_secs(120);

/// What is to be done with a key that is due.
pub(super) enum Verdict {
    Run,
    /// The primary informer does not watch it, or another replica holds it.
    Drop,
    Hold(HoldReason),
}

pub(super) struct Holds {
    /// One for each input. The first is the primary informer.
    caches: Arc<[Box<dyn Cache>]>,
    /// The keys that are due and may not run.
    pub(super) held: BTreeMap<Key, Held>,
    /// By the key whose reconcile made them.
    writes: HashMap<Key, Writes>,
    /// One for each input, from the start of a term or the last gain of slots.
    pub(super) catch_ups: Vec<CatchUp>,
    share: Option<Arc<Share>>,
    /// The number of the gain of slots that `catch_ups` were started for.
    pub(super) known_gain: u64,
    /// The slots of this gain and of earlier ones have no catch-up to wait for.
    pub(super) caught_up_gain: u64,
    gauges: [(HoldReason, Gauge); 6],
    duration: Histogram,
}

pub(super) struct Held {
    pub(super) reason: HoldReason,
    pub(super) since: Instant,
    pub(super) priority: Priority,
}

#[derive(Default)]
struct Writes {
    in_flight: usize,
    /// Oldest first. They are checked in that order, because a store that lacks an object shows its
    /// deletion only if it has shown its creation.
    unseen: VecDeque<Arc<Unseen>>,
    /// Whether a task is waiting for `unseen` to be shown.
    has_task: bool,
}

/// A write that one input does not show yet.
pub(super) struct Unseen {
    pub(super) input: usize,
    /// The written object's key in that input.
    pub(super) key: Key,
    pub(super) write: Arc<OwnWrite>,
}

impl Holds {
    pub(super) fn new(
        controller: &str,
        caches: Arc<[Box<dyn Cache>]>,
        share: Option<Arc<Share>>,
    ) -> Self {
        let gauges = HoldReason::ALL.map(|reason| {
            let labels = [("controller", controller), ("reason", reason.as_str())];
            (reason, gauge("informer_held_keys", &labels))
        });
        let duration = histogram("informer_hold_duration_seconds", &[("controller", controller)]);
        let (held, writes, catch_ups, known_gain, caught_up_gain) = Default::default();
        Self {
            caches,
            held,
            writes,
            catch_ups,
            share,
            known_gain,
            caught_up_gain,
            gauges,
            duration,
        }
    }

    /// Decides about a key that is due, and adds it to the held keys or removes it from them.
    pub(super) fn decide(&mut self, key: &Key, priority: Priority, now: Instant) -> Verdict {
        self.forget_shown(key);
        let verdict = self.verdict(key);
        if let Verdict::Hold(reason) = verdict {
            let held =
                self.held.entry(key.clone()).or_insert(Held { reason, since: now, priority });
            held.reason = reason;
            if priority == Priority::Live {
                held.priority = priority;
            }
        } else if let Some(held) = self.held.remove(key) {
            self.duration.record(now - held.since);
        }
        verdict
    }

    pub(super) fn verdict(&self, key: &Key) -> Verdict {
        let needs_catch_up = match self.share.as_ref().map(|share| share.standing(key)) {
            Some(Standing::Theirs) => return Verdict::Drop,
            Some(Standing::NotRenewed) => return Verdict::Hold(HoldReason::LeaseNotRenewed),
            Some(Standing::Ours(gain)) if gain > self.known_gain => {
                return Verdict::Hold(HoldReason::CatchingUp);
            }
            Some(Standing::Ours(gain)) => gain > self.caught_up_gain,
            None => true,
        };
        Verdict::Hold(match self.caches[0].unknown(key) {
            Some(Unknown::NotWatched) => return Verdict::Drop,
            Some(Unknown::Undecodable(_)) => HoldReason::Undecodable,
            Some(_) => HoldReason::NotSynced,
            // A namespace or a cluster that joins later syncs in each informer at its own pace.
            None if self.caches.iter().any(|it| it.awaits_sync(key)) => HoldReason::NotSynced,
            None if needs_catch_up && self.source_behind(key).is_some() => HoldReason::CatchingUp,
            None => match self.writes.get(key) {
                Some(writes) if writes.unseen.iter().any(|it| it.is_unknown()) => {
                    HoldReason::UnknownOutcome
                }
                Some(writes) if !writes.is_empty() => HoldReason::OwnWrite,
                _ => return Verdict::Run,
            },
        })
    }

    fn source_behind(&self, key: &Key) -> Option<&SourceStatus> {
        self.catch_ups.iter().find_map(|input| input.behind_for(key))
    }

    pub(super) fn write_began(&mut self, key: &Key) {
        self.writes.entry(key.clone()).or_default().in_flight += 1;
    }

    /// `unseen` has an entry for each input that can hold the written object.
    pub(super) fn write_ended(&mut self, key: &Key, unseen: Vec<Unseen>) {
        if let Some(writes) = self.writes.get_mut(key) {
            writes.in_flight -= 1;
            writes.unseen.extend(unseen.into_iter().map(Arc::new));
        }
        self.forget_shown(key);
    }

    fn forget_shown(&mut self, key: &Key) {
        if self.writes.get_mut(key).is_some_and(|writes| !writes.forget_shown(&self.caches)) {
            self.writes.remove(key);
        }
    }

    /// Whether a task has to be started that waits for the key's writes. It is to call
    /// [`next_unseen`](Self::next_unseen) until that gives `None`.
    pub(super) fn claim_task(&mut self, key: &Key) -> bool {
        let writes = self.writes.get_mut(key).filter(|writes| !writes.unseen.is_empty());
        writes.is_some_and(|writes| !std::mem::replace(&mut writes.has_task, true))
    }

    /// The write to wait for next, after the wait for `shown` has ended.
    pub(super) fn next_unseen(
        &mut self,
        key: &Key,
        shown: Option<&Arc<Unseen>>,
    ) -> Option<Arc<Unseen>> {
        let writes = self.writes.get_mut(key)?;
        writes.unseen.retain(|unseen| shown.is_none_or(|shown| !Arc::ptr_eq(shown, unseen)));
        writes.forget_shown(&self.caches);
        writes.has_task = !writes.unseen.is_empty();
        writes.unseen.front().cloned()
    }

    /// Forgets every write that is shown, and updates the gauges. Returns the keys that are not due
    /// but whose writes have been unseen for too long.
    pub(super) fn tidy(&mut self, now: Instant) -> Vec<Key> {
        self.writes.retain(|_, writes| writes.forget_shown(&self.caches));
        for (reason, gauge) in &self.gauges {
            gauge.set(self.held.values().filter(|held| held.reason == *reason).count() as f64);
        }
        let is_old = |unseen: &Arc<Unseen>| now - unseen.write.ended >= CHECK_IDLE_WRITE_AFTER;
        let old =
            self.writes.iter().filter(|(_, writes)| writes.unseen.front().is_some_and(is_old));
        old.map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn status(&self) -> Vec<Hold> {
        let hold = |(key, &Held { reason, since, .. }): (&Key, &Held)| {
            let message = self.explain(key, reason).unwrap_or_else(|| "it is about to run".into());
            Hold { key: key.clone(), reason, since, message }
        };
        self.held.iter().map(hold).collect()
    }

    fn explain(&self, key: &Key, reason: HoldReason) -> Option<String> {
        match reason {
            HoldReason::Undecodable => Some(self.caches[0].unknown(key)?.to_string()),
            HoldReason::NotSynced => {
                let cache = self.caches.iter().find(|it| it.awaits_sync(key))?;
                Some(format!("the cache of {} has not synced", cache.informer().name()))
            }
            HoldReason::LeaseNotRenewed => Some("the Lease has not been renewed in time".into()),
            HoldReason::CatchingUp => Some(not_caught_up(self.source_behind(key)?)),
            HoldReason::OwnWrite | HoldReason::UnknownOutcome => {
                let writes = self.writes.get(key)?;
                let unknown = writes.unseen.iter().find(|unseen| unseen.is_unknown());
                let Some(unseen) = unknown.or(writes.unseen.front()) else {
                    return (writes.in_flight > 0).then(|| "a write is in flight".into());
                };
                let target = format!("{} {}", unseen.write.collection.resource, unseen.key);
                Some(match unknown {
                    Some(_) => format!("it is not known whether the write to {target} was made"),
                    None => format!("the cache does not show the write to {target} yet"),
                })
            }
        }
    }
}

pub(super) fn not_caught_up(source: &SourceStatus) -> String {
    let error = source.last_error().filter(|_| source.stale_for().is_some());
    let why = error.map(|error| format!(": {error}")).unwrap_or_default();
    format!("the cache of {} has not caught up{why}", source.name())
}

impl Writes {
    fn is_empty(&self) -> bool {
        self.in_flight == 0 && self.unseen.is_empty()
    }

    /// Returns whether anything is left to remember.
    fn forget_shown(&mut self, caches: &[Box<dyn Cache>]) -> bool {
        while self.unseen.front().is_some_and(|it| caches[it.input].shows(&it.write, &it.key)) {
            self.unseen.pop_front();
        }
        self.has_task || !self.is_empty()
    }
}

impl Unseen {
    fn is_unknown(&self) -> bool {
        matches!(self.write.outcome, WriteOutcome::Unknown)
    }
}
