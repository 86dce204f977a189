//! A set of namespaces that can change while informers follow it.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::followers::Followers;

/// Namespaces that come and go, for [`Resource::namespace_set`](crate::Resource::namespace_set).
///
/// Every informer that follows the set has one watch for each of its namespaces. Clones share one
/// set, and a set is equal only to its clones. Dropping it does not affect the informers.
#[derive(Clone, Default)]
pub struct NamespaceSet(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    names: BTreeSet<String>,
    followers: Followers<dyn Follower>,
}

/// The sources of an informer that follows a set.
pub(crate) trait Follower: Send + Sync {
    /// Called, with no lock held, after this namespace has been added or removed. Concurrent calls
    /// can arrive out of order, so the follower must ask the set whether it has the namespace now.
    fn namespace_changed(&self, namespace: &str);
}

impl NamespaceSet {
    /// A set with these namespaces.
    pub fn new(namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = namespaces.into_iter().map(Into::into).collect();
        Self(Arc::new(Mutex::new(Members { names, followers: Followers::default() })))
    }

    /// Starts watching a namespace, and returns whether it is new. Its objects arrive with cause
    /// *initial*, and until they have, the informers are not synced.
    pub fn insert(&self, namespace: &str) -> bool {
        self.edit(namespace, |names| names.insert(namespace.to_owned()))
    }

    /// Stops watching a namespace, and returns whether it was there. Its objects are reported as
    /// deleted with cause *unwatched*.
    pub fn remove(&self, namespace: &str) -> bool {
        self.edit(namespace, |names| names.remove(namespace))
    }

    /// `edit` returns whether it changed anything.
    fn edit(&self, namespace: &str, edit: impl FnOnce(&mut BTreeSet<String>) -> bool) -> bool {
        let mut members = self.0.lock();
        if !edit(&mut members.names) {
            return false;
        }
        let followers = members.followers.alive();
        drop(members);
        followers.iter().for_each(|follower| follower.namespace_changed(namespace));
        true
    }

    /// The namespaces, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.lock().names.iter().cloned().collect()
    }

    pub(crate) fn contains(&self, namespace: &str) -> bool {
        self.0.lock().names.contains(namespace)
    }

    pub(crate) fn follow(&self, follower: Weak<dyn Follower>) {
        self.0.lock().followers.add(follower);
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
