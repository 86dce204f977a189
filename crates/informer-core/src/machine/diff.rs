//! What one source holds, and the events that a change or a new list amounts to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use derive_where::derive_where;

use crate::{Cause, Error, Event, Header, Item, Key, Object};

/// What the store and the subscribers are to learn, all at once.
#[derive_where(Default)]
pub(crate) struct Update<T> {
    pub(crate) events: Vec<Event<T>>,
    /// Keys that became undecodable, or with `None` ceased to be.
    pub(crate) undecodable: Vec<(Key, Option<Error>)>,
}

/// Why a list is read, which decides what its objects are reported as.
#[derive(Clone, Copy)]
pub(super) struct Purpose {
    /// The cause of each difference.
    pub(super) cause: Cause,
    /// Replay what did not change.
    pub(super) resync: bool,
    /// The server went back in time, so an equal version proves nothing.
    pub(super) restored: bool,
}

/// A list in progress. It holds only what differs, and dropping it changes nothing.
pub(super) struct Listing<T> {
    purpose: Purpose,
    mark: u64,
    staged: BTreeMap<Key, Decoded<T>>,
    /// Whether it took some object for unchanged by its version alone.
    pub(super) presumed: bool,
}

type Decoded<T> = Result<Object<T>, Box<(Header, Error)>>;

struct Held<T> {
    object: Object<T>,
    /// The last listing that found this object unchanged.
    mark: Option<u64>,
}

#[derive(PartialEq)]
enum Likeness {
    Same,
    /// The same version, with no fingerprints to confirm it.
    Presumed,
    Different,
}

fn likeness(old: &Header, new: &Header) -> Likeness {
    if old.is_replaced_by(new) || old.resource_version() != new.resource_version() {
        return Likeness::Different;
    }
    match (old.fingerprint(), new.fingerprint()) {
        (Some(old), Some(new)) if old == new => Likeness::Same,
        (Some(_), Some(_)) => Likeness::Different,
        _ if new.resource_version().is_some() => Likeness::Presumed,
        _ => Likeness::Different,
    }
}

impl Purpose {
    const WATCH: Self = Self { cause: Cause::Watch, resync: false, restored: false };

    /// The cause under which `new` replaces `old`, or `None` if `old` stays.
    fn judge(self, old: &Header, new: &Header) -> Option<Cause> {
        match likeness(old, new) {
            Likeness::Different => Some(self.cause),
            Likeness::Presumed if self.restored => Some(self.cause),
            Likeness::Presumed if self.resync => Some(Cause::Resync),
            Likeness::Presumed | Likeness::Same => None,
        }
    }
}

pub(super) struct Contents<T> {
    source: Arc<str>,
    held: HashMap<Key, Held<T>>,
    /// The state that failed to decode, so that it is reported once.
    undecodable: HashMap<Key, Header>,
    listings: u64,
    pub(super) update: Update<T>,
}

impl<T> Contents<T> {
    pub(super) fn new(source: Arc<str>) -> Self {
        let (held, undecodable, update) = Default::default();
        Self { source, held, undecodable, listings: 0, update }
    }

    /// Takes in an addition or modification from a watch.
    pub(super) fn put(&mut self, item: Item<T>) {
        if self.unchanged(item.header(), Purpose::WATCH).is_none() {
            self.apply(item.try_decode(), Purpose::WATCH);
        }
    }

    /// Takes in a deletion from a watch. It evicts whether or not the item decodes.
    pub(super) fn remove(&mut self, item: Item<T>) {
        let reported = self.clear_error(item.header().key());
        let Some(Held { object: mut last, .. }) = self.held.remove(item.header().key()) else {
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

    pub(super) fn begin(&mut self, purpose: Purpose) -> Listing<T> {
        self.listings += 1;
        Listing { purpose, mark: self.listings, staged: BTreeMap::new(), presumed: false }
    }

    /// Notes that the list has this item. One that we hold already is not even decoded.
    pub(super) fn stage(&mut self, listing: &mut Listing<T>, item: Item<T>) {
        if let Some(held) = self.unchanged(item.header(), listing.purpose) {
            held.mark = Some(listing.mark);
            listing.presumed |= likeness(held.object.header(), item.header()) == Likeness::Presumed;
            listing.staged.remove(item.header().key());
        } else {
            listing.staged.insert(item.header().key().clone(), item.try_decode());
        }
    }

    /// Notes that an object went while a streaming list was still under way.
    pub(super) fn unstage(&mut self, listing: &mut Listing<T>, key: &Key) {
        listing.staged.remove(key);
        if let Some(held) = self.held.get_mut(key) {
            held.mark = None;
        }
    }

    /// Makes a complete list the new contents: deletions first, then the rest, each by key.
    pub(super) fn finish(&mut self, listing: Listing<T>) {
        let Listing { purpose, mark, staged, .. } = listing;
        let mut untouched: Vec<(Object<T>, bool)> = (self.held.iter())
            .map(|(key, held)| (key, held, held.mark == Some(mark)))
            .filter(|(key, _, listed)| (purpose.resync || !listed) && !staged.contains_key(*key))
            .map(|(_, held, listed)| (held.object.clone(), listed))
            .collect();
        untouched.sort_unstable_by(|a, b| a.0.key().cmp(b.0.key()));
        for (last, _) in untouched.extract_if(.., |(_, listed)| !*listed) {
            self.held.remove(last.key());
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

    fn unchanged(&mut self, header: &Header, purpose: Purpose) -> Option<&mut Held<T>> {
        let held = self.held.get_mut(header.key())?;
        let stays = purpose.judge(held.object.header(), header).is_none();
        (stays && !self.undecodable.contains_key(header.key())).then_some(held)
    }

    fn apply(&mut self, decoded: Decoded<T>, purpose: Purpose) {
        let header = decoded.as_ref().map_or_else(|failure| &failure.0, Object::header);
        let replaced = |held: &Held<T>| held.object.header().is_replaced_by(header);
        if self.held.get(header.key()).is_some_and(replaced)
            && let Some(Held { object: last, .. }) = self.held.remove(header.key())
        {
            self.update.events.push(Event::Deleted { last, cause: purpose.cause });
        }
        match decoded {
            Ok(object) => self.keep(object, purpose),
            Err(failure) => self.keep_error(failure.0, failure.1),
        }
    }

    fn keep(&mut self, object: Object<T>, mut purpose: Purpose) {
        // Only a restore brings back the version of the last good value.
        purpose.restored |= self.clear_error(object.key());
        let events = &mut self.update.events;
        let Some(held) = self.held.get_mut(object.key()) else {
            self.held.insert(object.key().clone(), Held { object: object.clone(), mark: None });
            return events.push(Event::Added { object, cause: purpose.cause });
        };
        if let Some(cause) = purpose.judge(held.object.header(), object.header()) {
            let old = std::mem::replace(&mut held.object, object.clone());
            events.push(Event::Modified { old, new: object, cause });
        } else if purpose.resync {
            events.push(Event::replay(&held.object));
        }
    }

    fn keep_error(&mut self, header: Header, error: Error) {
        let key = header.key().clone();
        let known = self.undecodable.get(&key);
        if known.is_none_or(|known| likeness(known, &header) == Likeness::Different) {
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
