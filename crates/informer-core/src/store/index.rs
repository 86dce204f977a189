//! Lookups by keys that a closure derives from each object.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Weak};

use derive_where::derive_where;

use super::{Recent, Snapshot, Store};
use crate::id::next_id;
use crate::state::{AnyEntries, Entries, Indexer, Keys, State};
use crate::{Key, Object, Scope};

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
    shared: Arc<Shared<T, Indexer<T, K>>>,
}

/// What the clones and the views of one index share. Dropping it removes the index from the store.
pub(super) struct Shared<T, I> {
    /// The view of the store that the index was made from.
    store: Store<T>,
    id: u64,
    pub(super) indexer: Arc<I>,
}

impl<T, I> Shared<T, I> {
    /// Adds an index to the store, and fills it. `empty` makes its entries.
    pub(super) fn add<E: AnyEntries<T> + 'static>(
        store: &Store<T>,
        indexer: I,
        empty: fn(Scope, u64, Weak<I>) -> E,
    ) -> Arc<Self> {
        let shared =
            Arc::new(Self { store: store.clone(), id: next_id(), indexer: indexer.into() });
        let empty = empty(store.view.clone(), shared.id, Arc::downgrade(&shared.indexer));
        store.hub().publisher.add_index(&store.view, shared.id, &(Arc::new(empty) as _));
        shared
    }

    /// This index's entries in one version of the store. `None` if that version is from before the
    /// index was filled.
    pub(super) fn entries<'a, E: 'static>(&self, state: &'a State<T>) -> Option<&'a E> {
        let entries = state.indexes.get(&self.store.view)?.get(&self.id)?;
        entries.as_any().downcast_ref().filter(|_| !state.unfilled_indexes.contains(&self.id))
    }
}

impl<T, I> Drop for Shared<T, I> {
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
    ///
    /// The keys cannot borrow from the object. If the compiler says "lifetime may not live long
    /// enough", return owned ones, with `.cloned()` or `.map(str::to_owned)`.
    // The compiler quotes the line of a bound that is not met, so the cure is on that line.
    pub fn index<K, I>(
        &self,
        keys_of: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> Index<T, K>
    where
        K: Hash + Eq + Send + Sync + 'static,
        I: IntoIterator<Item = K>, // Return `[key]`, an `Option` or a `Vec`.
    {
        let keys_of = Box::new(move |object: &_| keys_of(object).into_iter().collect());
        let indexer = Indexer { keys_of, hasher: RandomState::new() };
        let shared = Shared::add(self, indexer, Entries::new);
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

    /// The objects that have this index key, and then the [recently
    /// deleted](crate::Informer::keep_deleted) ones whose last state has it, newest first.
    pub fn recent<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Vec<Recent<T>>
    where
        K: Borrow<Q>,
    {
        self.store.snapshot().recent_by_index(self, key)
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

    /// Its id and its closure.
    pub(crate) fn indexer(&self) -> (u64, &Arc<Indexer<T, K>>) {
        (self.shared.id, &self.shared.indexer)
    }

    fn entries<'a>(&self, state: &'a State<T>) -> Option<&'a Entries<T, K>> {
        self.shared.entries(state)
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

    /// Like [`by_index`](Self::by_index), followed by the recently deleted objects whose last state
    /// has this index key, newest first.
    pub fn recent_by_index<K, Q>(&self, index: &Index<T, K>, key: &Q) -> Vec<Recent<T>>
    where
        K: Borrow<Q> + Hash + Eq + Send + Sync + 'static,
        Q: Hash + Eq + ?Sized,
    {
        let snapshot = index.store.view.cluster().map_or(self.clone(), |name| self.cluster(name));
        let (indexer, prefix) = (&index.shared.indexer, snapshot.view.prefix());
        let has_key = |keys: &Keys<K>| keys.iter().any(|(_, candidate)| candidate.borrow() == key);
        let hash = indexer.hasher.hash_one(key);
        let mut deleted: Vec<_> = match index.entries(&self.state) {
            Some(entries) => (entries.deleted_by_hash.range((hash, prefix.clone(), 0)..))
                .take_while(|((other, key, _), _)| *other == hash && key.starts_with(&prefix))
                .filter(|((_, object, _), keys)| snapshot.view.contains(object) && has_key(keys))
                .filter_map(|((.., address), _)| self.state.deleted.at_address(*address))
                .map(Recent::deleted)
                .collect(),
            None => (snapshot.recently_deleted().into_iter())
                .filter(|object| indexer.keys(object).is_ok_and(|keys| has_key(&keys)))
                .collect(),
        };
        deleted.sort_by_key(|object| Reverse(object.deletion.map(|deletion| deletion.number)));
        self.by_index(index, key).into_iter().map(Recent::live).chain(deleted).collect()
    }
}
