//! Filters and projections: one subscriber's own view of the changes.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use derive_where::derive_where;

use crate::{Cause, Error, Event, Key, Object};

pub(super) type Predicate<T> = Box<dyn FnMut(&Object<T>) -> bool + Send>;
pub(super) type Differs<T> = Box<dyn FnMut(&Object<T>, &Object<T>) -> bool + Send>;

#[derive_where(Default)]
pub(super) struct Filters<T> {
    /// An object is visible if it passes all of these.
    pub(super) predicates: Vec<Predicate<T>>,
    /// If there are any, a modification is delivered only if one of these finds a difference.
    pub(super) projections: Vec<Differs<T>>,
    /// True if resyncs bypass the projections, because the subscriber has its own resync period.
    pub(super) wants_resyncs: bool,
    /// The state of each object that the subscriber last received. Events are derived from this, so
    /// their sequence stays valid even if a closure gives inconsistent answers.
    seen: HashMap<Key, Object<T>>,
}

impl<T> Filters<T> {
    /// The event to deliver for `event`, if any. If a closure panics, `seen` is left unchanged.
    pub(super) fn apply(&mut self, event: Event<T>) -> Result<Option<Event<T>>, Error> {
        if self.predicates.is_empty() && self.projections.is_empty() {
            return Ok(Some(event));
        }
        match event {
            Event::Added { object, cause } | Event::Modified { new: object, cause, .. } => {
                catch_unwind(AssertUnwindSafe(|| self.apply_to_change(&object, cause))).map_err(
                    |panic| Error::from_panic("a filter or projection", &*panic).with_key(&object),
                )
            }
            Event::Deleted { ref last, .. } => Ok(self.seen.remove(last.key()).map(|_| event)),
            other => Ok(Some(other)),
        }
    }

    fn apply_to_change(&mut self, new: &Object<T>, cause: Cause) -> Option<Event<T>> {
        if !self.predicates.iter_mut().all(|passes| passes(new)) {
            return self.seen.remove(new.key()).map(|last| Event::Deleted { last, cause });
        }
        let Some(seen) = self.seen.get_mut(new.key()) else {
            self.seen.insert(new.key().clone(), new.clone());
            return Some(Event::Added { object: new.clone(), cause });
        };
        let wanted = self.projections.is_empty()
            || cause == Cause::Resync && self.wants_resyncs
            || self.projections.iter_mut().any(|differs| differs(seen, new));
        let old = wanted.then(|| std::mem::replace(seen, new.clone()))?;
        Some(Event::Modified { old, new: new.clone(), cause })
    }
}
