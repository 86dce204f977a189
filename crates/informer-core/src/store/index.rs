//! Lookups by keys that a closure derives from each object.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use super::{Snapshot, Store};
use crate::id::next_id;
use crate::state::{AnyEntries, Entries, Indexer, Keys, State};
use crate::{Cause, Event, Key, Object};

/// Finds objects of type `T` by the keys of type `K` that a closure gave for them. Made by
/// [`Store::index`].
///
/// The index is part of each version of the store, so the two never disagree. It keeps the
/// informer running, and is removed when its last clone is dropped.
#[must_use = "dropping the index removes it"]
pub struct Index<T, K> {
    store: Store<T>,
    indexer: Arc<Indexer<T, K>>,
}

impl<T: Send + Sync + 'static> Store<T> {
    /// Adds an index, which covers the current objects by the time this returns.
    ///
    /// `keys_of` gives an object's keys: an `Option`, an array of one, a `Vec`. It runs once for
    /// each change, on the way in, so it must be brief. It must not add an index, add or remove a
    /// source, or clear the store, as that waits for the change under way. If it panics, that is
    /// reported as the object's error and the object has no keys here.
    pub fn index<K, I>(
        &self,
        keys_of: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> Index<T, K>
    where
        K: Hash + Eq + Send + Sync + 'static,
        I: IntoIterator<Item = K>,
    {
        let keys_of = Box::new(move |object: &_| keys_of(object).into_iter().collect());
        let (id, view) = (next_id(), self.view.clone());
        let indexer = Arc::new(Indexer { id, view, keys_of, hasher: RandomState::new() });
        if let Some(mut change) = self.hub().publisher.change() {
            let (by_hash, by_object, mut errors) = Default::default();
            let empty = Entries { indexer: Arc::downgrade(&indexer), by_hash, by_object };
            let objects = change.state.within(self.view.clone()).cloned();
            let added = objects.map(|object| Event::Added { object, cause: Cause::Initial });
            let entries = empty.updated(&added.collect::<Vec<_>>(), &mut errors);
            let of_view = change.state.indexes.entry(self.view.clone()).or_default();
            of_view.extend(entries.map(|entries| (id, entries)));
            change.publish(&[], &errors.into_iter().map(Event::Error).collect::<Vec<_>>());
        }
        Index { store: self.clone(), indexer }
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
            None => self.indexer.keys(object).ok(),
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

    /// This index's entries in one version of the store, unless that is older than the index.
    fn entries<'a>(&self, state: &'a State<T>) -> Option<&'a Entries<T, K>> {
        state.indexes.get(&self.indexer.view)?.get(&self.indexer.id)?.as_any().downcast_ref()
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
        let (views, indexer) = ([&self.view, &index.store.view], &index.indexer);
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

impl<T, K> Clone for Index<T, K> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), indexer: self.indexer.clone() }
    }
}

impl<T, K> fmt::Debug for Index<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").field("store", &self.store).finish_non_exhaustive()
    }
}
