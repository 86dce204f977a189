//! The objects of one source, and the diff that turns a watch event or a new list into events.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use derive_where::derive_where;

use crate::{Cause, Error, Event, Header, Item, Key, Object, Shard};

/// A batch of changes that is published to the store and the subscribers in one step.
#[derive_where(Default)]
pub(crate) struct Update<T> {
    pub(crate) events: Vec<Event<T>>,
    /// Keys that became undecodable, with the error, or that stopped being so, with `None`.
    pub(crate) undecodable: Vec<(Key, Option<Error>)>,
}

/// Why a list is read, which decides what its objects are reported as.
#[derive(Clone, Copy)]
pub(super) struct Purpose {
    /// The cause of each difference.
    pub(super) cause: Cause,
    /// Unchanged objects are also reported, with cause *resync*.
    pub(super) resync: bool,
    /// The server was restored, so an object with the same version may still have changed.
    pub(super) restored: bool,
}

/// A list in progress. It holds only the objects that differ from the stored ones, and dropping it
/// changes nothing.
pub(super) struct Listing<T> {
    purpose: Purpose,
    list_id: u64,
    staged: BTreeMap<Key, Decoded<T>>,
    /// True if some object was treated as unchanged only because its version is the same.
    pub(super) by_version: bool,
}

type Decoded<T> = Result<Object<T>, Box<(Header, Error)>>;

struct Stored<T> {
    object: Object<T>,
    /// The id of the last list that found this object unchanged.
    list_id: Option<u64>,
}

#[derive(PartialEq)]
enum Comparison {
    Same,
    /// The same version, with no fingerprints to confirm it.
    SameVersion,
    Different,
}

fn compare(old: &Header, new: &Header) -> Comparison {
    if old.is_replaced_by(new) || old.resource_version() != new.resource_version() {
        return Comparison::Different;
    }
    match (old.fingerprint(), new.fingerprint()) {
        (Some(old), Some(new)) if old == new => Comparison::Same,
        (Some(_), Some(_)) => Comparison::Different,
        _ if new.resource_version().is_some() => Comparison::SameVersion,
        _ => Comparison::Different,
    }
}

/// Whether nothing in the headers shows that they are of different states of an object.
pub(super) fn is_same_state(old: &Header, new: &Header) -> bool {
    old.key() == new.key() && compare(old, new) != Comparison::Different
}

impl Purpose {
    const WATCH: Self = Self { cause: Cause::Watch, resync: false, restored: false };

    /// The cause under which `new` replaces `old`, or `None` if `old` stays.
    fn replacement_cause(self, old: &Header, new: &Header) -> Option<Cause> {
        match compare(old, new) {
            Comparison::Different => Some(self.cause),
            Comparison::SameVersion if self.restored => Some(self.cause),
            Comparison::SameVersion if self.resync => Some(Cause::Resync),
            Comparison::SameVersion | Comparison::Same => None,
        }
    }
}

pub(super) struct Contents<T> {
    source: Arc<str>,
    stored: HashMap<Key, Stored<T>>,
    /// The header of each object that failed to decode, so that each bad state is reported once.
    undecodable: HashMap<Key, Header>,
    listings: u64,
    pub(super) update: Update<T>,
}

impl<T> Contents<T> {
    pub(super) fn new(source: Arc<str>) -> Self {
        let (stored, undecodable, update) = Default::default();
        Self { source, stored, undecodable, listings: 0, update }
    }

    /// Adds saved objects, whose keys are distinct. There must be no others.
    pub(super) fn restore(&mut self, objects: Vec<Object<T>>) {
        self.stored.reserve(objects.len());
        let purpose = Purpose { cause: Cause::Initial, resync: false, restored: false };
        objects.into_iter().for_each(|object| self.store_object(object, purpose));
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.stored.contains_key(key)
    }

    /// Applies an addition or modification from a watch.
    pub(super) fn put(&mut self, item: Item<T>) {
        if self.unchanged(item.header(), Purpose::WATCH).is_none() {
            self.apply(item.try_decode(), Purpose::WATCH);
        }
    }

    /// Applies a deletion from a watch. The object is removed even if the item does not decode.
    pub(super) fn remove(&mut self, item: Item<T>) {
        let reported = self.clear_error(item.header().key());
        let Some(Stored { object: mut last, .. }) = self.stored.remove(item.header().key()) else {
            return;
        };
        if item.has_value() && !last.header().is_replaced_by(item.header()) {
            match item.decode() {
                Ok(object) => last = object,
                Err(error) if !reported => _ = self.report(error),
                Err(_) => {}
            }
        }
        self.update.events.push(Event::Deleted { last, cause: Cause::Watch });
    }

    /// Drops an object that still exists but is no longer this source's, if it is held.
    pub(super) fn unwatch(&mut self, key: &Key) {
        self.clear_error(key);
        if let Some(Stored { object: last, .. }) = self.stored.remove(key) {
            self.update.events.push(Event::Deleted { last, cause: Cause::Unwatched });
        }
    }

