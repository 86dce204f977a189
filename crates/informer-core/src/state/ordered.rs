//! An ordered index, as part of one version of the store.
//!
//! Sorting calls the user's `Ord`, so it cannot be done under the publisher's lock. A batch is
//! therefore sorted into the index beforehand, and the result is published if the index has not
//! changed since. If it has, or if the batch was made under the lock, the index is published as
//! "the previous version and these changes". The writer sorts those in once it has released the
//! lock. A reader that comes sooner does the same work itself, so nobody waits and nobody retries.

use std::any::Any;
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use imbl::OrdMap;

use super::indexes::{KeysOf, Preparing, is_current};
use super::sorted::{EntriesOf, Sorted};
use super::{AnyEntries, DeletedObjects, IndexUpdate};
use crate::{Error, Event, Key, Object, Scope};

/// The user's closure for one ordered index.
pub(crate) struct OrderedIndexer<T, K>(pub(crate) KeysOf<T, K>);

impl<T, K: Ord> OrderedIndexer<T, K> {
    /// Calls the closure. A panic in it, or in a comparison, becomes the object's error.
    pub(crate) fn entries(&self, object: &Object<T>) -> Result<EntriesOf<K>, Error> {
        let entries = || {
            let mut keys = (self.0)(object);
            // A key that cannot be compared at all, such as a NaN, has to fail here. If it got into
            // an empty index, every later object would be blamed for it.
            keys.iter().for_each(|key| _ = key.cmp(key));
            keys.sort_unstable_by(K::cmp);
            keys.dedup_by(|a, b| K::cmp(a, b).is_eq());
            keys.into_iter().map(|key| Arc::new((key, object.key().clone()))).collect()
        };
        catch_unwind(AssertUnwindSafe(entries))
            .map_err(|panic| Error::from_panic("an index closure or key", &*panic).with_key(object))
    }
}

/// One version of the index's contents. Sorting it changes its form, but not what it stands for.
struct Version<K>(ArcSwap<Form<K>>);

enum Form<K> {
    /// With the errors from sorting it after it was published.
    Sorted(Sorted<K>, Vec<Error>),
    Unsorted {
        previous: Arc<Version<K>>,
        changes: Vec<(Key, EntriesOf<K>)>,
    },
}

impl<K: Ord> Version<K> {
    fn new(form: Form<K>) -> Arc<Self> {
        Arc::new(Self(ArcSwap::from_pointee(form)))
    }

    /// Each writer sorts the version that it has published before it goes on, so the recursion is
    /// no deeper than the number of threads.
    fn sorted(&self) -> Sorted<K> {
        loop {
            let form = self.0.load_full();
            let (previous, changes) = match &*form {
                Form::Sorted(sorted, _) => return sorted.clone(),
                Form::Unsorted { previous, changes } => (previous, changes),
            };
            let mut sorted = previous.sorted();
            // Another thread may finish first. Everybody then uses its result.
            let changes = changes.iter().take_while(|_| Arc::ptr_eq(&self.0.load(), &form));
            let errors = changes.filter_map(|(key, new)| sorted.set(key, new).err()).collect();
            self.0.compare_and_swap(&form, Arc::new(Form::Sorted(sorted, errors)));
        }
    }
}

/// The contents of one ordered index.
pub(crate) struct OrderedEntries<T, K> {
    view: Scope,
    id: u64,
    /// Weak, so that an old snapshot does not keep the closure of a dropped index.
    indexer: Weak<OrderedIndexer<T, K>>,
    version: Arc<Version<K>>,
}

/// What a batch of events changes in the index.
struct Changes<T, K> {
    /// An object's key, the state that was indexed or `None` for a deletion, and its entries.
    changes: Vec<(Key, Option<Object<T>>, EntriesOf<K>)>,
    /// The version that the changes were sorted into, and the result.
    presorted: Option<[Arc<Version<K>>; 2]>,
}

impl<T, K: Ord> OrderedEntries<T, K> {
    pub(crate) fn new(view: Scope, id: u64, indexer: Weak<OrderedIndexer<T, K>>) -> Self {
        let version = Version::new(Form::Sorted(Sorted::default(), Vec::new()));
        Self { view, id, indexer, version }
    }

    /// It may call the user's `Ord`, so the caller must hold no lock.
    pub(crate) fn sorted(&self) -> Sorted<K> {
        self.version.sorted()
    }
}

impl<T: Send + Sync + 'static, K: Ord + Send + Sync + 'static> AnyEntries<T>
    for OrderedEntries<T, K>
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
        // Only the last change of each object counts.
        let mut seen = HashSet::new();
        let all = events.iter().rev().filter_map(Event::store_change);
        let last = all.filter(|(key, _)| self.view.contains(key) && seen.insert(*key));
        let last = last.collect::<Vec<_>>().into_iter().rev();
        if how.is_locked {
            let changes = last.map(|(key, _)| (key.clone(), None, Arc::default())).collect();
            let changes = Changes::<T, K> { changes, presorted: None };
            return IndexUpdate::new(&self.view, self.id, changes);
        }
        let (indexer, mut sorted, mut changes) =
            (self.indexer.upgrade(), self.sorted(), Vec::new());
        let mut or_none = |entries: Result<EntriesOf<K>, Error>| {
            entries.map_err(|error| errors.push(Event::Error(error))).unwrap_or_default()
        };
        for (key, object) in last {
            let entries = object.zip(indexer.as_ref()).map(|(object, by)| by.entries(object));
            let entries = entries.map(&mut or_none).unwrap_or_default();
            // Most modifications leave an object's index keys as they were.
            if entries.is_empty() || !sorted.has(key, &entries) {
                let entries = or_none(sorted.set(key, &entries).map(|()| entries));
                changes.push((key.clone(), object.cloned(), entries));
            }
        }
        let result = Version::new(Form::Sorted(sorted, Vec::new()));
        let presorted = Some([self.version.clone(), result]);
        IndexUpdate::new(&self.view, self.id, Changes { changes, presorted })
    }

    fn updated(
        &self,
        update: &IndexUpdate,
        objects: &OrdMap<Key, Object<T>>,
        _: &DeletedObjects<T>,
    ) -> Option<Arc<dyn AnyEntries<T>>> {
        let Changes { changes: all, presorted } = update.changes::<Changes<T, K>>()?;
        let current = all.iter().filter(|(key, indexed, _)| is_current(objects, key, indexed));
        let changes: Vec<_> = current.map(|(key, _, new)| (key.clone(), new.clone())).collect();
        let version = match presorted {
            _ if changes.is_empty() => return None,
            Some([base, result])
                if Arc::ptr_eq(base, &self.version) && changes.len() == all.len() =>
            {
                result.clone()
            }
            _ => Version::new(Form::Unsorted { previous: self.version.clone(), changes }),
        };
        let (view, indexer) = (self.view.clone(), self.indexer.clone());
        Some(Arc::new(Self { view, id: self.id, indexer, version }))
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn sort(&self) -> Vec<Error> {
        self.sorted();
        match &**self.version.0.load() {
            Form::Sorted(_, errors) => errors.clone(),
            Form::Unsorted { .. } => Vec::new(),
        }
    }
}
