//! Follows a catch-up of all the sources of an informer.

use std::sync::Arc;

use derive_where::derive_where;
use imbl::OrdMap;

use super::AnyInformer;
use crate::state::SourceTable;
use crate::{Key, Scope, SourceStatus};

/// Which sources of an informer have not yet proved that they have every change that the server had
/// made when this was created. It shows the state of the last [`refresh`](Self::refresh).
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct CatchUp {
    informer: AnyInformer,
    ticket: u64,
    sources: SourceTable,
    behind: OrdMap<Scope, Arc<SourceStatus>>,
}

impl CatchUp {
    /// Asks each source to catch up. A source that fails keeps trying.
    pub fn start(informer: AnyInformer) -> Self {
        let (ticket, sources) =
            (informer.hub.catch_up(&informer.view), informer.hub.source_table());
        let all = informer.view.select(&sources.all);
        let behind = all.map(|(scope, source)| (scope.clone(), source.clone())).collect();
        Self { informer, ticket, sources, behind }
    }

    /// Looks at the sources again. Returns whether fewer are behind than before.
    pub fn refresh(&mut self) -> bool {
        self.sources = self.informer.hub.source_table();
        let current = self.behind.keys().filter_map(|scope| self.sources.all.get(scope));
        let behind = current.filter(|source| source.is_behind(self.ticket));
        let behind = behind.map(|source| (source.scope.clone(), source.clone())).collect();
        std::mem::replace(&mut self.behind, behind).len() > self.behind.len()
    }

    /// Whether a [`refresh`](Self::refresh) would find a source that has caught up or is in another
    /// phase.
    pub fn is_out_of_date(&self) -> bool {
        let sources = self.informer.hub.source_table();
        self.behind().any(|old| {
            let new = sources.all.get(&old.scope).filter(|new| new.is_behind(self.ticket));
            new.is_none_or(|new| new.phase != old.phase)
        })
    }

    /// The sources that have not caught up.
    pub fn behind(&self) -> impl Iterator<Item = &SourceStatus> {
        self.behind.values().map(|source| &**source)
    }

    /// Whether the informer has sources, and all of them are behind.
    pub fn has_none_current(&self) -> bool {
        let mut all = self.informer.view.select(&self.sources.all);
        !self.behind.is_empty() && all.all(|(scope, _)| self.behind.contains_key(scope))
    }

    /// A source that is behind, among those that work on `key` is likely to read. That is the
    /// source of the key's namespace if there is one, or else those of its cluster, or else all.
    pub fn behind_for(&self, key: &Key) -> Option<&SourceStatus> {
        let any = self.behind().next()?;
        let (view, all) = (&self.informer.view, &self.sources.all);
        let key = view.qualify(key.clone());
        let cluster = Scope::all().in_cluster(key.cluster().unwrap_or(""));
        if !view.contains(&key) || cluster.select(all).next().is_none() {
            return Some(any);
        }
        match self.sources.for_key(&key) {
            Some(own) => self.behind.get(&own.scope).map(|source| &**source),
            None => cluster.select(&self.behind).next().map(|(_, source)| &**source),
        }
    }
}
