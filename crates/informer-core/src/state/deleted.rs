//! The recently deleted objects, as part of one version of the store.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use derive_where::derive_where;
use imbl::{OrdMap, OrdSet};
use tokio::time::Instant;

use crate::settings::Retention;
use crate::{Cause, Event, Key, Object};

/// When and how the informer learned of a deletion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deletion {
    /// Later deletions have higher numbers.
    pub(crate) number: u64,
    pub(crate) at: Instant,
    pub(crate) time: SystemTime,
    pub(crate) cause: Cause,
}

pub(crate) type Deleted<T> = (Object<T>, Deletion);

/// Empty, and never touched by a change, until a retention is set.
///
/// A key may have several deleted objects, and they need have no uid. So the indexes refer to each
/// by its [address](Object::address), which is known before the deletion gets its number.
#[derive_where(Clone, Default)]
pub(crate) struct DeletedObjects<T>(Option<Box<Kept<T>>>);

#[derive_where(Clone)]
struct Kept<T> {
    retention: Retention,
    last_number: u64,
    by_number: OrdMap<u64, Deleted<T>>,
    by_address: OrdMap<usize, u64>,
    by_key: OrdSet<(Key, u64)>,
    /// Pairs of the hash of a uid and the key of an object that has it. The number is that of the
    /// object's deletion, or [`LIVE`].
    by_uid: OrdSet<(u64, Key, u64)>,
    hasher: RandomState,
}

const LIVE: u64 = 0;

impl<T> DeletedObjects<T> {
    /// `None` if deleted objects are not kept.
    pub(crate) fn retention(&self) -> Option<Retention> {
        self.0.as_ref().map(|kept| kept.retention)
    }

    /// Keeps deleted objects from now on. `live` are the store's objects.
    pub(crate) fn set_retention(&mut self, retention: Retention, live: &OrdMap<Key, Object<T>>) {
        let new = || {
            let (last_number, by_number, by_address, by_key, by_uid, hasher) = Default::default();
            let mut kept =
                Kept { retention, last_number, by_number, by_address, by_key, by_uid, hasher };
            kept.by_uid = live.values().filter_map(|each| kept.uid_entry(each, LIVE)).collect();
            Box::new(kept)
        };
        self.0.get_or_insert_with(new).retention = retention;
    }

    /// Applies an event that has replaced or removed `old` in the store. The objects that are no
    /// longer kept are added to `dropped`.
    pub(super) fn update(
        &mut self,
        event: &Event<T>,
        old: Option<&Object<T>>,
        dropped: &mut Vec<Object<T>>,
    ) {
        let (Some(kept), Some(object)) = (&mut self.0, event.object()) else { return };
        let cause = event.cause().filter(|_| matches!(event, Event::Deleted { .. }));
        let uid = object.header().uid();
        if cause.is_none() && old.is_some_and(|old| old.header().uid() == uid) {
            return;
        }
        if let Some(entry) = old.and_then(|old| kept.uid_entry(old, LIVE)) {
            kept.by_uid.remove(&entry);
        }
        // An object that left a selector or a source, and has come back, was never deleted.
        let same_uid = kept.with_uid(object).next();
        let same = same_uid.into_iter().chain(kept.by_address.get(&object.address()).copied());
        dropped.extend(same.filter_map(|number| kept.remove(number)));
        let Some(cause) = cause else {
            let entry = kept.uid_entry(object, LIVE);
            return kept.by_uid.extend(entry);
        };
        kept.insert(object, cause);
        if kept.by_number.len() > kept.retention.limit {
            dropped.extend(kept.remove_oldest());
        }
    }

    /// When the oldest object is due to be dropped.
    pub(crate) fn next_expiry(&self) -> Option<Instant> {
        let kept = self.0.as_ref()?;
        kept.by_number.get_min().map(|(_, (_, deletion))| deletion.at + kept.retention.time)
    }

    /// Removes and returns the objects whose time is up.
    pub(super) fn expire(&mut self, now: Instant) -> Vec<Object<T>> {
        let expired = || {
            self.next_expiry().filter(|due| *due <= now)?;
            self.0.as_mut()?.remove_oldest()
        };
        std::iter::from_fn(expired).collect()
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Deleted<T>> {
        self.0.iter().flat_map(|kept| kept.by_number.values())
    }

    pub(crate) fn at_address(&self, address: usize) -> Option<&Deleted<T>> {
        let kept = self.0.as_ref()?;
        kept.by_number.get(kept.by_address.get(&address)?)
    }

    /// Newest first.
    pub(crate) fn with_key(&self, key: Key) -> impl Iterator<Item = &Deleted<T>> {
        self.0.iter().flat_map(move |kept| {
            let numbers = kept.by_key.range((key.clone(), 0)..=(key.clone(), u64::MAX)).rev();
            numbers.filter_map(|(_, number)| kept.by_number.get(number))
        })
    }

    /// The keys of the live and the deleted objects that have this uid, and of any whose uid has
    /// the same hash. `None` if deleted objects are not kept, since uids are then not indexed.
    pub(crate) fn keys_that_may_have(&self, uid: &str) -> Option<impl Iterator<Item = &Key>> {
        let kept = self.0.as_ref()?;
        let hash = kept.hasher.hash_one(uid);
        let from_hash = kept.by_uid.range((hash, Key::new(""), 0)..);
        Some(from_hash.take_while(move |(other, ..)| *other == hash).map(|(_, key, _)| key))
    }
}

impl<T> Kept<T> {
    fn uid_entry(&self, object: &Object<T>, number: u64) -> Option<(u64, Key, u64)> {
        Some((self.hasher.hash_one(object.header().uid()?), object.key().clone(), number))
    }

    /// The numbers of the deleted objects that have the key and the uid of this one.
    fn with_uid<'a>(&'a self, object: &'a Object<T>) -> impl Iterator<Item = u64> {
        let ends = self.uid_entry(object, LIVE + 1).zip(self.uid_entry(object, u64::MAX));
        let entries = ends.into_iter().flat_map(|(first, last)| self.by_uid.range(first..=last));
        let has_uid = |n: &u64| self.by_number[n].0.header().uid() == object.header().uid();
        entries.map(|(.., number)| *number).filter(has_uid)
    }

    fn insert(&mut self, object: &Object<T>, cause: Cause) {
        self.last_number += 1;
        let (number, at, time) = (self.last_number, Instant::now(), SystemTime::now());
        self.by_number.insert(number, (object.clone(), Deletion { number, at, time, cause }));
        self.by_address.insert(object.address(), number);
        self.by_key.insert((object.key().clone(), number));
        self.by_uid.extend(self.uid_entry(object, number));
    }

    fn remove_oldest(&mut self) -> Option<Object<T>> {
        self.remove(self.by_number.get_min()?.0)
    }

    fn remove(&mut self, number: u64) -> Option<Object<T>> {
        let (object, _) = self.by_number.remove(&number)?;
        self.by_address.remove(&object.address());
        self.by_key.remove(&(object.key().clone(), number));
        self.uid_entry(&object, number).inspect(|entry| _ = self.by_uid.remove(entry));
        Some(object)
    }
}
