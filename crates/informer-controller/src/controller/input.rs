//! Turns an informer's events into the keys to reconcile.

use std::fmt;
use std::sync::Arc;

use informer_core::{Cause, Event, Handler, Informer, Key, Object, Store};

use super::keys::KeyTracker;
use crate::queue::Priority;

type Predicate<T> = Box<dyn Fn(&Object<T>, &Object<T>) -> bool + Send>;

/// An informer that triggers a controller, with a choice of which modifications trigger a
/// reconcile. Additions and deletions always do. A plain `&Informer` converts into an `Input` for
/// which every modification does.
#[must_use]
pub struct Input<T> {
    pub(super) informer: Informer<T>,
    predicates: Vec<Predicate<T>>,
}

impl<T: Send + Sync + 'static> Input<T> {
    /// An input for which every modification triggers a reconcile.
    pub fn new(informer: &Informer<T>) -> Self {
        Self { informer: informer.clone(), predicates: Vec::new() }
    }

    /// Lets a modification trigger a reconcile only if `predicate(old, new)` is true. If you add
    /// several predicates, any one of them is enough.
    pub fn when(
        mut self,
        predicate: impl Fn(&Object<T>, &Object<T>) -> bool + Send + 'static,
    ) -> Self {
        self.predicates.push(Box::new(predicate));
        self
    }

    /// Lets a modification trigger a reconcile only if it changes `metadata.generation` or starts
    /// the object's deletion. So changes to the status or the labels are ignored. For a type that
    /// has no generation, every modification triggers one.
    pub fn when_generation_changes(self) -> Self {
        self.when(|old, new| {
            let (old, new) = (old.header(), new.header());
            new.generation().is_none()
                || (old.generation(), old.is_deleting()) != (new.generation(), new.is_deleting())
        })
    }

    /// Subscribes to the informer. For each event, this calls `map` with the old and the new state
    /// of the object and whether it was deleted, and adds the keys that it returns to `tracker`.
    pub(super) fn subscribe<I: IntoIterator<Item = Key>>(
        self,
        tracker: Arc<KeyTracker>,
        map: impl Fn(&Object<T>, bool) -> I + Send + 'static,
    ) -> Handler {
        let Self { informer, predicates } = self;
        // A backlog over its limit merges events, so an add and a delete could cancel out and the
        // key would be lost. No limit is needed: this handler only queues keys, so it keeps up.
        let subscription = informer.subscribe().backlog_limit(usize::MAX).with_deleted_while_down();
        subscription.name(format!("controller {}", tracker.name)).on_event(move |event| {
            let (former, current, cause) = match &event {
                Event::Added { object, cause } => (None, Some(object), cause),
                Event::Deleted { last, cause } => (Some(last), None, cause),
                Event::Modified { old, new, cause }
                    if predicates.is_empty()
                        || predicates.iter().any(|predicate| predicate(old, new)) =>
                {
                    (Some(old).filter(|old| !Object::ptr_eq(old, new)), Some(new), cause)
                }
                _ => return,
            };
            let priority = match cause {
                Cause::Watch | Cause::Relist => Priority::Live,
                _ => Priority::Background,
            };
            let states = former.into_iter().chain(current);
            let mut keys: Vec<Key> =
                states.flat_map(|state| map(state, current.is_none())).collect();
            // If a key were added twice, a worker could take it in between and run it twice.
            keys.sort();
            keys.dedup();
            for key in keys {
                match cause {
                    Cause::Resync => tracker.add_unchanged(key),
                    _ => tracker.add(key, priority),
                }
            }
        })
    }
}

/// The key of the object in `owners` that controls `owned`. It is looked for in the same
/// cluster, in the same namespace and then in none. An owner that is not in the store yet needs no
/// key from here, because it is reconciled when it arrives.
pub(super) fn controller_of<O, T>(
    owners: &Store<O>,
    owned: &Object<T>,
    deleted: bool,
) -> Option<Key> {
    let (reference, key) = (owned.header().controller()?, owned.key());
    let owner = [key.namespace().unwrap_or(""), ""].into_iter().find_map(|namespace| {
        let owner = Key::namespaced(namespace, reference.name());
        owners.get(owner.in_cluster(key.cluster().unwrap_or("")))
    })?;
    // A deletion counts even if the uid differs: an owner that was deleted and created again may
    // be waiting for the objects of the earlier owner to go.
    let is_relevant = owner.header().uid() == Some(reference.uid()) || deleted;
    is_relevant.then(|| owner.key().clone())
}

impl<T: Send + Sync + 'static> From<&Informer<T>> for Input<T> {
    fn from(informer: &Informer<T>) -> Self {
        Self::new(informer)
    }
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Input").field(&self.informer).finish()
    }
}
