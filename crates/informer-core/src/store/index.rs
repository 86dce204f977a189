//! Lookups by keys that a closure derives from each object.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use imbl::OrdMap;

use super::{Snapshot, State, Store};
use crate::{Error, Event, Key, Object, Scope};

/// Finds objects of type `T` by the keys of type `K` that a closure gave for them. Made by [`Store::index`].
///
/// It is part of each version of the store, so the two never disagree. It keeps the informer
/// running, and is removed when its last clone is dropped.
#[must_use = "dropping the index removes it"]
pub struct Index<T, K> {
    store: Store<T>,
    rule: Arc<Rule<T, K>>,
}

type KeysOf<T, K> = Box<dyn Fn(&Object<T>) -> Vec<K> + Send + Sync>;

struct Rule<T, K> {
    keys_of: KeysOf<T, K>,
    scope: Scope,
    hasher: RandomState,
}

/// One object's index keys, each with its hash.
type Keys<K> = Arc<[(u64, K)]>;

impl<T, K: Hash> Rule<T, K> {
    fn keys(&self, object: &Object<T>) -> Result<Keys<K>, Error> {
        let keys =
            || (self.keys_of)(object).into_iter().map(|key| (self.hasher.hash_one(&key), key));
        catch_unwind(AssertUnwindSafe(|| keys().collect()))
            .map_err(|panic| Error::from_panic("an index closure", &*panic).with_key(object))
    }
}

/// An index inside one version of the store, with its key type erased.
pub(super) trait Table<T>: Send + Sync {
    fn as_any(&self) -> &dyn Any;

    /// The table after these events, or `None` if nobody wants the index any more.
    fn updated(&self, events: &[Event<T>], errors: &mut Vec<Error>) -> Option<Arc<dyn Table<T>>>;
}

/// Ordering by hash serves any hashable key from one tree, where a set for each key would cost
/// a node even for a key that has one object.
struct Entries<T, K> {
    rule: Weak<Rule<T, K>>,
    by_hash: OrdMap<(u64, Key), Keys<K>>,
    /// What was indexed, since the closure may not give the same answer twice.
    by_object: OrdMap<Key, Keys<K>>,
}

impl<T, K: Hash + Eq> Entries<T, K> {
    fn put(&mut self, rule: &Rule<T, K>, object: &Object<T>, errors: &mut Vec<Error>) {
        let key = object.key();
        if !rule.scope.contains(key) {
            return;
        }
        let keys = rule.keys(object).map_err(|error| errors.push(error)).unwrap_or_default();
        if self.by_object.get(key) == Some(&keys) {
            return;
        }
        self.remove(key);
        if !keys.is_empty() {
            self.by_hash.extend(keys.iter().map(|(hash, _)| ((*hash, key.clone()), keys.clone())));
            self.by_object.insert(key.clone(), keys);
        }
    }

    fn remove(&mut self, key: &Key) {
        for (hash, _) in self.by_object.remove(key).unwrap_or_default().iter() {
            self.by_hash.remove(&(*hash, key.clone()));
        }
    }
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> Table<T> for Entries<T, K> {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn updated(&self, events: &[Event<T>], errors: &mut Vec<Error>) -> Option<Arc<dyn Table<T>>> {
        let rule = self.rule.upgrade()?;
        let (by_hash, by_object) = (self.by_hash.clone(), self.by_object.clone());
        let mut next = Self { rule: self.rule.clone(), by_hash, by_object };
        for event in events {
            match event {
                Event::Modified { old, new, .. } if Object::ptr_eq(old, new) => {}
                Event::Added { object, .. } | Event::Modified { new: object, .. } => {
                    next.put(&rule, object, errors);
                }
                Event::Deleted { last, .. } => next.remove(last.key()),
                _ => {}
            }
        }
        Some(Arc::new(next))
    }
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> Index<T, K> {
    pub(super) fn new(store: &Store<T>, keys_of: KeysOf<T, K>) -> Self {
        let rule =
            Arc::new(Rule { keys_of, scope: store.view.clone(), hasher: RandomState::new() });
        store.hub().amend(|state| {
            let (by_hash, by_object) = Default::default();
            let mut entries = Entries { rule: Arc::downgrade(&rule), by_hash, by_object };
            let mut errors = Vec::new();
            for object in state.within(rule.scope.clone()) {
                entries.put(&rule, object, &mut errors);
            }
            let entries: Arc<dyn Table<T>> = Arc::new(entries);
            state.tables = state.tables.iter().cloned().chain([entries]).collect();
            errors.into_iter().map(Event::Error).collect()
        });
        Self { store: store.clone(), rule }
    }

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
        let all: Vec<Keys<K>> = match self.entries(&snapshot.state) {
            Some(entries) => {
                let keys = snapshot.iter().filter_map(|object| entries.by_object.get(object.key()));
                keys.cloned().collect()
            }
            None => snapshot.iter().filter_map(|object| self.rule.keys(object).ok()).collect(),
        };
        let mut seen = HashSet::new();
        let keys = all.iter().flat_map(|keys| keys.iter()).map(|(_, key)| key);
        keys.filter(|key| seen.insert(*key)).cloned().collect()
    }

    /// The same index, answering for one cluster alone. Nothing is indexed again.
    pub fn cluster(&self, name: &str) -> Self {
        Self { store: self.store.cluster(name), rule: self.rule.clone() }
    }

    fn entries<'a>(&self, state: &'a State<T>) -> Option<&'a Entries<T, K>> {
        let tables = state.tables.iter().map(|table| table.as_any());
        let mut entries = tables.filter_map(|table| table.downcast_ref::<Entries<T, K>>());
        entries.find(|entries| std::ptr::eq(entries.rule.as_ptr(), Arc::as_ptr(&self.rule)))
    }
}

impl<T: Send + Sync + 'static> Snapshot<T> {
    /// The objects that have this index key, ordered by their own key.
    ///
    /// A snapshot taken before the index was made gives the same answer, by a scan.
    pub fn by_index<K, Q>(&self, index: &Index<T, K>, key: &Q) -> Vec<Object<T>>
    where
        K: Borrow<Q> + Hash + Eq + Send + Sync + 'static,
        Q: Hash + Eq + ?Sized,
    {
        let views = [&self.view, &index.store.view, &index.rule.scope];
        let visible = |object: &Key| views.iter().all(|view| view.contains(object));
        let has_key = |keys: &Keys<K>| keys.iter().any(|(_, candidate)| candidate.borrow() == key);
        let Some(entries) = index.entries(&self.state) else {
            let objects = self.iter().filter(|object| visible(object.key()));
            let matches = |object: &&Object<T>| index.rule.keys(object).is_ok_and(|k| has_key(&k));
            return objects.filter(matches).cloned().collect();
        };
        let cluster = views.iter().find_map(|view| view.cluster());
        let prefix = Key::new("").in_cluster(cluster.unwrap_or(""));
        let hash = index.rule.hasher.hash_one(key);
        (entries.by_hash.range((hash, prefix.clone())..))
            .take_while(|(entry, _)| {
                entry.0 == hash && entry.1.as_str().starts_with(prefix.as_str())
            })
            .filter(|((_, object), keys)| visible(object) && has_key(keys))
            .filter_map(|((_, object), _)| self.state.objects.get(object).cloned())
            .collect()
    }
}

impl<T, K> Clone for Index<T, K> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), rule: self.rule.clone() }
    }
}

impl<T, K> fmt::Debug for Index<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").field("store", &self.store).finish_non_exhaustive()
    }
}
