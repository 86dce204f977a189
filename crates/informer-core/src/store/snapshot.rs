//! Queries on one version of the store.

use std::fmt;
use std::sync::Arc;

use derive_where::derive_where;

use super::{Lookup, Unknown};
use crate::state::State;
use crate::{Key, Object, Scope, Selector};

/// The store at one moment, for several reads that must agree. Made by
/// [`Store::snapshot`](crate::Store::snapshot).
///
/// It is a cheap clone and never blocks the informer, but keeps its objects in memory until
/// dropped.
#[derive_where(Clone)]
pub struct Snapshot<T> {
    pub(crate) state: Arc<State<T>>,
    pub(crate) view: Scope,
    pub(crate) stopped: bool,
}

impl<T> Snapshot<T> {
    /// The object with this key: a [`Key`], `"namespace/name"`, or another object.
    ///
    /// For an object that has become undecodable this is its last good value.
    pub fn get(&self, key: impl Into<Key>) -> Option<Object<T>> {
        let object = self.state.objects.get(&self.view.qualify(key.into()));
        object.filter(|object| self.view.contains(object.key())).cloned()
    }

    /// Like [`get`](Self::get), but tells an absent object from an unknown one.
    pub fn lookup(&self, key: impl Into<Key>) -> Lookup<T> {
        let key = self.view.qualify(key.into());
        if !self.view.contains(&key) {
            return Lookup::Unknown(Unknown::NotWatched);
        }
        if let Some(error) = self.state.undecodable.get(&key) {
            return Lookup::Unknown(Unknown::Undecodable(error.clone()));
        }
        if let Some(object) = self.state.objects.get(&key) {
            return Lookup::Present(object.clone());
        }
        match self.state.sources.for_key(&key).filter(|_| !self.stopped) {
            _ if !self.state.has_cluster_of(&self.view) => Lookup::Unknown(Unknown::NotWatched),
            Some(source) if source.may_exclude(&key) => Lookup::Unknown(Unknown::NotWatched),
            Some(source) if source.has_listed(&key) => Lookup::Absent,
            Some(_) => Lookup::Unknown(Unknown::NotSynced),
            None => Lookup::Unknown(Unknown::NotWatched),
        }
    }

    /// Like [`lookup`](Self::lookup), but a saved object is unknown until its source has synced.
    pub(crate) fn confirmed_lookup(&self, key: &Key) -> Lookup<T> {
        match self.lookup(key) {
            Lookup::Present(saved) if self.state.is_saved(saved.key()) => {
                Lookup::Unknown(Unknown::NotSynced)
            }
            other => other,
        }
    }

    /// Every object, ordered by key, without copying.
    pub fn iter(&self) -> impl Iterator<Item = &Object<T>> {
        self.state.within(self.view.clone())
    }

    /// Every object, ordered by key.
    pub fn list(&self) -> Vec<Object<T>> {
        self.iter().cloned().collect()
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<Key> {
        self.iter().map(Key::from).collect()
    }

    /// The number of objects.
    pub fn len(&self) -> usize {
        self.state.len(&self.view)
    }

    /// Whether there are no objects. Before [`is_synced`](Self::is_synced) that says nothing
    /// about the server.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether every source has delivered its first list.
    pub fn is_synced(&self) -> bool {
        self.state.is_synced(&self.view)
    }

    /// Whether some running source feeds this view.
    pub(crate) fn is_watched(&self) -> bool {
        !self.stopped && self.state.sources_of(&self.view).next().is_some()
    }

    /// The objects in one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Object<T>> {
        let objects = self.state.within(self.view.clone().in_namespace(namespace));
        // In a scope, an empty namespace means all namespaces. Here it means cluster-scoped
        // objects.
        objects.filter(|each| each.key().namespace().unwrap_or("") == namespace).cloned().collect()
    }

    /// The objects whose labels match. It looks at the header of every object.
    pub fn matching(&self, selector: &Selector) -> Vec<Object<T>> {
        let matches = |object: &&Object<T>| selector.matches(|name| object.header().label(name));
        self.iter().filter(matches).cloned().collect()
    }

    /// The objects in the owner's cluster that name it as an owner.
    pub fn owned_by<O>(&self, owner: &Object<O>) -> Vec<Object<T>> {
        let mut owned = self.owned_by_uid(owner.header().uid().unwrap_or(""));
        let cluster = self.view.qualify(owner.key().clone());
        owned.retain(|object| object.key().cluster() == cluster.cluster());
        owned
    }

    /// The objects that name this uid as an owner.
    pub fn owned_by_uid(&self, uid: &str) -> Vec<Object<T>> {
        let found = self.state.builtin.maybe_owned_by(uid).filter(|key| self.view.contains(key));
        let found = found.filter_map(|key| self.state.objects.get(key));
        let is_owned = |each: &&Object<T>| each.header().owners().any(|owner| owner.uid() == uid);
        found.filter(is_owned).cloned().collect()
    }

    /// The objects in this snapshot that own `owned`. Each matches the name and uid of one of its
    /// owner references, is in its cluster, and is in its namespace or is cluster-scoped.
    pub fn owners_of<O>(&self, owned: &Object<O>) -> Vec<Object<T>> {
        let (cluster, namespace) = (owned.key().cluster(), owned.key().namespace());
        let owners = owned.header().owners().filter_map(|owner| {
            let keys = [namespace.unwrap_or(""), ""].into_iter().map(|namespace| {
                Key::namespaced(namespace, owner.name()).in_cluster(cluster.unwrap_or(""))
            });
            keys.filter_map(|key| self.get(key))
                .find(|found| found.header().uid() == Some(owner.uid()))
        });
        owners.collect()
    }

    /// The same snapshot, for one cluster alone. Keys may then leave the cluster out.
    #[must_use]
    pub fn cluster(&self, name: &str) -> Self {
        Self { view: self.view.view_of(name), ..self.clone() }
    }
}

impl<T> fmt::Debug for Snapshot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
