//! The entries of users' indexes, as part of one version of the store.

use std::any::Any;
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

/// The user's closure for one index, and the part of the store that the index covers.
pub(crate) struct Indexer<T, K> {
    pub(crate) id: u64,
    pub(crate) view: Scope,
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

/// [`Entries`] with the key type erased.
pub(crate) trait AnyEntries<T>: Send + Sync {
    fn as_any(&self) -> &dyn Any;

    /// The entries after these events, or `None` if the index has been dropped.
    fn updated(
        &self,
        events: &[Event<T>],
        errors: &mut Vec<Error>,
    ) -> Option<Arc<dyn AnyEntries<T>>>;
}

/// The contents of one index.
pub(crate) struct Entries<T, K> {
    pub(crate) indexer: Weak<Indexer<T, K>>,
    /// An entry for each pair of an index key's hash and an object. One tree ordered by hash works
    /// for any hashable key, and takes less memory than a set of objects for each key.
    pub(crate) by_hash: OrdMap<(u64, Key), Keys<K>>,
    /// The keys that each object is indexed under. The closure may not give the same answer twice.
    pub(crate) by_object: OrdMap<Key, Keys<K>>,
}

impl<T, K> Entries<T, K> {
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

impl<T: 'static, K: Hash + Eq + Send + Sync + 'static> AnyEntries<T> for Entries<T, K> {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn updated(
        &self,
        events: &[Event<T>],
        errors: &mut Vec<Error>,
    ) -> Option<Arc<dyn AnyEntries<T>>> {
        let indexer = self.indexer.upgrade()?;
        let (by_hash, by_object) = (self.by_hash.clone(), self.by_object.clone());
        let mut next = Self { indexer: self.indexer.clone(), by_hash, by_object };
        for (key, object) in events.iter().filter_map(Event::store_change) {
            let keys = object.and_then(|new| indexer.keys(new).map_err(|e| errors.push(e)).ok());
            if next.by_object.get(key) != keys.as_ref() {
                next.set(key, &keys.unwrap_or_default());
            }
        }
        Some(Arc::new(next))
    }
}
