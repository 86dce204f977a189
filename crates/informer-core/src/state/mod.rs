//! One immutable version of the store: the objects, the indexes and the status of each source.

mod builtin;
mod deleted;
mod indexes;
mod ordered;
mod sequence;
mod sorted;
mod sources;

use std::collections::BTreeSet;
use std::sync::Arc;

use derive_where::derive_where;
use imbl::{OrdMap, OrdSet, Vector};
use tokio::time::Instant;

use self::builtin::BuiltinIndexes;
pub(crate) use self::deleted::{Deleted, DeletedObjects, Deletion};
pub(crate) use self::indexes::{AnyEntries, Entries, IndexUpdate, Indexer, Keys};
use self::indexes::{Indexes, Preparing};
pub(crate) use self::ordered::{OrderedEntries, OrderedIndexer};
pub(crate) use self::sequence::Sequence;
pub(crate) use self::sorted::{Entry, Sorted};
pub(crate) use self::sources::SourceTable;
use crate::status::no_such_cluster;
use crate::{Cause, Error, Event, Key, Object, Scope, SourceStatus};

/// Every map is a persistent tree. A clone shares all nodes with the original, and a change to the
/// clone copies only the nodes on its path.
#[derive_where(Clone, Default)]
pub(crate) struct State<T> {
    pub(crate) objects: OrdMap<Key, Object<T>>,
    /// Why the current state of each of these keys could not be read.
    pub(crate) undecodable: OrdMap<Key, Error>,
    pub(crate) sources: SourceTable,
    pub(crate) indexes: Indexes<T>,
    /// The ids of the indexes that do not cover every object yet. Readers must not use them.
    pub(crate) unfilled_indexes: OrdSet<u64>,
    /// The ordered indexes that the change under way has updated. Empty in a published state.
    pub(crate) to_sort: Vec<Arc<dyn AnyEntries<T>>>,
    pub(crate) deleted: DeletedObjects<T>,
    pub(crate) builtin: BuiltinIndexes,
    /// For each source that has recently started from saved objects, those that turned out to be
    /// deleted. A controller that subscribes after the sync still has to reconcile their keys.
    pub(crate) deleted_while_down: OrdMap<Scope, Vector<Object<T>>>,
    /// The largest number of objects that the store has held.
    pub(crate) peak: usize,
}

impl<T> State<T> {
    /// Computes what these events change in each index. This runs index closures, so the caller
    /// must hold no lock.
    pub(crate) fn prepare_indexes(
        &self,
        events: &[Event<T>],
        errors: &mut Vec<Event<T>>,
    ) -> Vec<IndexUpdate> {
        self.prepare_as(events, self.preparing(), errors)
    }

    /// How to compute an update of this state's indexes while no lock is held.
    pub(crate) fn preparing(&self) -> Preparing {
        Preparing { is_locked: false, keeps_deleted: self.deleted.retention().is_some() }
    }

    fn prepare_as(
        &self,
        events: &[Event<T>],
        how: Preparing,
        errors: &mut Vec<Event<T>>,
    ) -> Vec<IndexUpdate> {
        let mut updates = Vec::new();
        for (view, events) in Event::by_view(events).take_while(|_| !self.indexes.is_empty()) {
            let indexes = view.and_then(|view| self.indexes.get(&view)).into_iter().flatten();
            updates.extend(indexes.map(|(_, entries)| entries.prepare(events, how, errors)));
        }
        updates
    }

    /// Applies events, with the matching changes to the undecodable keys and to the indexes.
    pub(crate) fn apply(
        &mut self,
        events: &[Event<T>],
        undecodable: &[(Key, Option<Error>)],
        index_updates: &[IndexUpdate],
    ) {
        for (key, error) in undecodable {
            match error {
                Some(error) => self.undecodable.insert(key.clone(), error.clone()),
                None => self.undecodable.remove(key),
            };
        }
        let mut dropped = Vec::new();
        for event in events {
            let Some((key, new)) = event.store_change() else { continue };
            let old = match new {
                Some(new) => self.objects.insert(key.clone(), new.clone()),
                None => self.objects.remove(key),
            };
            self.builtin.update(key, old.as_ref().map(Object::header), new.map(Object::header));
            self.deleted.update(event, old.as_ref(), &mut dropped);
        }
        self.unindex_deleted(&dropped);
        self.peak = self.peak.max(self.objects.len());
        index_updates.iter().for_each(|update| self.update_index(update));
    }

    /// Applies the update of one index, unless the index has been dropped.
    pub(crate) fn update_index(&mut self, update: &IndexUpdate) {
        let entries = self.indexes.get(&update.view).and_then(|of_view| of_view.get(&update.id));
        if let Some(next) = entries.and_then(|it| it.updated(update, &self.objects, &self.deleted))
        {
            self.to_sort.extend(next.is_ordered().then(|| next.clone()));
            self.indexes.entry(update.view.clone()).or_default().insert(update.id, next);
        }
    }

    /// Drops the deleted objects whose time is up.
    pub(crate) fn drop_expired(&mut self, now: Instant) {
        let dropped = self.deleted.expire(now);
        self.unindex_deleted(&dropped);
    }

    /// Removes deleted objects that are no longer kept from the indexes.
    fn unindex_deleted(&mut self, dropped: &[Object<T>]) {
        let clusters = dropped.iter().flat_map(|object| [None, object.key().cluster()]);
        for cluster in clusters.collect::<BTreeSet<_>>() {
            let view = Scope::all().in_cluster(cluster.unwrap_or(""));
            let Some(of_view) = self.indexes.get_mut(&view) else { continue };
            for (id, entries) in of_view.clone() {
                of_view.extend(entries.without_deleted(dropped).map(|next| (id, next)));
            }
        }
    }

