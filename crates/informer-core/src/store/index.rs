//! Lookups by keys that a closure derives from each object.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use derive_where::derive_where;

use super::{Snapshot, Store};
use crate::id::next_id;
use crate::state::{Entries, Indexer, Keys, State};
use crate::{Key, Object};

/// Finds objects of type `T` by the keys of type `K` that a closure gave for them. Made by
/// [`Store::index`].
///
/// The index is part of each version of the store, so the two never disagree. It keeps the
/// informer running, and is removed when its last clone is dropped.
#[must_use = "dropping the index removes it"]
#[derive_where(Clone, Debug)]
pub struct Index<T, K> {
    store: Store<T>,
    #[derive_where(skip(Debug))]
    shared: Arc<Shared<T, K>>,
}

/// What the clones and the views of one index share. Dropping it removes the index from the store.
struct Shared<T, K> {
    /// The view of the store that the index was made from.
    store: Store<T>,
    id: u64,
    indexer: Arc<Indexer<T, K>>,
}

impl<T, K> Drop for Shared<T, K> {
    fn drop(&mut self) {
        self.store.hub().publisher.remove_index(&self.store.view, self.id);
    }
}

impl<T: Send + Sync + 'static> Store<T> {
    /// Adds an index, which covers the current objects by the time this returns.
    ///
    /// `keys_of` gives an object's keys: an `Option`, an array of one, a `Vec`. It runs once for
    /// each change, before that reaches the store, so it must be brief. It runs under no lock and
    /// may call the informer. If it panics, that is reported as the object's error and the object
    /// has no keys in this index.
    pub fn index<K, I>(
        &self,
        keys_of: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> Index<T, K>
    where
        K: Hash + Eq + Send + Sync + 'static,
        I: IntoIterator<Item = K>,
    {
        let keys_of = Box::new(move |object: &_| keys_of(object).into_iter().collect());
        let indexer = Arc::new(Indexer { keys_of, hasher: RandomState::new() });
        let shared = Arc::new(Shared { store: self.clone(), id: next_id(), indexer });
        let empty = Entries::new(self.view.clone(), shared.id, Arc::downgrade(&shared.indexer));
        self.hub().publisher.add_index(&self.view, shared.id, &(Arc::new(empty) as _));
        Index { store: self.clone(), shared }
    }
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> Index<T, K> {
    /// The objects that have this index key, ordered by their own key.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Vec<Object<T>>
    where
        K: Borrow<Q>,
    {
        self.store.snapshot().by_index(self, key)
    }

    /// Every index key that some object has, each once, in the order of those objects.
    pub fn keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        let snapshot = self.store.snapshot();
        let entries = self.entries(&snapshot.state);
        let keys_of = |object: &Object<T>| match entries {
            Some(entries) => entries.by_object.get(object.key()).cloned(),
            None => self.shared.indexer.keys(object).ok(),
        };
        let all: Vec<Keys<K>> = snapshot.iter().filter_map(keys_of).collect();
        let mut seen = HashSet::new();
        let keys = all.iter().flat_map(|keys| keys.iter()).map(|(_, key)| key);
        keys.filter(|key| seen.insert(*key)).cloned().collect()
    }

    /// A view of this index that finds only the objects of one cluster. Nothing is indexed again.
    pub fn cluster(&self, name: &str) -> Self {
        Self { store: self.store.cluster(name), ..self.clone() }
    }

    /// This index's entries in one version of the store. `None` if that version is from before the
    /// index was filled.
    fn entries<'a>(&self, state: &'a State<T>) -> Option<&'a Entries<T, K>> {
        let Shared { store, id, .. } = &*self.shared;
        let entries = state.indexes.get(&store.view)?.get(id)?;
        entries.as_any().downcast_ref().filter(|_| !state.unfilled_indexes.contains(id))
    }
}

impl<T: Send + Sync + 'static> Snapshot<T> {
    /// The objects that have this index key, ordered by their own key.
    ///
    /// A snapshot taken before the index was made gives the same answer, by calling the index's
    /// closure for every object.
    pub fn by_index<K, Q>(&self, index: &Index<T, K>, key: &Q) -> Vec<Object<T>>
    where
        K: Borrow<Q> + Hash + Eq + Send + Sync + 'static,
        Q: Hash + Eq + ?Sized,
    {
        let (views, indexer) = ([&self.view, &index.store.view], &index.shared.indexer);
        let visible = |object: &Key| views.iter().all(|view| view.contains(object));
        let has_key = |keys: &Keys<K>| keys.iter().any(|(_, candidate)| candidate.borrow() == key);
        let Some(entries) = index.entries(&self.state) else {
            let objects = self.iter().filter(|object| visible(object.key()));
            let matches = |object: &&Object<T>| indexer.keys(object).is_ok_and(|k| has_key(&k));
            return objects.filter(matches).cloned().collect();
        };
        let cluster = views.iter().find_map(|view| view.cluster());
        let prefix = Key::new("").in_cluster(cluster.unwrap_or(""));
        let hash = indexer.hasher.hash_one(key);
        (entries.by_hash.range((hash, prefix.clone())..))
            .take_while(|((other, key), _)| *other == hash && key.starts_with(&prefix))
            .filter(|((_, object), keys)| visible(object) && has_key(keys))
            .filter_map(|((_, object), _)| self.state.objects.get(object).cloned())
            .collect()
    }
}
