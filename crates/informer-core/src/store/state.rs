//! One immutable version of the store: objects, indexes and what is known about each source.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::index::Table;
use crate::machine::Update;
use crate::{Error, Event, Key, Object, Owner, Scope, SourceStatus};

/// Clones share their structure, so a change costs its path through each tree and no more.
pub(crate) struct State<T> {
    pub(crate) objects: OrdMap<Key, Object<T>>,
    pub(crate) undecodable: OrdMap<Key, Error>,
    pub(crate) sources: OrdMap<Scope, Arc<SourceStatus>>,
    /// The clusters that exist even while no source names them. See `Sources::add_clusters`.
    pub(crate) declared: OrdSet<Arc<str>>,
    /// The most objects there have ever been.
    pub(crate) peak: usize,
    pub(super) tables: Arc<[Arc<dyn Table<T>>]>,
    /// The number of objects in each named cluster.
    clusters: OrdMap<Arc<str>, usize>,
    /// The hash of an owner's uid, and an object that it owns.
    owned: OrdSet<(u64, Key)>,
    hasher: RandomState,
}

impl<T> State<T> {
    pub(crate) fn new() -> Self {
        let (objects, undecodable, sources, declared, peak, tables, clusters, owned, hasher) =
            Default::default();
        Self { objects, undecodable, sources, declared, peak, tables, clusters, owned, hasher }
    }

    /// Applies an update and returns its events, followed by the errors of index closures.
    pub(crate) fn apply(&mut self, update: Update<T>) -> Vec<Event<T>> {
        let Update { mut events, undecodable } = update;
        for (key, error) in undecodable {
            match error {
                Some(error) => self.undecodable.insert(key, error),
                None => self.undecodable.remove(&key),
            };
        }
        if events.is_empty() {
            return events;
        }
        for event in &events {
            match event {
                Event::Modified { old, new, .. } if Object::ptr_eq(old, new) => {}
                Event::Added { object, .. } | Event::Modified { new: object, .. } => {
                    let old = self.objects.insert(object.key().clone(), object.clone());
                    self.account(object.key(), old.as_ref(), Some(object));
                }
                Event::Deleted { last, .. } => {
                    let old = self.objects.remove(last.key());
                    self.account(last.key(), old.as_ref(), None);
                }
                _ => {}
            }
        }
        self.peak = self.peak.max(self.objects.len());
        if !self.tables.is_empty() {
            let mut errors = Vec::new();
            let tables = self.tables.iter().filter_map(|table| table.updated(&events, &mut errors));
            self.tables = tables.collect();
            events.extend(errors.into_iter().map(Event::Error));
        }
        events
    }

    /// Keeps the built-in indexes in step with one change.
    fn account(&mut self, key: &Key, old: Option<&Object<T>>, new: Option<&Object<T>>) {
        if !owner_uids(old).eq(owner_uids(new)) {
            for uid in owner_uids(old) {
                self.owned.remove(&(self.hasher.hash_one(uid), key.clone()));
            }
            for uid in owner_uids(new) {
                self.owned.insert((self.hasher.hash_one(uid), key.clone()));
            }
        }
        if let Some(cluster) = key.cluster()
            && old.is_some() != new.is_some()
        {
            match self.clusters.get_mut(cluster) {
                Some(count) if new.is_some() => *count += 1,
                Some(count) if *count > 1 => *count -= 1,
                Some(_) => _ = self.clusters.remove(cluster),
                None => _ = self.clusters.insert(cluster.into(), 1),
            }
        }
    }

    /// The objects in a scope, at the cost of the result and of one seek for each cluster.
    pub(crate) fn within(&self, scope: Scope) -> impl Iterator<Item = &Object<T>> {
        let prefixes: Vec<Key> = match (scope.cluster(), scope.namespace()) {
            (None, Some(namespace)) => {
                let prefix = Key::namespaced(namespace, "");
                let clusters = self.clusters.keys().map(|cluster| prefix.in_cluster(cluster));
                clusters.chain([prefix.clone()]).collect()
            }
            (cluster, namespace) => {
                vec![Key::namespaced(namespace.unwrap_or(""), "").in_cluster(cluster.unwrap_or(""))]
            }
        };
        let everything = scope == Scope::all();
        let runs = prefixes.into_iter().flat_map(move |prefix| {
            let run = self.objects.range(prefix.clone()..);
            let cluster = prefix.clone();
            run.take_while(move |(key, _)| key.as_str().starts_with(prefix.as_str()))
                .filter(move |(key, _)| everything || key.cluster() == cluster.cluster())
        });
        runs.filter(move |(key, _)| scope.contains(key)).map(|(_, object)| object)
    }

    pub(crate) fn len(&self, view: &Scope) -> usize {
        match view.cluster() {
            Some(cluster) => self.clusters.get(cluster).copied().unwrap_or(0),
            None => self.objects.len(),
        }
    }

    /// The objects that name this uid as an owner.
    pub(super) fn owned_by<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a Object<T>> {
        let hash = self.hasher.hash_one(uid);
        let run = self.owned.range((hash, Key::new(""))..).take_while(move |entry| entry.0 == hash);
        run.filter_map(|(_, key)| self.objects.get(key))
            .filter(move |object| owner_uids(Some(object)).any(|owner| owner == uid))
    }

    /// Whether the cluster of a view exists. This is true for a view of the whole informer.
    pub(crate) fn has_cluster_of(&self, view: &Scope) -> bool {
        let Some(name) = view.cluster() else { return true };
        let mut scopes = self.sources.keys();
        !name.is_empty()
            && (self.declared.contains(name)
                || self.declared.contains("*")
                || scopes.any(|scope| scope.cluster().map_or(self.may_span(), |ours| ours == name)))
    }

    /// Whether a source whose scope names no cluster may deliver keys of any cluster. Without a
    /// declaration, only a store whose keys all lack a cluster rules that out.
    pub(crate) fn may_span(&self) -> bool {
        self.declared.is_empty() && (self.objects.is_empty() || !self.clusters.is_empty())
    }

    /// The sources that feed a view.
    pub(crate) fn sources_of<'a>(
        &'a self,
        view: &'a Scope,
    ) -> impl Iterator<Item = &'a SourceStatus> {
        let exists = self.has_cluster_of(view);
        let sources = self.sources.values().map(|source| &**source);
        sources.filter(move |source| exists && source.scope.overlaps(view))
    }

    /// The source that answers for a key.
    pub(crate) fn source_for(&self, key: &Key) -> Option<&SourceStatus> {
        Scope::around(key).iter().find_map(|scope| self.sources.get(scope)).map(|source| &**source)
    }

    pub(crate) fn is_synced(&self, view: &Scope) -> bool {
        self.has_cluster_of(view) && self.sources_of(view).all(|source| source.synced)
    }
}

fn owner_uids<T>(object: Option<&Object<T>>) -> impl Iterator<Item = &str> {
    object.into_iter().flat_map(|object| object.header().owners()).map(Owner::uid)
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self {
            objects: self.objects.clone(),
            undecodable: self.undecodable.clone(),
            sources: self.sources.clone(),
            declared: self.declared.clone(),
            peak: self.peak,
            tables: self.tables.clone(),
            clusters: self.clusters.clone(),
            owned: self.owned.clone(),
            hasher: self.hasher.clone(),
        }
    }
}
