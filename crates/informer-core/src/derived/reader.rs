//! The tracked reads that a derived collection's function can make.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use derive_where::derive_where;
use parking_lot::Mutex;

use super::dependencies::Dependencies;
use super::labels::{LabelIndex, Level, Place, Token};
use crate::{Index, Key, Object, Owner, Scope, Selector, Snapshot};

/// Reads one input for the function of a [derived](crate::Informer::derive) collection.
///
/// All the reads of one call see the same state of that input. Each is remembered even if it finds
/// nothing, and the function is called again when its answer would change. Results are ordered by key.
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Reader<T>(pub(super) Arc<Mutex<Tracked<T>>>);

/// The hashes of an object's keys in one index, or `None` once the index has been dropped.
type IndexHashes<T> = Box<dyn Fn(&Object<T>) -> Option<Vec<u64>> + Send>;

/// One input as the computations see it.
pub(super) struct Tracked<T> {
    pub(super) snapshot: Snapshot<T>,
    dependencies: Dependencies,
    labels: LabelIndex<T>,
    /// The levels of the scopes that have been read whole, and the indexes that have been read.
    levels: Vec<Level>,
    indexes: HashMap<u64, IndexHashes<T>>,
    hasher: RandomState,
    /// The reads of the computation that is running.
    reads: Vec<(Token, Selector)>,
    /// True if one of those was of a part that has not synced.
    has_read_unsynced: bool,
}

