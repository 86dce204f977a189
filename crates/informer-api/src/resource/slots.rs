//! The slots that one replica of a shard group holds, which its informers follow.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use informer_core::internal::{SlotBy, Slots};
use parking_lot::Mutex;

use crate::Resource;
use crate::followers::Followers;

/// A set of slots that can change. Clones share one set, and a set is equal only to its clones.
#[derive(Clone, Default)]
pub struct SlotSet(Arc<Mutex<(Slots, Followers<dyn SlotFollower>)>>);

pub(crate) trait SlotFollower: Send + Sync {
    /// Called with no lock held. The follower must ask the set for its slots.
    fn slots_changed(&self, set: &SlotSet);
}

impl SlotSet {
    /// Changes the slots. It returns whether they differ, once each informer has been told.
    pub fn set(&self, slots: Slots) -> bool {
        let mut state = self.0.lock();
        if std::mem::replace(&mut state.0, slots) == slots {
            return false;
        }
        let followers = state.1.alive();
        drop(state);
        followers.iter().for_each(|follower| follower.slots_changed(self));
        true
    }

    /// Narrows a resource to the objects in these slots, in place of any shard.
    pub fn narrow<T>(&self, mut resource: Resource<T>, by: SlotBy) -> Resource<T> {
        (resource.spec.shard, resource.spec.slots) = (None, Some((self.clone(), by)));
        resource
    }

    pub(crate) fn get(&self) -> Slots {
        self.0.lock().0
    }

    pub(crate) fn follow(&self, follower: Weak<dyn SlotFollower>) {
        self.0.lock().1.add(follower);
    }
}

impl PartialEq for SlotSet {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SlotSet {}

impl Hash for SlotSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} slots", self.get().count_ones())
    }
}
