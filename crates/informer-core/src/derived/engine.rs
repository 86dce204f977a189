//! Decides which computations to run, runs them, and works out the status. It has no clock and waits
//! for nothing.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::time::Instant;

use super::input::{AnyInput, Health, Input};
use super::outputs::Outputs;
use crate::machine::Update;
use crate::{Cause, Error, Event, Key, Object, Phase, Scope, SourceStatus};

/// How many of the namespaces and clusters that have left are remembered as not watched.
const UNWATCHED_LIMIT: usize = 1000;

type Compute<T, U> = Box<dyn Fn(&Object<T>) -> Vec<Object<U>> + Send + Sync>;

pub(super) struct Engine<T, U> {
    pub(super) name: Arc<str>,
    primary: Arc<Input<T>>,
    /// The primary input, and then the others.
    pub(super) inputs: Arc<[Arc<dyn AnyInput>]>,
    compute: Compute<T, U>,
    outputs: Outputs<U>,
    /// False until all the inputs have been synced at the same time.
    has_started: bool,
    /// The computations that are to run.
    due: BTreeMap<Key, Cause>,
    /// The computations that need a source which has been added since and has not synced. They keep
    /// their last outputs until it has.
    held: BTreeMap<Key, Cause>,
    /// The status's `unwatched`, oldest first.
    unwatched: VecDeque<Scope>,
}

impl<T: Send + Sync + 'static, U: PartialEq> Engine<T, U> {
    pub(super) fn new(
        name: Arc<str>,
        primary: Arc<Input<T>>,
        others: Vec<Arc<dyn AnyInput>>,
        compute: Compute<T, U>,
    ) -> Self {
        let inputs = std::iter::once(primary.clone() as _).chain(others).collect();
        let (outputs, has_started, due, held, unwatched) = Default::default();
        Self { name, primary, inputs, compute, outputs, has_started, due, held, unwatched }
    }

    /// Takes a new snapshot of each input, finds the computations that are due, and sets in `status`
    /// what holds once they have run. Returns false if an input has been stopped.
    pub(super) fn advance(&mut self, status: &mut SourceStatus, now: Instant) -> bool {
        for (position, input) in self.inputs.iter().enumerate() {
            let changes = input.advance();
            if changes.has_progressed {
                for (computation, cause) in std::mem::take(&mut self.held) {
                    self.due.entry(computation).or_insert(cause);
                }
            }
            if position == 0 && self.has_started {
                self.due.extend(changes.keys);
                for scope in changes.unwatched {
                    if status.unwatched.insert(scope.clone()).is_none() {
                        self.unwatched.push_back(scope);
                    }
                }
                let mut excess = self.unwatched.len().saturating_sub(UNWATCHED_LIMIT);
                if changes.has_progressed || excess > 0 {
                    let sources = &self.primary.snapshot().state.sources;
                    self.unwatched.retain(|scope| {
                        let stays = excess == 0 && sources.overlapping(scope).is_none();
                        excess = excess.saturating_sub(1);
                        stays || status.unwatched.remove(scope).is_none()
                    });
                }
            }
            for (computation, cause) in changes.affected {
                // The computation's own object is still watched, and is not new.
                let cause = if cause == Cause::Watch { cause } else { Cause::Relist };
                self.due.entry(computation).or_insert(cause);
            }
        }
        let health: Vec<Health> = self.inputs.iter().map(|input| input.health()).collect();
        set_health(status, &health, now);
        if status.synced && !std::mem::replace(&mut self.has_started, true) {
            self.due.extend(self.primary.snapshot().iter().map(|it| (it.into(), Cause::Initial)));
        }
        health.iter().all(|input| !input.is_stopped)
    }

    /// Runs one computation that is due. Returns false if there was none.
    pub(super) fn compute_next(&mut self) -> bool {
        let Some((key, cause)) = self.due.pop_first() else { return false };
        let snapshot = self.primary.snapshot();
        let object = snapshot.get(&key);
        let is_saved = object.is_some() && snapshot.state.is_saved(&key);
        let compute =
            || object.as_ref().filter(|_| !is_saved).map(&self.compute).unwrap_or_default();
        let result = catch_unwind(AssertUnwindSafe(compute));
        let unsynced = self.inputs.iter().filter(|input| !input.end_computation(&key)).count();
        self.held.remove(&key);
        match result {
            _ if is_saved || unsynced > 0 => _ = self.held.insert(key, cause),
            Ok(outputs) => self.outputs.set(&key, outputs, cause),
            Err(panic) => {
                let error = Error::from_panic("the function", &*panic).with_key(&key);
                self.outputs.fail(&key, error.during("derive", &*self.name), cause);
            }
        }
        true
    }

    /// The changes of the computations that have run. With `replay`, the unchanged outputs follow as
    /// a resync.
    pub(super) fn take_update(&mut self, replay: bool) -> Update<U> {
        let mut update = self.outputs.take_update();
        if replay {
            let changed = update.events.iter().filter_map(Event::object).map(Key::from);
            let changed: HashSet<Key> = changed.collect();
            let is_unchanged =
                |event: &Event<U>| event.key().is_some_and(|it| !changed.contains(it));
            update.events.extend(self.outputs.replay().into_iter().filter(is_unchanged));
        }
        update
    }
}

/// The status is that of the input which is doing worst.
fn set_health(status: &mut SourceStatus, inputs: &[Health], now: Instant) {
    let stale = || inputs.iter().filter_map(|input| input.worst.as_ref());
    let worst = stale().max_by_key(|source| source.last_error.is_some());
    status.synced = inputs.iter().all(|input| input.is_synced);
    status.refusal = inputs.iter().find_map(|input| input.refusal.clone());
    status.stale_since = inputs.iter().filter_map(|input| input.stale_since).min();
    status.phase = worst.map_or(Phase::Watching, |source| source.phase);
    status.retry_at = worst.and_then(|source| source.retry_at);
    status.last_error = worst.and_then(|it| it.last_error.clone()).or(status.last_error.take());
    status.heard_at = status.stale_since.or(Some(now));
}
