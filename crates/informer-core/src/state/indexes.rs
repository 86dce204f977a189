//! The entries of users' indexes, as part of one version of the store.

use std::any::Any;
use std::cell::LazyCell;
use std::hash::{BuildHasher, Hash, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use derive_where::derive_where;
use imbl::OrdMap;

use super::DeletedObjects;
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
    /// Its type depends on the kind of index.
    changes: Arc<dyn Any + Send + Sync>,
}

impl IndexUpdate {
    pub(super) fn new(view: &Scope, id: u64, changes: impl Any + Send + Sync) -> Self {
        Self { view: view.clone(), id, changes: Arc::new(changes) }
    }

    pub(super) fn changes<C: Any>(&self) -> Option<&C> {
        self.changes.downcast_ref()
    }
}

/// The circumstances in which an [`IndexUpdate`] is computed.
#[derive(Clone, Copy)]
pub(crate) struct Preparing {
    /// The publisher's lock is held, so none of the user's code may run. The events are then all
    /// deletions of the very objects that are stored.
    pub(super) is_locked: bool,
    pub(super) keeps_deleted: bool,
}

/// Whether `indexed` is the stored state of this key, where `None` means that there is none.
pub(super) fn is_current<T>(
    objects: &OrdMap<Key, Object<T>>,
    key: &Key,
    indexed: &Option<Object<T>>,
) -> bool {
    objects.get(key).map(Object::address) == indexed.as_ref().map(Object::address)
}

struct Changes<T, K> {
    live: Vec<KeyChange<T, K>>,
    /// The last states of deleted objects, if those are kept, with their index keys.
    deleted: Vec<(Object<T>, Keys<K>)>,
}

/// An object's key, the state that was indexed or `None` for a deletion, and its index keys.
type KeyChange<T, K> = (Key, Option<Object<T>>, Keys<K>);

/// The contents of an index of either kind, with the key type erased.
pub(crate) trait AnyEntries<T>: Send + Sync {
    fn as_any(&self) -> &dyn Any;

    /// Computes the index keys for these events, and adds an error event for each panic. It runs
    /// the user's code, unless `how` says that the lock is held.
    fn prepare(
        &self,
        events: &[Event<T>],
        how: Preparing,
        errors: &mut Vec<Event<T>>,
    ) -> IndexUpdate;

    /// The entries after `update`, or `None` if it is empty. Keys that were computed for another
    /// state of an object than the one in `objects` are out of date, and are left out.
    fn updated(
        &self,
        update: &IndexUpdate,
        objects: &OrdMap<Key, Object<T>>,
        deleted: &DeletedObjects<T>,
    ) -> Option<Arc<dyn AnyEntries<T>>>;

    /// The entries without these deleted objects, or `None` if they have none of them.
    fn without_deleted(&self, _dropped: &[Object<T>]) -> Option<Arc<dyn AnyEntries<T>>> {
        None
    }

    /// Whether the writer has to call [`sort`](Self::sort) once it has released the lock.
    fn is_ordered(&self) -> bool {
        false
    }

    /// Does the part of an update that runs the user's code. Returns an error for each panic.
    fn sort(&self) -> Vec<Error> {
        Vec::new()
    }
}

/// The contents of one index.
#[derive_where(Clone)]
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
    /// The same two maps for the deleted objects that are kept, which are known by their addresses.
    pub(crate) deleted_by_hash: OrdMap<(u64, Key, usize), Keys<K>>,
    deleted_by_address: OrdMap<usize, Keys<K>>,
}

impl<T, K> Entries<T, K> {
    pub(crate) fn new(view: Scope, id: u64, indexer: Weak<Indexer<T, K>>) -> Self {
        let (by_hash, by_object, deleted_by_hash, deleted_by_address) = Default::default();
        Self { view, id, indexer, by_hash, by_object, deleted_by_hash, deleted_by_address }
    }

    /// Replaces the index keys of one deleted object.
    fn set_deleted(&mut self, object: &Object<T>, keys: &Keys<K>) {
        let entry = |hash: &u64| (*hash, object.key().clone(), object.address());
        for (hash, _) in
            self.deleted_by_address.remove(&object.address()).unwrap_or_default().iter()
        {
            self.deleted_by_hash.remove(&entry(hash));
        }
        if !keys.is_empty() {
            self.deleted_by_hash.extend(keys.iter().map(|(hash, _)| (entry(hash), keys.clone())));
            self.deleted_by_address.insert(object.address(), keys.clone());
        }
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

    fn prepare(
        &self,
        events: &[Event<T>],
        how: Preparing,
        errors: &mut Vec<Event<T>>,
    ) -> IndexUpdate {
        let indexer = LazyCell::new(|| self.indexer.upgrade());
        let mut changes: Vec<KeyChange<T, K>> = Vec::new();
        let all = events.iter().filter_map(Event::store_change);
        for (key, object) in all.filter(|(key, _)| self.view.contains(key)) {
            let keys = object.and_then(|object| Some(indexer.as_ref()?.keys(object)));
            let keys = keys.and_then(|keys| keys.map_err(|e| errors.push(Event::Error(e))).ok());
            // Most modifications leave an object's index keys as they were.
            let is_same = AssertUnwindSafe(|| self.by_object.get(key) == keys.as_ref());
            if keys.is_none() || !catch_unwind(is_same).unwrap_or(false) {
                changes.push((key.clone(), object.cloned(), keys.unwrap_or_default()));
            }
        }
        let deleted = events.iter().take_while(|_| how.keeps_deleted).filter_map(|event| {
            let Event::Deleted { last, .. } = event else { return None };
            // A panic is not reported here, since keeping deleted objects changes no event.
            let keys = match how.is_locked {
                _ if !self.view.contains(last.key()) => return None,
                true => self.by_object.get(last.key())?.clone(),
                false => indexer.as_ref()?.keys(last).ok()?,
            };
            Some((last.clone(), keys))
        });
        IndexUpdate::new(&self.view, self.id, Changes { live: changes, deleted: deleted.collect() })
    }

    fn updated(
        &self,
        update: &IndexUpdate,
        objects: &OrdMap<Key, Object<T>>,
        deleted: &DeletedObjects<T>,
    ) -> Option<Arc<dyn AnyEntries<T>>> {
        let changes = update.changes::<Changes<T, K>>();
        let changes = changes.filter(|it| !it.live.is_empty() || !it.deleted.is_empty())?;
        let mut next = self.clone();
        let is_kept = |object: &&Object<T>| deleted.at_address(object.address()).is_some();
        for (key, indexed, keys) in &changes.live {
            if is_current(objects, key, indexed) {
                next.set(key, keys);
            } else if let Some(object) = indexed.as_ref().filter(is_kept) {
                // Its source was removed while the index was being filled.
                next.set_deleted(object, keys);
            }
        }
        for (object, keys) in changes.deleted.iter().filter(|(object, _)| is_kept(&object)) {
            next.set_deleted(object, keys);
        }
        Some(Arc::new(next))
    }

    fn without_deleted(&self, dropped: &[Object<T>]) -> Option<Arc<dyn AnyEntries<T>>> {
        let mut ours = dropped
            .iter()
            .filter(|it| self.deleted_by_address.contains_key(&it.address()))
            .peekable();
        let mut next = ours.peek().map(|_| self.clone())?;
        ours.for_each(|object| next.set_deleted(object, &Keys::default()));
        Some(Arc::new(next))
    }
}
