//! Objects in the order of keys that a closure derives from each.

use std::borrow::Borrow;
use std::ops::RangeBounds;
use std::sync::Arc;

use derive_where::derive_where;

use super::index::Shared;
use super::{IndexRange, Snapshot, Store};
use crate::Object;
use crate::state::{OrderedEntries, OrderedIndexer, Sorted};

/// Sorts objects of type `T` by the keys of type `K` that a closure gave for them, for ranges,
/// counts and pages. Made by [`Store::ordered_index`].
///
/// The index is part of each version of the store, so the two never disagree. It keeps the
/// informer running, and is removed when its last clone is dropped.
#[must_use = "dropping the index removes it"]
#[derive_where(Clone, Debug)]
pub struct OrderedIndex<T, K> {
    store: Store<T>,
    #[derive_where(skip(Debug))]
    shared: Arc<Shared<T, OrderedIndexer<T, K>>>,
}

impl<T: Send + Sync + 'static> Store<T> {
    /// Adds an ordered index, which covers the current objects by the time this returns.
    ///
    /// `keys_of` is as for [`index`](Self::index). An object appears once for each distinct key
    /// that it gives, so usually it gives an array of one, or an `Option`. Objects with equal index
    /// keys are ordered by their own key. A panic in the closure or in `K`'s `Ord` is reported as
    /// the object's error, and the object is left out of this index.
    pub fn ordered_index<K, I>(
        &self,
        keys_of: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> OrderedIndex<T, K>
    where
        K: Ord + Send + Sync + 'static,
        I: IntoIterator<Item = K>, // Return `[key]`, an `Option` or a `Vec`.
    {
        let keys_of = Box::new(move |object: &_| keys_of(object).into_iter().collect());
        let shared = Shared::add(self, OrderedIndexer(keys_of), OrderedEntries::new);
        OrderedIndex { store: self.clone(), shared }
    }
}

impl<T: Send + Sync + 'static, K: Ord + Send + Sync + 'static> OrderedIndex<T, K> {
    /// Every object that has an index key, as of now.
    pub fn all(&self) -> IndexRange<T, K> {
        self.range::<K>(..)
    }

    /// The objects whose index key is within `bounds`, as of now. If the start is past the end,
    /// there are none.
    pub fn range<Q: Ord + ?Sized>(&self, bounds: impl RangeBounds<Q>) -> IndexRange<T, K>
    where
        K: Borrow<Q>,
    {
        self.store.snapshot().range(self, bounds)
    }

    /// A view of this index that finds only the objects of one cluster. Nothing is indexed again.
    pub fn cluster(&self, name: &str) -> Self {
        Self { store: self.store.cluster(name), ..self.clone() }
    }
}

impl<T: Send + Sync + 'static> Snapshot<T> {
    /// The objects whose key in this index is within `bounds`.
    ///
    /// A snapshot taken before the index was made gives the same answer, by calling the index's
    /// closure for every object.
    pub fn range<K, Q>(
        &self,
        index: &OrderedIndex<T, K>,
        bounds: impl RangeBounds<Q>,
    ) -> IndexRange<T, K>
    where
        K: Borrow<Q> + Ord + Send + Sync + 'static,
        Q: Ord + ?Sized,
    {
        let snapshot = index.store.view.cluster().map_or(self.clone(), |name| self.cluster(name));
        let sort_now = || {
            let mut sorted = Sorted::default();
            for object in snapshot.iter() {
                let entries = index.shared.indexer.entries(object);
                let _left_out = entries.and_then(|entries| sorted.set(object.key(), &entries));
            }
            sorted
        };
        let entries = index.shared.entries::<OrderedEntries<T, K>>(&self.state);
        let sorted = entries.map_or_else(sort_now, OrderedEntries::sorted);
        IndexRange::new(self.state.objects.clone(), sorted.of(snapshot.view.cluster()), bounds)
    }
}
