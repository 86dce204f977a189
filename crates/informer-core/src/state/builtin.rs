//! The two indexes that every store has: objects by owner, and the size of each cluster.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use crate::{Header, Key, Owner};

#[derive(Clone, Default)]
pub(crate) struct BuiltinIndexes {
    /// The number of objects in each named cluster that has any.
    pub(super) cluster_sizes: OrdMap<Arc<str>, usize>,
    /// Pairs of the hash of an owner's uid and an object that it owns.
    owned: OrdSet<(u64, Key)>,
    hasher: RandomState,
}

impl BuiltinIndexes {
    /// Applies the addition, modification or deletion of one object.
    pub(super) fn update(&mut self, key: &Key, old: Option<&Header>, new: Option<&Header>) {
        if !owner_uids(old).eq(owner_uids(new)) {
            let entry = |uid| (self.hasher.hash_one(uid), key.clone());
            owner_uids(old).for_each(|uid| _ = self.owned.remove(&entry(uid)));
            self.owned.extend(owner_uids(new).map(entry));
        }
        if let Some(cluster) = key.cluster().filter(|_| old.is_some() != new.is_some()) {
            match self.cluster_sizes.get_mut(cluster) {
                Some(count) if new.is_some() => *count += 1,
                Some(count) if *count > 1 => *count -= 1,
                Some(_) => _ = self.cluster_sizes.remove(cluster),
                None => _ = self.cluster_sizes.insert(cluster.into(), 1),
            }
        }
    }

    /// The keys of the objects that name this uid as an owner, and of any whose owner's uid has
    /// the same hash.
    pub(crate) fn maybe_owned_by(&self, uid: &str) -> impl Iterator<Item = &Key> {
        let hash = self.hasher.hash_one(uid);
        let from_hash = self.owned.range((hash, Key::new(""))..);
        from_hash.take_while(move |(other, _)| *other == hash).map(|(_, key)| key)
    }
}

fn owner_uids(header: Option<&Header>) -> impl Iterator<Item = &str> {
    header.into_iter().flat_map(Header::owners).map(Owner::uid)
}
