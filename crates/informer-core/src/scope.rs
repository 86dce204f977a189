//! Which keys a source or a view covers.

use std::sync::Arc;

use imbl::OrdMap;

use crate::Key;

/// A part of the key space: everything, or one cluster, one namespace, or both.
///
/// The sources of an informer have scopes that do not overlap. That is how a lookup knows whether
/// a missing key is absent or merely not watched.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    cluster: Option<Arc<str>>,
    namespace: Option<Arc<str>>,
}

impl Scope {
    /// Every key.
    pub fn all() -> Self {
        Self::default()
    }

    /// Narrows this to one cluster. An empty name means any.
    #[must_use]
    pub fn in_cluster(mut self, cluster: &str) -> Self {
        self.cluster = (!cluster.is_empty()).then(|| cluster.into());
        self
    }

    /// Narrows this to one namespace. An empty name means any.
    #[must_use]
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = (!namespace.is_empty()).then(|| namespace.into());
        self
    }

    /// The one cluster, if this is narrowed to one.
    pub fn cluster(&self) -> Option<&str> {
        self.cluster.as_deref()
    }

    /// The one namespace, if this is narrowed to one.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Whether the key lies in this scope.
    pub fn contains(&self, key: &Key) -> bool {
        (self.cluster.is_none() || self.cluster() == key.cluster())
            && (self.namespace.is_none() || self.namespace() == key.namespace())
    }

    /// The view of one cluster within this view. If this view is of another cluster, or the name is
    /// empty, the result has the cluster `""`, which contains no key.
    pub(crate) fn view_of(&self, cluster: &str) -> Self {
        let is_inside = self.cluster().is_none_or(|ours| ours == cluster);
        Self { cluster: Some(if is_inside { cluster } else { "" }.into()), ..self.clone() }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: Option<&str>, b: Option<&str>| a.is_none() || b.is_none() || a == b;
        meet(self.cluster(), other.cluster()) && meet(self.namespace(), other.namespace())
    }

    /// This scope without its namespace.
    pub(crate) fn whole_cluster(&self) -> Self {
        Self { cluster: self.cluster.clone(), namespace: None }
    }

    /// The key with this scope's cluster and namespace, and an empty name.
    pub(crate) fn prefix(&self) -> Key {
        Key::namespaced(self.namespace().unwrap_or(""), "").in_cluster(self.cluster().unwrap_or(""))
    }

    /// The entries of `map` whose scope overlaps this scope's cluster, in order: all of them if it
    /// has none, and otherwise those with that cluster or with none. The others are never visited.
    pub(crate) fn select<'a, V>(
        &self,
        map: &'a OrdMap<Self, V>,
    ) -> impl Iterator<Item = (&'a Self, &'a V)> {
        let is_everywhere = self.cluster.is_none();
        // Scopes with no cluster sort first.
        let shared = map.iter().take_while(move |(at, _)| is_everywhere || at.cluster.is_none());
        let own = self.cluster.iter().flat_map(|_| map.range(self.whole_cluster()..));
        shared.chain(own.take_while(|(at, _)| at.cluster == self.cluster))
    }

    /// Every scope that contains `key`.
    pub(crate) fn containing(key: &Key) -> [Self; 4] {
        let cluster = Self::all().in_cluster(key.cluster().unwrap_or(""));
        let namespace = key.namespace().unwrap_or("");
        let both = cluster.clone().in_namespace(namespace);
        [Self::all(), cluster, Self::all().in_namespace(namespace), both]
    }

    /// Adds this view's cluster to a key that has none.
    pub(crate) fn qualify(&self, key: Key) -> Key {
        match (self.cluster(), key.cluster()) {
            (Some(cluster), None) => key.in_cluster(cluster),
            _ => key,
        }
    }
}

impl Key {
    /// The scope of its cluster and its namespace. For a key that lacks one of those, it covers all.
    pub fn scope(&self) -> Scope {
        let cluster = Scope::all().in_cluster(self.cluster().unwrap_or(""));
        cluster.in_namespace(self.namespace().unwrap_or(""))
    }
}
