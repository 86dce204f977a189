//! From an informer's events to the keys that they concern.

use std::fmt;

use informer_core::{
    AnyInformer, Cause, Event, Handler, Informer, Key, Lookup, Object, Store, Unknown,
};

use crate::Priority;

type Predicate<T> = Box<dyn Fn(&Object<T>, &Object<T>) -> bool + Send>;

/// An informer that feeds a controller, and which of its modifications count. A plain
/// `&Informer` converts into one for which all do. Additions and deletions always count.
#[must_use]
pub struct Input<T> {
    pub(super) informer: Informer<T>,
    predicates: Vec<Predicate<T>>,
}

impl<T: Send + Sync + 'static> Input<T> {
    /// An input for which every modification counts.
    pub fn new(informer: &Informer<T>) -> Self {
        Self { informer: informer.clone(), predicates: Vec::new() }
    }

    /// Counts a modification only if `predicate(old, new)` holds. With several, any one is enough.
    pub fn when(
        mut self,
        predicate: impl Fn(&Object<T>, &Object<T>) -> bool + Send + 'static,
    ) -> Self {
        self.predicates.push(Box::new(predicate));
        self
    }

    /// Counts a change of the desired state or a new deletion mark, and so not one of the status
    /// or the labels. For a type that has no generation, every modification counts.
    pub fn when_generation_changes(self) -> Self {
        self.when(|old, new| {
            let (old, new) = (old.header(), new.header());
            new.generation().is_none()
                || (old.generation(), old.is_deleting()) != (new.generation(), new.is_deleting())
        })
    }

    /// Calls `enqueue` with the keys that `map` gives for each state that an event shows.
    pub(super) fn subscribe<I: IntoIterator<Item = Key>>(
        self,
        controller: &str,
        map: impl Fn(&Object<T>, Fate) -> I + Send + 'static,
        enqueue: impl Fn(Key, Priority) + Send + 'static,
    ) -> Handler {
        let Self { informer, predicates } = self;
        // Merging would let an add and a delete cancel out, and a key would be lost. This handler
        // only enqueues, so it keeps up.
        let subscription = informer.subscribe().backlog_limit(usize::MAX);
        subscription.name(format!("controller {controller}")).on_event(move |event| {
            let (former, current, cause) = match &event {
                Event::Added { object, cause } => (None, Some(object), cause),
                Event::Deleted { last, cause } => (Some(last), None, cause),
                Event::Modified { old, new, cause }
                    if predicates.is_empty()
                        || predicates.iter().any(|counts| counts(old, new)) =>
                {
                    (Some(old).filter(|old| !Object::ptr_eq(old, new)), Some(new), cause)
                }
                _ => return,
            };
            let priority = match cause {
                Cause::Watch | Cause::Relist => Priority::Live,
                _ => Priority::Background,
            };
            // One event is one run, even if a worker takes the key between two adds.
            let fate = if current.is_some() { Fate::Living } else { Fate::Deleted };
            let mut keys: Vec<Key> =
                former.into_iter().chain(current).flat_map(|state| map(state, fate)).collect();
            keys.sort();
            keys.dedup();
            keys.into_iter().for_each(|key| enqueue(key, priority));
        })
    }
}

/// Whether the object outlives the event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Living,
    Deleted,
}

/// The key of the object in `owners` that controls `owned`: in its cluster, and in its namespace
/// or none. An owner that the store has yet to hear of is reconciled when it arrives.
pub(super) fn controller_of<O, T>(owners: &Store<O>, owned: &Object<T>, fate: Fate) -> Option<Key> {
    let (reference, key) = (owned.header().controller()?, owned.key());
    let owner = [key.namespace().unwrap_or(""), ""].into_iter().find_map(|namespace| {
        let owner = Key::namespaced(namespace, reference.name());
        owners.get(owner.in_cluster(key.cluster().unwrap_or("")))
    })?;
    // An owner that was made anew may be waiting for its predecessor's objects to go.
    let concerned = owner.header().uid() == Some(reference.uid()) || fate == Fate::Deleted;
    concerned.then(|| owner.key().clone())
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

/// What a running controller asks of an input, with the value type erased.
pub(super) trait Cache: Send + Sync {
    fn informer(&self) -> AnyInformer;
    fn keys(&self) -> Vec<Key>;
    /// The key as the store spells it, if it has the object.
    fn find(&self, key: &Key) -> Option<Key>;
    fn unknown(&self, key: &Key) -> Option<Unknown>;
}

impl<T: Send + Sync + 'static> Cache for Informer<T> {
    fn informer(&self) -> AnyInformer {
        self.into()
    }

    fn keys(&self) -> Vec<Key> {
        self.store().keys()
    }

    fn find(&self, key: &Key) -> Option<Key> {
        self.store().get(key).as_ref().map(Key::from)
    }

    fn unknown(&self, key: &Key) -> Option<Unknown> {
        match self.store().lookup(key) {
            Lookup::Unknown(why) => Some(why),
            Lookup::Present(_) | Lookup::Absent => None,
        }
    }
}