#[derive(Hash)]
enum Read<'a> {
    Key(&'a Key),
    Scope(Place<'a>),
    Owner(&'a str),
    /// The index's id, and the hash of a key in it.
    Index(u64, u64),
}

impl<T: Send + Sync + 'static> Reader<T> {
    /// The object with this key.
    pub fn get(&self, key: impl Into<Key>) -> Option<Object<T>> {
        let (key, mut tracked) = (key.into(), self.0.lock());
        let key = tracked.snapshot.view.qualify(key);
        let source = tracked.snapshot.state.sources.for_key(&key);
        let is_synced = source.is_none_or(|source| source.has_listed(&key));
        tracked.note(Read::Key(&key), &Selector::default(), is_synced);
        tracked.snapshot.get(key)
    }

    /// Every object. Any change of the input then calls the function again.
    pub fn list(&self) -> Vec<Object<T>> {
        self.matching(&Selector::default())
    }

    /// The objects in a scope, such as the one from [`Key::scope`].
    pub fn list_in(&self, scope: &Scope) -> Vec<Object<T>> {
        self.matching_in(scope, &Selector::default())
    }

    /// The objects whose labels match, in every namespace and cluster.
    pub fn matching(&self, selector: &Selector) -> Vec<Object<T>> {
        self.matching_in(&Scope::all(), selector)
    }

    /// The objects in a scope whose labels match. If the selector has an `=` or an `in`, only the
    /// objects with the rarest of those labels are looked at. Otherwise all in the scope are.
    pub fn matching_in(&self, scope: &Scope, selector: &Selector) -> Vec<Object<T>> {
        let tracked = &mut *self.0.lock();
        let snapshot = tracked.snapshot.clone();
        let scope =
            scope.clone().in_cluster(scope.cluster().or(snapshot.view.cluster()).unwrap_or(""));
        let is_synced = snapshot.state.sources.is_synced_within(&scope);
        let is_wanted = |object: &&Object<T>| {
            [&scope, &snapshot.view].iter().all(|scope| scope.contains(object.key()))
                && selector.matches(|name| object.header().label(name))
        };
        let mut found: Vec<Object<T>> = match tracked.rarest_label(&scope, selector) {
            Some(tokens) => {
                tracked.has_read_unsynced |= !is_synced;
                tracked.reads.extend(tokens.iter().map(|token| (*token, selector.clone())));
                let candidates = tokens.iter().flat_map(|token| tracked.labels.get(*token));
                candidates.filter(is_wanted).cloned().collect()
            }
            None => {
                if !tracked.levels.contains(&Level::of(&scope)) {
                    tracked.levels.push(Level::of(&scope));
                }
                tracked.note(
                    Read::Scope((scope.cluster(), scope.namespace())),
                    selector,
                    is_synced,
                );
                snapshot.state.within(scope.clone()).filter(is_wanted).cloned().collect()
            }
        };
        found.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        found.dedup_by(|a, b| Object::ptr_eq(a, b));
        found
    }

    /// The objects in the owner's cluster that name it as an owner.
    pub fn owned_by<O>(&self, owner: &Object<O>) -> Vec<Object<T>> {
        let mut tracked = self.0.lock();
        let scope = tracked.snapshot.view.qualify(owner.key().clone()).scope();
        let is_synced = tracked.snapshot.state.sources.is_synced_within(&scope);
        let uid = owner.header().uid().unwrap_or("");
        tracked.note(Read::Owner(uid), &Selector::default(), is_synced);
        tracked.snapshot.owned_by(owner)
    }

    /// The objects that have this key in an index of this input.
    pub fn by_index<K, Q>(&self, index: &Index<T, K>, key: &Q) -> Vec<Object<T>>
    where
        K: Borrow<Q> + Hash + Eq + Send + Sync + 'static,
        Q: Hash + Eq + ?Sized,
    {
        let ((id, indexer), mut tracked) = (index.indexer(), self.0.lock());
        tracked.indexes.entry(id).or_insert_with(|| {
            let indexer = Arc::downgrade(indexer);
            Box::new(move |object| {
                let keys = indexer.upgrade()?.keys(object).unwrap_or_default();
                Some(keys.iter().map(|(hash, _)| *hash).collect())
            })
        });
        let is_synced = tracked.snapshot.is_synced();
        tracked.note(
            Read::Index(id, indexer.hasher.hash_one(key)),
            &Selector::default(),
            is_synced,
        );
        tracked.snapshot.by_index(index, key)
    }
}

impl<T> Tracked<T> {
    pub(super) fn new(snapshot: Snapshot<T>) -> Self {
        let (dependencies, labels, levels, indexes, hasher, reads, has_read_unsynced) =
            Default::default();
        Self { snapshot, dependencies, labels, levels, indexes, hasher, reads, has_read_unsynced }
    }

    fn note(&mut self, read: Read<'_>, selector: &Selector, is_synced: bool) {
        self.reads.push((self.hasher.hash_one(read), selector.clone()));
        self.has_read_unsynced |= !is_synced;
    }

    /// The tokens of the selector's `=` or `in` that the fewest objects and computations share. Every
    /// object that matches has one of them.
    fn rarest_label(&mut self, scope: &Scope, selector: &Selector) -> Option<Vec<Token>> {
        selector.required_values().next().map(drop)?;
        self.labels.cover(Level::of(scope), self.snapshot.iter());
        let (place, labels) = ((scope.cluster(), scope.namespace()), &self.labels);
        let choices = selector.required_values().map(|(name, values)| {
            values.map(|value| labels.token(place, name, value)).collect::<Vec<_>>()
        });
        let cost = |token: &Token| labels.count(*token) + self.dependencies.count(*token);
        choices.min_by_key(|tokens| tokens.iter().map(cost).sum::<usize>())
    }

    /// Records the reads since the last call as those of `computation`. Returns whether they were all
    /// of parts that have synced.
    pub(super) fn end_computation(&mut self, computation: &Key) -> bool {
        self.dependencies.set(computation, std::mem::take(&mut self.reads));
        !std::mem::take(&mut self.has_read_unsynced)
    }

    /// Takes the change of one object, and returns the computations that it affects. Their reads are
    /// forgotten until they have run again, so that further changes cost nothing for them.
    pub(super) fn apply(&mut self, old: Option<&Object<T>>, new: Option<&Object<T>>) -> Vec<Key> {
        let mut affected = Vec::new();
        for (object, is_new) in old.map(|old| (old, false)).into_iter().chain(new.zip(Some(true))) {
            let mut tokens = self.labels.tokens_of(object);
            match is_new {
                true => self.labels.insert(&tokens, object),
                false => self.labels.remove(&tokens, object),
            }
            if !self.dependencies.is_empty() {
                self.add_other_tokens(object, &mut tokens);
                let readers = |token| self.dependencies.affected(token, object.header());
                affected.extend(tokens.into_iter().flat_map(readers).cloned());
            }
        }
        affected.iter().for_each(|computation| self.dependencies.set(computation, Vec::new()));
        affected
    }

    fn add_other_tokens(&mut self, object: &Object<T>, tokens: &mut Vec<Token>) {
        let places = self.levels.iter().filter_map(|level| level.place(object.key()));
        let owners = object.header().owners().map(Owner::uid).map(Read::Owner);
        let reads = places.map(Read::Scope).chain(owners).chain([Read::Key(object.key())]);
        tokens.extend(reads.map(|read| self.hasher.hash_one(read)));
        self.indexes.retain(|id, hashes_of| {
            let token = |hash| self.hasher.hash_one(Read::Index(*id, hash));
            hashes_of(object).map(|hashes| tokens.extend(hashes.into_iter().map(token))).is_some()
        });
    }
}