    /// Removes everything in a scope. Returns a deletion with cause *unwatched* for each object.
    pub(crate) fn clear(&mut self, scope: &Scope) -> Vec<Event<T>> {
        self.deleted_while_down.remove(scope);
        let objects = self.within(scope.clone()).cloned();
        let deleted = |last| Event::Deleted { last, cause: Cause::Unwatched };
        let events: Vec<_> = objects.map(deleted).collect();
        let keys: Vec<_> = self.undecodable_within(scope).map(|key| (key.clone(), None)).collect();
        let how = Preparing { is_locked: true, ..self.preparing() };
        self.apply(&events, &keys, &self.prepare_as(&events, how, &mut Vec::new()));
        events
    }

    /// The objects in a scope, ordered by key within each cluster. It takes time in proportion to
    /// the result, and for a namespace of every cluster one search for each cluster.
    pub(crate) fn within(&self, scope: Scope) -> impl Iterator<Item = &Object<T>> {
        let (prefix, everything) = (scope.prefix(), scope == Scope::all());
        let clusters = self.builtin.cluster_sizes.keys();
        let clusters = clusters.take_while(|_| scope.cluster().is_none() && !everything);
        let prefixes: Vec<_> = clusters.map(|name| prefix.in_cluster(name)).collect();
        let ranges = prefixes.into_iter().chain([prefix]).flat_map(move |prefix| {
            let (from_prefix, cluster) = (self.objects.range(prefix.clone()..), prefix.clone());
            (from_prefix.take_while(move |(key, _)| key.starts_with(&prefix)))
                .filter(move |(key, _)| everything || key.cluster() == cluster.cluster())
        });
        ranges.filter(move |(key, _)| scope.contains(key)).map(|(_, object)| object)
    }

    pub(crate) fn undecodable_within(&self, scope: &Scope) -> impl Iterator<Item = &Key> {
        let prefix = scope.whole_cluster().prefix();
        let keys = self.undecodable.range(prefix.clone()..).map(|(key, _)| key);
        keys.take_while(move |key| key.starts_with(&prefix)).filter(|key| scope.contains(key))
    }

    pub(crate) fn len(&self, view: &Scope) -> usize {
        let size = |cluster| self.builtin.cluster_sizes.get(cluster).copied().unwrap_or(0);
        view.cluster().map_or(self.objects.len(), size)
    }

    /// Whether the cluster of a view exists. This is true for a view of the whole informer.
    pub(crate) fn has_cluster_of(&self, view: &Scope) -> bool {
        let Some(name) = view.cluster() else { return true };
        let is_declared = |name| self.sources.declared_clusters.contains(name);
        let covers = |scope: &Scope| scope.cluster().is_some() || self.may_span_clusters();
        let mut sources = view.select(&self.sources.all);
        !name.is_empty()
            && (is_declared(name) || is_declared("*") || sources.any(|(scope, _)| covers(scope)))
    }

    /// Fails if the cluster of a view does not exist. `informer` is the name for the error.
    pub(crate) fn check_cluster(&self, view: &Scope, informer: &str) -> Result<(), Error> {
        if self.has_cluster_of(view) { Ok(()) } else { Err(no_such_cluster(informer, view)) }
    }

    /// Whether a source whose scope names no cluster may deliver keys of any cluster. It may,
    /// unless clusters have been declared, or the store has objects and none of them has a cluster.
    fn may_span_clusters(&self) -> bool {
        self.sources.declared_clusters.is_empty()
            && (self.objects.is_empty() || !self.builtin.cluster_sizes.is_empty())
    }

    /// The sources that feed a view.
    pub(crate) fn sources_of(&self, view: &Scope) -> impl Iterator<Item = &SourceStatus> {
        let exists = self.has_cluster_of(view);
        view.select(&self.sources.all).take_while(move |_| exists).map(|(_, source)| &**source)
    }

    pub(crate) fn is_synced(&self, view: &Scope) -> bool {
        self.has_cluster_of(view) && view.select(&self.sources.unsynced).next().is_none()
    }

    pub(crate) fn is_readable(&self, view: &Scope) -> bool {
        self.has_cluster_of(view) && view.select(&self.sources.unreadable).next().is_none()
    }

    /// Whether the source of this key holds saved objects that the server has not confirmed yet.
    pub(crate) fn is_saved(&self, key: &Key) -> bool {
        !self.sources.unsynced.is_empty()
            && self.sources.for_key(key).is_some_and(|source| source.saved_at.is_some())
    }

    /// The scopes among `scopes` that have changed since `before` in a way that can end a wait for
    /// a sync, a resync or a catch-up. An ordinary event does not count, so it does not wake those waits.
    pub(crate) fn progress_since(&self, before: &Self, scopes: &[Scope]) -> Vec<Scope> {
        let progress = |state: &Self, scope| {
            let source = state.sources.all.get(scope);
            let source = source.map(|s| {
                (
                    s.id,
                    s.synced,
                    s.is_readable(),
                    s.resyncs_served,
                    s.caught_up,
                    s.refusal.is_some(),
                )
            });
            (source, state.sources.declared_clusters.len())
        };
        let changed =
            scopes.iter().filter(|scope| progress(self, *scope) != progress(before, *scope));
        let everywhere = self.may_span_clusters() != before.may_span_clusters();
        changed.cloned().chain(everywhere.then(Scope::all)).collect()
    }
}
