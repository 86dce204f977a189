//! The cache, as readers see it.

mod index;
mod lookup;
mod ordered_index;
mod own_write;
mod range;
mod recent;
mod snapshot;
mod wait;

use std::fmt;
use std::sync::{Arc, Weak};

pub use self::index::Index;
pub use self::lookup::{Lookup, Unknown};
pub use self::ordered_index::OrderedIndex;
pub use self::own_write::{OwnWrite, WriteOutcome, is_unconfirmed, resource_of};
pub(crate) use self::own_write::{Upstream, Upstreams};
pub use self::range::{Cursor, IndexRange, Page};
pub use self::recent::Recent;
pub use self::snapshot::Snapshot;
use derive_where::derive_where;

use crate::hub::{Hub, KeepRunning};
use crate::{Key, Object, Scope, Selector};

/// The informer's cache. Reads never wait, and return cheap clones.
///
/// Each read sees one consistent state. It never shows part of a list, and is never older than the
/// event that a handler is given. For several reads of the same state, take a
/// [`snapshot`](Self::snapshot).
///
/// It is a cheap clone, and keeps the informer running until it is dropped. After a stop it
/// keeps its last content.
#[derive_where(Clone)]
pub struct Store<T> {
    running: Arc<KeepRunning<T>>,
    pub(crate) view: Scope,
    /// Passed on to every clone. See [`Informer::with_guard`](crate::Informer::with_guard).
    pub(crate) guard: Option<Arc<dyn Send + Sync>>,
    /// The inputs of a derived collection, for as long as it runs.
    pub(crate) upstream: Option<Weak<Upstreams>>,
}

impl<T> Store<T> {
    pub(crate) fn new(hub: Arc<Hub<T>>) -> Self {
        Self {
            running: Arc::new(KeepRunning(hub)),
            view: Scope::all(),
            guard: None,
            upstream: None,
        }
    }

    pub(crate) fn hub(&self) -> &Arc<Hub<T>> {
        &self.running.0
    }

    /// A weak reference, as a function that returns the store while something else keeps it
    /// running.
    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + use<T> {
        let (running, view) = (Arc::downgrade(&self.running), self.view.clone());
        let upstream = self.upstream.clone();
        move || {
            let (view, upstream) = (view.clone(), upstream.clone());
            Some(Self { running: running.upgrade()?, view, guard: None, upstream })
        }
    }

    /// The store as it is now.
    pub fn snapshot(&self) -> Snapshot<T> {
        let stopped = self.hub().publisher.is_stopped();
        Snapshot { state: self.hub().publisher.state.load_full(), view: self.view.clone(), stopped }
    }

    /// The object with this key: a [`Key`], `"namespace/name"`, or another object. A bare
    /// name means an object in no namespace, never one in the default namespace.
    ///
    /// For an object that has become undecodable this is its last good value.
    pub fn get(&self, key: impl Into<Key>) -> Option<Object<T>> {
        let object = self.hub().publisher.get(&self.view.qualify(key.into()));
        object.filter(|object| self.view.contains(object.key()))
    }

    /// Like [`get`](Self::get), but tells an absent object from an unknown one.
    pub fn lookup(&self, key: impl Into<Key>) -> Lookup<T> {
        self.snapshot().lookup(key)
    }

    /// Every object, ordered by key.
    pub fn list(&self) -> Vec<Object<T>> {
        self.snapshot().list()
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<Key> {
        self.snapshot().keys()
    }

    /// The number of objects.
    pub fn len(&self) -> usize {
        self.snapshot().len()
    }

    /// Whether there are no objects. Before [`is_synced`](Self::is_synced) that says nothing
    /// about the server.
    pub fn is_empty(&self) -> bool {
        self.snapshot().is_empty()
    }

    /// Whether every source has delivered its first list.
    pub fn is_synced(&self) -> bool {
        self.snapshot().is_synced()
    }

    /// The objects in one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Object<T>> {
        self.snapshot().in_namespace(namespace)
    }

    /// The objects whose labels match. It looks at the header of every object.
    pub fn matching(&self, selector: &Selector) -> Vec<Object<T>> {
        self.snapshot().matching(selector)
    }

    /// The objects in the owner's cluster that name it as an owner.
    pub fn owned_by<O>(&self, owner: &Object<O>) -> Vec<Object<T>> {
        self.snapshot().owned_by(owner)
    }

    /// The objects that name this uid as an owner.
    pub fn owned_by_uid(&self, uid: &str) -> Vec<Object<T>> {
        self.snapshot().owned_by_uid(uid)
    }

    /// The objects in this store that own `owned`. Each matches the name and uid of one of its
    /// owner references, is in its cluster, and is in its namespace or is cluster-scoped.
    pub fn owners_of<O>(&self, owned: &Object<O>) -> Vec<Object<T>> {
        self.snapshot().owners_of(owned)
    }

    /// The same store, for one cluster alone. Keys may then leave the cluster out.
    ///
    /// The view of a cluster that the informer does not have is empty and not synced, and its
    /// lookups say *not watched*. The same holds for an empty name, and for a different cluster
    /// when this is already a view of one: a view never widens.
    #[must_use]
    pub fn cluster(&self, name: &str) -> Self {
        Self { view: self.view.view_of(name), ..self.clone() }
    }
}

impl<T> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut store = f.debug_struct("Store");
        store.field("name", &self.hub().name).field("len", &self.len()).finish_non_exhaustive()
    }
}
