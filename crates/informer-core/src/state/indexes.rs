//! The entries of users' indexes, as part of one version of the store.

use std::any::Any;
use std::cell::LazyCell;
use std::hash::{BuildHasher, Hash, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use imbl::OrdMap;

use crate::{Error, Event, Key, Object, Scope};

pub(crate) type KeysOf<T, K> = Box<dyn Fn(&Object<T>) -> Vec<K> + Send + Sync>;

/// One object's index keys, each with its hash.
pub(crate) type Keys<K> = Arc<[(u64, K)]>;

/// The indexes of one version of the store, by the view that each covers and then by its id.
pub(crate) type Indexes<T> = OrdMap<Scope, OrdMap<u64, Arc<dyn AnyEntries<T>>>>;

/// The user's closure for one index.
pub(crate) struct Indexer<T, K> {
    pub(crate) keys_of: KeysOf<T, K>,
    pub(crate) hasher: RandomState,
}

impl<T, K: Hash> Indexer<T, K> {
    /// Calls the closure. A panic in it becomes the object's error.
    pub(crate) fn keys(&self, object: &Object<T>) -> Result<Keys<K>, Error> {
        let keys =
            || (self.keys_of)(object).into_iter().map(|key| (self.hasher.hash_one(&key), key));
        catch_unwind(AssertUnwindSafe(|| keys().collect()))
            .map_err(|panic| Error::from_panic("an index closure", &*panic).with_key(object))
    }
}

/// New keys for some objects of one index. Applying it runs none of the user's code.
#[derive(Clone)]
pub(crate) struct IndexUpdate {
    pub(super) view: Scope,
    pub(super) id: u64,
    /// A `Vec<KeyChange<T, K>>`.
    changes: Arc<dyn Any + Send + Sync>,
}

/// An object's key, the state that was indexed or `None` for a deletion, and its index keys.
type KeyChange<T, K> = (Key, Option<Object<T>>, Keys<K>);

/// [`Entries`] with the key type erased.
pub(crate) trait AnyEntries<T>: Send + Sync {
    fn as_any(&self) -> &dyn Any;

    /// Computes the index keys for these events, and adds an error event for each panic. It runs
    /// the user's code, unless the events are all deletions.
    fn prepare(&self, events: &[Event<T>], errors: &mut Vec<Event<T>>) -> IndexUpdate;

    /// The entries after `update`, or `None` if it is empty. Keys that were computed for another
    /// state of an object than the one in `objects` are out of date, and are left out.
    fn updated(
        &self,
        update: &IndexUpdate,
        objects: &OrdMap<Key, Object<T>>,
    ) -> Option<Arc<dyn AnyEntries<T>>>;
}

/// The contents of one index.
pub(crate) struct Entries<T, K> {
    view: Scope,
    id: u64,
    /// Weak, so that an old snapshot does not keep the closure of a dropped index.
    indexer: Weak<Indexer<T, K>>,
    /// An entry for each pair of an index key's hash and an object. One tree ordered by hash works
    /// for any hashable key, and takes less memory than a set of objects for each key.
    pub(crate) by_hash: OrdMap<(u64, Key), Keys<K>>,
    /// The keys that each object is indexed under. They are stored because the closure might give
    /// other keys if it were called again.
    pub(crate) by_object: OrdMap<Key, Keys<K>>,
}

impl<T, K> Entries<T, K> {
    pub(crate) fn new(view: Scope, id: u64, indexer: Weak<Indexer<T, K>>) -> Self {
        Self { view, id, indexer, by_hash: OrdMap::new(), by_object: OrdMap::new() }
    }

    /// Replaces the index keys of one object.
    fn set(&mut self, key: &Key, keys: &Keys<K>) {
        for (hash, _) in self.by_object.remove(key).unwrap_or_default().iter() {
            self.by_hash.remove(&(*hash, key.clone()));
        }
        if !keys.is_empty() {
            self.by_hash.extend(keys.iter().map(|(hash, _)| ((*hash, key.clone()), keys.clone())));
            self.by_object.insert(key.clone(), keys.clone());
        }
    }
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> AnyEntries<T>
    for Entries<T, K>
{
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn prepare(&self, events: &[Event<T>], errors: &mut Vec<Event<T>>) -> IndexUpdate {
        let indexer = LazyCell::new(|| self.indexer.upgrade());
        let mut changes: Vec<KeyChange<T, K>> = Vec::new();
        let all = events.iter().filter_map(Event::store_change);
        for (key, object) in all.filter(|(key, _)| self.view.contains(key)) {
            let keys = object.and_then(|object| Some(indexer.as_ref()?.keys(object)));
            let keys = keys.and_then(|keys| keys.map_err(|e| errors.push(Event::Error(e))).ok());
            // Most modifications leave an object's index keys as they were.
            if keys.is_none() || self.by_object.get(key) != keys.as_ref() {
                changes.push((key.clone(), object.cloned(), keys.unwrap_or_default()));
            }
        }
        IndexUpdate { view: self.view.clone(), id: self.id, changes: Arc::new(changes) }
    }

    fn updated(
        &self,
        update: &IndexUpdate,
        objects: &OrdMap<Key, Object<T>>,
    ) -> Option<Arc<dyn AnyEntries<T>>> {
        let changes = update.changes.downcast_ref::<Vec<KeyChange<T, K>>>();
        let changes = changes.filter(|changes| !changes.is_empty())?;
        let mut next = Self::new(self.view.clone(), self.id, self.indexer.clone());
        (next.by_hash, next.by_object) = (self.by_hash.clone(), self.by_object.clone());
        for (key, indexed, keys) in changes {
            let is_current = match (objects.get(key), indexed) {
                (Some(stored), Some(indexed)) => Object::ptr_eq(stored, indexed),
                (stored, indexed) => stored.is_none() && indexed.is_none(),
            };
            if is_current {
                next.set(key, keys);
            }
        }
        Some(Arc::new(next))
    }
}
