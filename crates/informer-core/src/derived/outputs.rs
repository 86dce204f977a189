//! The outputs that each computation claims, and the events that follow from them.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};

use derive_where::derive_where;

use crate::machine::Update;
use crate::{Cause, Error, Event, Key, Object};

#[derive_where(Default)]
pub(super) struct Outputs<U> {
    /// By the output's key, and then by the computation's. The first with an object is shown.
    claims: BTreeMap<(Key, Key), Claim<U>>,
    /// The output keys of each computation.
    claimed: HashMap<Key, Box<[Key]>>,
    /// The output keys whose claims have changed since the last update, with what was shown then.
    changed: BTreeMap<Key, (Claim<U>, Cause)>,
    errors: Vec<Event<U>>,
}

#[derive_where(Clone, Default)]
struct Claim<U> {
    object: Option<Object<U>>,
    /// Set if the computation has panicked since it gave that object.
    error: Option<Error>,
}

impl<U: PartialEq> Outputs<U> {
    /// Replaces a computation's outputs. Of several with one key, the first counts.
    pub(super) fn set(&mut self, computation: &Key, mut outputs: Vec<Object<U>>, cause: Cause) {
        outputs.sort_by(|a, b| a.key().cmp(b.key()));
        outputs.dedup_by(|a, b| a.key() == b.key());
        for key in self.claimed.remove(computation).unwrap_or_default() {
            self.note_change(&key, cause);
            self.claims.remove(&(key, computation.clone()));
        }
        if !outputs.is_empty() {
            self.claimed.insert(computation.clone(), outputs.iter().map(Key::from).collect());
        }
        for object in outputs {
            self.note_change(object.key(), cause);
            let place = (object.key().clone(), computation.clone());
            self.claims.insert(place, Claim { object: Some(object), error: None });
        }
    }

    /// Keeps a computation's outputs, and marks them with its error. If it has none, its own key is
    /// marked, so that the status shows the error.
    pub(super) fn fail(&mut self, computation: &Key, error: Error, cause: Cause) {
        let keys =
            self.claimed.entry(computation.clone()).or_insert_with(|| [computation.clone()].into());
        for key in keys.clone() {
            self.note_change(&key, cause);
            self.claims.entry((key, computation.clone())).or_default().error = Some(error.clone());
        }
        self.errors.push(Event::Error(error));
    }

    fn note_change(&mut self, key: &Key, cause: Cause) {
        if !self.changed.contains_key(key) {
            let shown = shown(&mut self.claims, key).map(|claim| claim.clone()).unwrap_or_default();
            self.changed.insert(key.clone(), (shown, cause));
        }
    }

    /// The differences since the last call.
    pub(super) fn take_update(&mut self) -> Update<U> {
        let mut update = Update::default();
        for (key, (old, cause)) in std::mem::take(&mut self.changed) {
            let mut nothing = Claim::default();
            let new = shown(&mut self.claims, &key).unwrap_or(&mut nothing);
            if old.error.is_some() || new.error.is_some() {
                update.undecodable.push((key, new.error.clone()));
            }
            // Only an addition can be initial, and only a deletion unwatched.
            let unless = |other| if cause == other { Cause::Relist } else { cause };
            let modified = if cause == Cause::Watch { cause } else { Cause::Relist };
            match (old.object, new.object.clone()) {
                (Some(old), Some(same)) if is_equal(&old, &same) => new.object = Some(old),
                (Some(old), Some(new)) if !old.header().is_replaced_by(new.header()) => {
                    update.events.push(Event::Modified { old, new, cause: modified });
                }
                (old, new) => {
                    let deleted = |last| Event::Deleted { last, cause: unless(Cause::Initial) };
                    let added = |object| Event::Added { object, cause: unless(Cause::Unwatched) };
                    update.events.extend(old.map(deleted).into_iter().chain(new.map(added)));
                }
            }
        }
        update.events.append(&mut self.errors);
        update
    }

    /// A resync event for each output that is shown.
    pub(super) fn replay(&self) -> Vec<Event<U>> {
        let mut shown: Vec<_> = self.claims.values().filter_map(|it| it.object.as_ref()).collect();
        shown.dedup_by(|a, b| a.key() == b.key());
        shown.into_iter().map(Event::replay).collect()
    }
}

/// The claim that the store shows for this output key.
fn shown<'a, U>(
    claims: &'a mut BTreeMap<(Key, Key), Claim<U>>,
    key: &Key,
) -> Option<&'a mut Claim<U>> {
    let from_key = claims.range_mut((key.clone(), Key::new(""))..);
    let mut claims = from_key.map_while(|((other, _), claim)| (other == key).then_some(claim));
    let first = claims.next()?;
    if first.object.is_some() {
        return Some(first);
    }
    claims.find(|claim| claim.object.is_some()).or(Some(first))
}

/// Values whose comparison panics count as different.
fn is_equal<U: PartialEq>(a: &Object<U>, b: &Object<U>) -> bool {
    Object::ptr_eq(a, b) || catch_unwind(AssertUnwindSafe(|| a == b)).unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;
    use crate::testing::joined;

    /// Sets the outputs of one computation, each with a key, a uid and a value.
    fn events(outputs: &mut Outputs<u32>, new: &[(&str, &str, u32)]) -> Vec<Event<u32>> {
        let object = |&(key, uid, value)| Object::new(Header::new(key).with_uid(uid), value);
        outputs.set(&"source".into(), new.iter().map(object).collect(), Cause::Watch);
        outputs.take_update().events
    }

    #[test]
    fn of_two_outputs_with_one_key_the_first_counts() {
        let added = events(&mut Outputs::default(), &[("b", "", 1), ("a", "", 2), ("b", "", 3)]);
        let objects = added.iter().filter_map(Event::object).cloned();
        assert_eq!(crate::testing::values(objects), "a=2, b=1");
    }

    #[test]
    fn an_output_with_a_new_uid_is_deleted_and_added() {
        let outputs = &mut Outputs::default();
        events(outputs, &[("a", "1", 1)]);
        assert_eq!(joined(events(outputs, &[("a", "1", 2)])), "Modified a (watch)");
        assert_eq!(joined(events(outputs, &[("a", "2", 2)])), "Deleted a (watch), Added a (watch)");
    }
}
