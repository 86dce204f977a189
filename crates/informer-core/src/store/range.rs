//! A range of an ordered index, and its pages.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use derive_where::derive_where;
use imbl::OrdMap;

use crate::state::{Entry, Sequence};
use crate::{Key, Object};

/// A range of an [`OrderedIndex`](crate::OrderedIndex) at one moment, in ascending order unless it
/// is made [`descending`](Self::descending).
///
/// Like a [`Snapshot`](crate::Snapshot), it is a cheap clone and never blocks the informer, but
/// keeps the store's objects in memory until dropped.
#[must_use]
#[derive_where(Clone)]
pub struct IndexRange<T, K> {
    objects: OrdMap<Key, Object<T>>,
    entries: Sequence<Entry<K>>,
    positions: Range<usize>,
    is_descending: bool,
}

/// Some consecutive objects of an [`IndexRange`].
#[non_exhaustive]
#[derive_where(Clone, Debug; K)]
pub struct Page<T, K> {
    /// The objects, in the range's order.
    pub objects: Vec<Object<T>>,
    /// Where the next page starts, or `None` if this is the last.
    pub next: Option<Cursor<K>>,
    /// The size of the whole range.
    pub total: usize,
}

/// A place in the order of an index: an index key, and the key of an object.
///
/// It refers to nothing in the store, so it stays valid whatever changes, in another process too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cursor<K> {
    index_key: K,
    key: Key,
}

impl<K> Cursor<K> {
    /// The place that an object with these keys has, or would have.
    pub fn new(index_key: K, key: impl Into<Key>) -> Self {
        Self { index_key, key: key.into() }
    }

    /// The key in the index.
    pub fn index_key(&self) -> &K {
        &self.index_key
    }

    /// The object's own key.
    pub fn key(&self) -> &Key {
        &self.key
    }
}

impl<T, K> IndexRange<T, K> {
    pub(super) fn new<Q: Ord + ?Sized>(
        objects: OrdMap<Key, Object<T>>,
        entries: Sequence<Entry<K>>,
        bounds: impl RangeBounds<Q>,
    ) -> Self
    where
        K: Borrow<Q>,
    {
        let below = |key: &Q| entries.partition_point(&|it| it.0.borrow().cmp(key).is_lt());
        let up_to = |key: &Q| entries.partition_point(&|it| it.0.borrow().cmp(key).is_le());
        let start = match bounds.start_bound() {
            Bound::Included(key) => below(key),
            Bound::Excluded(key) => up_to(key),
            Bound::Unbounded => 0,
        };
        let end = match bounds.end_bound() {
            Bound::Included(key) => up_to(key),
            Bound::Excluded(key) => below(key),
            Bound::Unbounded => entries.len(),
        };
        Self { objects, entries, positions: start..end.max(start), is_descending: false }
    }

    /// The same range, from the highest index key to the lowest.
    pub fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    /// The number of objects, without visiting them. One with several index keys in the range
    /// counts once for each.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Whether there are no objects.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Each index key with its object, without copying.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &Object<T>)> {
        (0..self.len()).filter_map(|nth| self.get(nth))
    }

    /// Every object.
    pub fn list(&self) -> Vec<Object<T>> {
        self.iter().map(|(_, object)| object.clone()).collect()
    }

    /// The entry that is `nth` in this range's direction.
    fn get(&self, nth: usize) -> Option<(&K, &Object<T>)> {
        let Range { start, end } = self.positions;
        let entry = self.entries.get(if self.is_descending { end - 1 - nth } else { start + nth });
        Some((&entry.0, self.objects.get(&entry.1)?))
    }
}

impl<T, K: Ord + Clone> IndexRange<T, K> {
    /// Up to `size` objects that follow the cursor, or the first ones for `None`. A size of zero
    /// counts as one. It takes time in proportion to the page, wherever that is.
    ///
    /// From page to page, each object whose index key stays the same comes exactly once, whatever
    /// else changes. One whose key moves across the cursor comes twice or not at all.
    pub fn page(&self, after: Option<&Cursor<K>>, size: usize) -> Page<T, K> {
        let first = after.map_or(0, |cursor| self.count_up_to(cursor));
        let end = first.saturating_add(size.max(1)).min(self.len());
        let objects = (first..end).filter_map(|nth| Some(self.get(nth)?.1.clone())).collect();
        let last = (end < self.len()).then(|| self.get(end - 1)).flatten();
        let next = last.map(|(index_key, object)| Cursor::new(index_key.clone(), object));
        Page { objects, next, total: self.len() }
    }

    /// How many of the range's entries do not follow the cursor.
    fn count_up_to(&self, cursor: &Cursor<K>) -> usize {
        let Range { start, end } = self.positions;
        let order = |entry: &Entry<K>| (&entry.0, &entry.1).cmp(&(&cursor.index_key, &cursor.key));
        match self.is_descending {
            true => end - self.entries.partition_point(&|it| order(it).is_lt()).clamp(start, end),
            false => {
                self.entries.partition_point(&|it| order(it).is_le()).clamp(start, end) - start
            }
        }
    }
}

impl<T, K> fmt::Debug for IndexRange<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(_, object)| object)).finish()
    }
}