    /// Drops the objects that are not in this shard.
    pub(super) fn keep_only(&mut self, shard: &Shard) {
        let headers = self.stored.values().map(|stored| stored.object.header());
        let others = headers.chain(self.undecodable.values()).filter(|it| !shard.contains(it));
        let others: BTreeSet<Key> = others.map(|header| header.key().clone()).collect();
        others.iter().for_each(|key| self.unwatch(key));
        self.stored.shrink_to_fit();
    }

    pub(super) fn begin(&mut self, purpose: Purpose) -> Listing<T> {
        self.listings += 1;
        Listing { purpose, list_id: self.listings, staged: BTreeMap::new(), by_version: false }
    }

    /// Adds an item to the list in progress. An item that is stored and unchanged is not decoded.
    pub(super) fn stage(&mut self, listing: &mut Listing<T>, item: Item<T>) {
        if let Some(stored) = self.unchanged(item.header(), listing.purpose) {
            stored.list_id = Some(listing.list_id);
            let comparison = compare(stored.object.header(), item.header());
            listing.by_version |= comparison == Comparison::SameVersion;
            listing.staged.remove(item.header().key());
        } else {
            listing.staged.insert(item.header().key().clone(), item.try_decode());
        }
    }

    /// Removes an object that was deleted while a streaming list was still in progress.
    pub(super) fn unstage(&mut self, listing: &mut Listing<T>, key: &Key) {
        listing.staged.remove(key);
        if let Some(stored) = self.stored.get_mut(key) {
            stored.list_id = None;
        }
    }

    /// Makes a complete list the new contents: deletions first, then the rest, each by key.
    pub(super) fn finish(&mut self, listing: Listing<T>) {
        let Listing { purpose, list_id, staged, .. } = listing;
        let mut untouched: Vec<(Object<T>, bool)> = (self.stored.iter())
            .map(|(key, stored)| (key, stored, stored.list_id == Some(list_id)))
            .filter(|(key, _, listed)| (purpose.resync || !listed) && !staged.contains_key(*key))
            .map(|(_, stored, listed)| (stored.object.clone(), listed))
            .collect();
        untouched.sort_unstable_by(|a, b| a.0.key().cmp(b.0.key()));
        for (last, _) in untouched.extract_if(.., |(_, listed)| !*listed) {
            self.stored.remove(last.key());
            self.update.events.push(Event::Deleted { last, cause: purpose.cause });
        }
        let gone = self.undecodable.extract_if(|key, _| !staged.contains_key(key));
        self.update.undecodable.extend(gone.map(|(key, _)| (key, None)));
        for decoded in staged.into_values() {
            self.apply(decoded, purpose);
        }
        self.update.events.extend(untouched.iter().map(|(object, _)| Event::replay(object)));
    }

    /// Tells the subscribers of an error about one object.
    pub(super) fn report(&mut self, error: Error) -> Error {
        let error = error.during("read", &*self.source);
        self.update.events.push(Event::Error(error.clone()));
        error
    }

    fn unchanged(&mut self, header: &Header, purpose: Purpose) -> Option<&mut Stored<T>> {
        let stored = self.stored.get_mut(header.key())?;
        let stays = purpose.replacement_cause(stored.object.header(), header).is_none();
        (stays && !self.undecodable.contains_key(header.key())).then_some(stored)
    }

    fn apply(&mut self, decoded: Decoded<T>, purpose: Purpose) {
        let header = decoded.as_ref().map_or_else(|failure| &failure.0, Object::header);
        let replaced = |stored: &Stored<T>| stored.object.header().is_replaced_by(header);
        if self.stored.get(header.key()).is_some_and(replaced)
            && let Some(Stored { object: last, .. }) = self.stored.remove(header.key())
        {
            self.update.events.push(Event::Deleted { last, cause: purpose.cause });
        }
        match decoded {
            Ok(object) => self.store_object(object, purpose),
            Err(failure) => self.store_error(failure.0, failure.1),
        }
    }

    fn store_object(&mut self, object: Object<T>, mut purpose: Purpose) {
        // If the object was undecodable and has the version of its last good value again, the
        // server must have been restored.
        purpose.restored |= self.clear_error(object.key());
        let events = &mut self.update.events;
        let Some(stored) = self.stored.get_mut(object.key()) else {
            let stored = Stored { object: object.clone(), list_id: None };
            self.stored.insert(object.key().clone(), stored);
            return events.push(Event::Added { object, cause: purpose.cause });
        };
        if let Some(cause) = purpose.replacement_cause(stored.object.header(), object.header()) {
            let old = std::mem::replace(&mut stored.object, object.clone());
            events.push(Event::Modified { old, new: object, cause });
        } else if purpose.resync {
            events.push(Event::replay(&stored.object));
        }
    }

    fn store_error(&mut self, header: Header, error: Error) {
        let key = header.key().clone();
        let known = self.undecodable.get(&key);
        if known.is_none_or(|known| compare(known, &header) == Comparison::Different) {
            let error = self.report(error);
            self.update.undecodable.push((key.clone(), Some(error)));
            self.undecodable.insert(key, header);
        }
    }

    fn clear_error(&mut self, key: &Key) -> bool {
        let known = self.undecodable.remove_entry(key);
        known.map(|(key, _)| self.update.undecodable.push((key, None))).is_some()
    }
}
