//! A set of namespaces that can change while informers follow it.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;

/// Namespaces that come and go, for [`Resource::namespace_set`](crate::Resource::namespace_set).
///
/// Every informer that follows the set has one watch for each of its namespaces. It is a cheap
/// clone of a shared set, and is equal only to its clones. Dropping it changes nothing.
#[derive(Clone, Default)]
pub struct NamespaceSet(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    names: BTreeSet<String>,
    followers: Vec<Box<dyn Follower>>,
}

/// An informer, as far as the set is concerned.
pub(crate) trait Follower: Send {
    fn watch(&self, namespaces: &[&str]);
    fn unwatch(&self, namespace: &str);
    fn is_stopped(&self) -> bool;
}

impl NamespaceSet {
    /// A set with these namespaces.
    pub fn new(namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = namespaces.into_iter().map(Into::into).collect();
        Self(Arc::new(Mutex::new(Members { names, followers: Vec::new() })))
    }

    /// Starts watching a namespace, and returns whether it is new. Its objects arrive with cause
    /// *initial*, and until they have, the informers are not synced.
    pub fn insert(&self, namespace: &str) -> bool {
        let mut members = self.0.lock();
        let is_new = members.names.insert(namespace.to_owned());
        if is_new {
            members.followers.iter().for_each(|follower| follower.watch(&[namespace]));
        }
        is_new
    }

    /// Stops watching a namespace, and returns whether it was there. Its objects are reported as
    /// deleted with cause *unwatched*.
    pub fn remove(&self, namespace: &str) -> bool {
        let mut members = self.0.lock();
        let was_there = members.names.remove(namespace);
        if was_there {
            members.followers.iter().for_each(|follower| follower.unwatch(namespace));
        }
        was_there
    }

    /// The namespaces, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.lock().names.iter().cloned().collect()
    }

    pub(crate) fn follow(&self, follower: Box<dyn Follower>) {
        let mut members = self.0.lock();
        follower.watch(&members.names.iter().map(String::as_str).collect::<Vec<_>>());
        members.followers.retain(|other| !other.is_stopped());
        members.followers.push(follower);
    }
}

impl PartialEq for NamespaceSet {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for NamespaceSet {}

impl Hash for NamespaceSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for NamespaceSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
