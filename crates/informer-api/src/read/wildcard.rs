//! Namespaces and names across kcp's logical clusters.
//!
//! kcp stores an object under its cluster, then its namespace and name. Asked for one namespace or
//! name in all clusters, in the path or in a field selector, it looks for a cluster of that name
//! and answers with an empty list. So we ask for everything and filter it here.

use informer_core::{Key, WatchEvent};

/// The names and the namespaces that a key must have. By default every key passes.
#[derive(Clone, Default)]
pub(crate) struct KeyFilter {
    pub(crate) namespaces: Vec<String>,
    pub(crate) names: Vec<String>,
}

impl KeyFilter {
    pub(super) fn passes(&self, key: &Key) -> bool {
        self.names.iter().all(|name| name == key.name())
            && self.namespaces.iter().all(|name| name == key.namespace().unwrap_or(""))
    }

    pub(super) fn passes_event<T>(&self, event: &WatchEvent<T>) -> bool {
        use WatchEvent::{Added, Deleted, Modified};
        !matches!(event, Added(item) | Modified(item) | Deleted(item) if !self.passes(item.header().key()))
    }
}
