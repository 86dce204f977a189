//! The status of each source, as part of one version of the store.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::{Key, Scope, SourceStatus};

type ByScope = OrdMap<Scope, Arc<SourceStatus>>;

/// Every source's status. The sources that hold up a wait are also kept in maps of their own, so
/// that checking a wait does not cost a look at every source.
#[derive(Clone, Default)]
pub(crate) struct SourceTable {
    pub(crate) all: ByScope,
    /// The sources that have not delivered their first list.
    pub(crate) unsynced: ByScope,
    /// Those of them that have no saved objects either.
    pub(crate) unreadable: ByScope,
    /// The sources that have been refused for so long that waits for them fail.
    pub(crate) refused: ByScope,
    /// The sources that are not live.
    pub(crate) stale: ByScope,
    /// How many sources have ever been added.
    pub(crate) additions: u64,
    /// How often a source has gained slots or has listed them.
    pub(crate) slot_changes: u64,
    /// The clusters that exist even while no source names them. See `Sources::add_clusters`.
    pub(crate) declared_clusters: OrdSet<Arc<str>>,
    /// True if clusters can join and leave at any time.
    pub(crate) has_changing_clusters: bool,
}

impl SourceTable {
    /// Stores the status of the source with this scope, or removes the source for `None`. Returns
    /// the status that it had before.
    pub(crate) fn set(
        &mut self,
        scope: &Scope,
        status: Option<SourceStatus>,
    ) -> Option<Arc<SourceStatus>> {
        let status = status.map(Arc::new);
        let set_if = |map: &mut ByScope, belongs: fn(&SourceStatus) -> bool| match &status {
            Some(status) if belongs(status) => map.insert(scope.clone(), status.clone()),
            _ => map.remove(scope),
        };
        set_if(&mut self.unsynced, |source| !source.synced);
        set_if(&mut self.unreadable, |source| !source.is_readable());
        set_if(&mut self.refused, |source| source.refusal.is_some());
        set_if(&mut self.stale, |source| source.stale_since.is_some());
        let before = set_if(&mut self.all, |_| true);
        self.additions += u64::from(before.is_none() && status.is_some());
        let unlisted = |it: &Option<Arc<SourceStatus>>| it.as_ref().map(|it| it.unlisted_slots);
        self.slot_changes +=
            u64::from(unlisted(&before).unwrap_or(0) != unlisted(&status).unwrap_or(0));
        before
    }

    /// Whether every source that has keys in this scope has synced.
    pub(crate) fn is_synced_within(&self, scope: &Scope) -> bool {
        match scope.namespace().zip(scope.cluster()) {
            Some(_) => self.for_key(&scope.prefix()).is_none_or(|source| source.synced),
            None => !scope.select(&self.unsynced).any(|(at, _)| at.overlaps(scope)),
        }
    }

    /// The source with this scope and id. `None` if it has been removed, even if another source has
    /// taken over its scope.
    pub(crate) fn get(&self, scope: &Scope, id: u64) -> Option<&Arc<SourceStatus>> {
        self.all.get(scope).filter(|source| source.id == id)
    }

    /// The source whose scope contains this key.
    pub(crate) fn for_key(&self, key: &Key) -> Option<&Arc<SourceStatus>> {
        Scope::containing(key).iter().find_map(|scope| self.all.get(scope))
    }

    /// A source that has keys in common with this scope.
    pub(crate) fn overlapping(&self, scope: &Scope) -> Option<&Arc<SourceStatus>> {
        // Sources that contain the scope take a few lookups to find. Sources that lie partly inside
        // it need a search, which is needless if it and all of them are namespaces of no cluster.
        let has_clusters = self.all.get_max().is_some_and(|(last, _)| last.cluster().is_some());
        let needs_search = scope.namespace().is_none() || scope.cluster().is_none() && has_clusters;
        let mut near = scope.select(&self.all).take_while(|_| needs_search);
        self.for_key(&scope.prefix()).or_else(|| Some(near.find(|(at, _)| at.overlaps(scope))?.1))
    }
}
