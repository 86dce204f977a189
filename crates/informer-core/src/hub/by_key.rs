//! A hash table of the current objects, which makes reads by key quick in a large store.
//!
//! A search of the state's tree follows some twenty pointers at a million objects, and each misses
//! the processor's caches. The table needs four. A persistent hash map in the state would do the
//! same, but every change would have to copy its nodes.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use derive_where::derive_where;
use parking_lot::RwLock;

use crate::{Event, Key, Object};

#[derive_where(Default)]
pub(super) struct ByKey<T>(RwLock<HashSet<Entry<T>>>);

/// An object that is compared and hashed as its key.
struct Entry<T>(Object<T>);

impl<T> ByKey<T> {
    /// The object of this key, if any. The outer `None` means that the table is being updated: a
    /// reader does not wait for that, and searches the state's tree instead.
    pub(super) fn try_get(&self, key: &Key) -> Option<Option<Object<T>>> {
        Some(self.0.try_read()?.get(key).map(|entry| entry.0.clone()))
    }

    /// Applies `events`, which lead to a state of `objects` objects, and calls `swap_state` before
    /// readers can see the table again. So the table and the state never disagree.
    ///
    /// No object is freed here, as long as the caller holds the events and the previous state.
    pub(super) fn update(&self, events: &[Event<T>], objects: usize, swap_state: impl FnOnce()) {
        let mut table = self.0.write();
        let growth = objects.saturating_sub(table.len());
        table.reserve(growth);
        for (key, new) in events.iter().filter_map(Event::store_change) {
            match new {
                Some(new) => _ = table.replace(Entry(new.clone())),
                None => _ = table.remove(key),
            }
        }
        debug_assert_eq!(table.len(), objects, "a change of the store has no event");
        if objects < table.capacity() / 8 {
            table.shrink_to(objects * 2);
        }
        swap_state();
    }
}

impl<T> Borrow<Key> for Entry<T> {
    fn borrow(&self) -> &Key {
        self.0.key()
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl<T> Eq for Entry<T> {}

impl<T> Hash for Entry<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key().hash(state);
    }
}
