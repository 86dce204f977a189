//! Interns labels, owners and finalizers, so that objects with equal ones share one copy.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use derive_where::derive_where;

use super::{Finalizers, Header, Labels, Owners};

/// A pool is not swept before it has this many entries.
const MIN_SWEEP_SIZE: usize = 64;

#[derive(Default)]
pub(crate) struct Interner {
    labels: Pool<Labels>,
    owners: Pool<Owners>,
    finalizers: Pool<Finalizers>,
}

impl Interner {
    pub(crate) fn intern(&mut self, header: &mut Header) {
        header.labels.iter_mut().for_each(|labels| self.labels.intern(labels));
        header.owners.iter_mut().for_each(|owners| self.owners.intern(owners));
        header.finalizers.iter_mut().for_each(|names| self.finalizers.intern(names));
    }
}

/// Values by their hash. The references are weak, so a value is freed with the last header that has
/// it, and its entry is removed at the next sweep.
#[derive_where(Default)]
struct Pool<V> {
    entries: HashMap<u64, Weak<V>>,
    sweep_at: usize,
}

impl<V: Hash + Eq> Pool<V> {
    fn intern(&mut self, value: &mut Arc<V>) {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, entry| entry.strong_count() > 0);
            self.sweep_at = self.entries.len() * 2 + MIN_SWEEP_SIZE;
            self.entries.shrink_to(self.sweep_at);
        }
        let hash = self.entries.hasher().hash_one(&**value);
        let entry = self.entries.entry(hash).or_default();
        match entry.upgrade().filter(|known| known == value) {
            Some(known) => *value = known,
            None => *entry = Arc::downgrade(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Owner;

    fn header(interner: &mut Interner, app: &str, owner: &str) -> Header {
        let owners = [Owner::new("apps/v1", "ReplicaSet", owner, owner)];
        let mut header = Header::new("a").with_labels([("app", app)]).with_owners(owners);
        interner.intern(&mut header);
        header
    }

    #[test]
    fn equal_labels_and_equal_owners_are_each_held_once() {
        let mut interner = Interner::default();
        let [a, b, c] = [("web", "x"), ("web", "y"), ("db", "x")]
            .map(|(app, owner)| header(&mut interner, app, owner));
        let holders = |header: &Header| {
            (
                header.labels.as_ref().map(Arc::strong_count),
                header.owners.as_ref().map(Arc::strong_count),
            )
        };
        assert_eq!(
            [&a, &b, &c].map(holders),
            [(Some(2), Some(2)), (Some(2), Some(1)), (Some(1), Some(2))]
        );
        assert_eq!((c.label("app"), b.owners().next().map(Owner::uid)), (Some("db"), Some("y")));
    }

    #[test]
    fn what_no_header_has_is_freed_and_the_rest_stays_shared() {
        let mut interner = Interner::default();
        let kept = header(&mut interner, "kept", "kept");
        for number in 0..10_000 {
            header(&mut interner, &number.to_string(), &number.to_string());
        }
        assert!(interner.labels.entries.len() < 100 && interner.owners.entries.len() < 100);
        let _again = header(&mut interner, "kept", "kept");
        assert_eq!(kept.labels.as_ref().map(Arc::strong_count), Some(2));
    }

    #[test]
    fn a_header_keeps_its_parts_whatever_the_order_they_are_set_in() {
        let labels = [("b", "1"), ("é", ""), ("a", "2"), ("b", "3")];
        let header = Header::new("a")
            .with_resource_version("7")
            .with_uid("long")
            .with_uid("u")
            .with_labels(labels);
        assert_eq!((header.uid(), header.resource_version()), (Some("u"), Some("7")));
        assert_eq!(header.labels().collect::<Vec<_>>(), [("a", "2"), ("b", "3"), ("é", "")]);
        assert_eq!(["é", "c"].map(|name| header.label(name)), [Some(""), None]);
    }
}
