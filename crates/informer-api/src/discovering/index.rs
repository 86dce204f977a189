//! One index over every type.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use derive_where::derive_where;
use informer_core::{Error, Index, Object};
use parking_lot::Mutex;

use super::snapshot::{Listener, Snapshot, TypeInformer};
use super::view::View;
use crate::ApiResource;

type KeysOf<T, K> = Arc<dyn Fn(&ApiResource, &Object<T>) -> Vec<K> + Send + Sync>;

/// Finds objects of any type by the keys that a closure gave for them. Made by
/// [`DiscoveringFactory::index`](crate::DiscoveringFactory::index).
///
/// It consists of one index for each type. Each is consistent with that type's store, but different
/// types are not read atomically. It keeps the factory running, and is removed when its last clone
/// is dropped.
#[must_use = "dropping the index removes it"]
#[derive_where(Clone, Debug)]
#[derive_where(skip_inner(Debug))]
pub struct ResourceIndex<T, K> {
    view: View<T>,
    parts: Arc<Parts<T, K>>,
}

/// An ordinary index on each type's informer.
struct Parts<T, K> {
    keys_of: KeysOf<T, K>,
    cluster: Option<Arc<str>>,
    /// By the serial of the informer.
    indexes: Mutex<HashMap<u64, Index<T, K>>>,
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> Listener<T> for Parts<T, K> {
    fn informer_added(&self, new: &TypeInformer<T>) {
        let (keys_of, resources) = (self.keys_of.clone(), new.resources.clone());
        let index = (new.informer_in(self.cluster.as_deref()))
            .index(move |object| keys_of(&resources.of(Some(object.key()), None), object));
        self.indexes.lock().insert(new.serial, index);
    }

    fn snapshot_changed(&self, snapshot: &Snapshot<T>) {
        let running: HashSet<u64> = snapshot.types.values().map(|each| each.serial).collect();
        self.indexes.lock().retain(|serial, _| running.contains(serial));
    }
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> ResourceIndex<T, K> {
    pub(super) fn new(view: View<T>, keys_of: KeysOf<T, K>) -> Self {
        let cluster = view.clusters.view.clone();
        let parts = Arc::new(Parts { keys_of, cluster, indexes: Mutex::default() });
        // The informers that are already running have objects, so indexing them calls `keys_of`.
        // That is done here, after `listen` has released the set's lock.
        view.set.listen(parts.clone()).types.values().for_each(|each| parts.informer_added(each));
        Self { view, parts }
    }

    /// The objects that have this index key, ordered by group, plural and their own key.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Vec<(ApiResource, Object<T>)>
    where
        K: Borrow<Q>,
    {
        let snapshot = self.view.set.snapshot();
        let found = snapshot.types.values().flat_map(|each| {
            let objects = self.part(each).map(|index| index.get(key)).into_iter().flatten();
            objects.map(|object| (each.resources.of(Some(object.key()), None), object))
        });
        found.collect()
    }

    /// The index of one type, if that type is watched.
    pub fn of(&self, resource: &ApiResource) -> Option<Index<T, K>> {
        self.part(self.view.set.snapshot().types.get(&self.view.set.key_of(resource))?)
    }

    /// A view of this index that finds only one cluster's objects. Nothing is indexed again. It
    /// fails in the same cases as
    /// [`DiscoveringFactory::cluster`](crate::DiscoveringFactory::cluster).
    pub fn cluster(&self, name: &str) -> Result<Self, Error> {
        Ok(Self { view: self.view.of_cluster(name)?, parts: self.parts.clone() })
    }

    fn part(&self, of: &TypeInformer<T>) -> Option<Index<T, K>> {
        let index = self.parts.indexes.lock().get(&of.serial)?.clone();
        Some(self.view.cluster().iter().fold(index, |whole, name| whole.cluster(name)))
    }
}
