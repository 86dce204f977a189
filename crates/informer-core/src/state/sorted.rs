//! The sorted entries of an ordered index. Changing them calls the user's `Ord`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use derive_where::derive_where;
use imbl::OrdMap;

use super::Sequence;
use crate::{Error, Key};

/// An index key, and the key of an object that has it. Entries are ordered by both.
pub(crate) type Entry<K> = Arc<(K, Key)>;

/// The entries of one object, in order.
pub(crate) type EntriesOf<K> = Arc<[Entry<K>]>;

#[derive_where(Clone, Default)]
pub(crate) struct Sorted<K> {
    all: Sequence<Entry<K>>,
    /// The same entries again for each named cluster, so that its view skips nothing.
    by_cluster: OrdMap<Arc<str>, Sequence<Entry<K>>>,
    by_object: OrdMap<Key, EntriesOf<K>>,
}

impl<K: Ord> Sorted<K> {
    /// The entries of one cluster, or of all.
    pub(crate) fn of(&self, cluster: Option<&str>) -> Sequence<Entry<K>> {
        let entries = cluster.map_or(Some(&self.all), |name| self.by_cluster.get(name));
        entries.cloned().unwrap_or_default()
    }

    /// Whether these are the object's entries already.
    pub(super) fn has(&self, key: &Key, entries: &[Entry<K>]) -> bool {
        let ours = self.by_object.get(key).map_or(&[][..], |ours| ours);
        catch_unwind(AssertUnwindSafe(|| ours.iter().cmp(entries).is_eq())).unwrap_or(false)
    }

    /// Replaces the entries of one object. If a comparison panics, the object is left with none.
    pub(crate) fn set(&mut self, key: &Key, entries: &EntriesOf<K>) -> Result<(), Error> {
        let old = self.by_object.remove(key).unwrap_or_default();
        let cluster = key.cluster().map(|name| self.by_cluster.entry(name.into()).or_default());
        let mut sequences = [Some(&mut self.all), cluster];
        let mut positions = Vec::new();
        let mut outcome = Ok(());
        for sequence in sequences.iter_mut().flatten() {
            old.iter().for_each(|entry| remove(sequence, entry));
            for entry in entries.iter() {
                outcome =
                    outcome.and_then(|()| position(sequence, entry).map(|at| positions.push(at)));
            }
        }
        if outcome.is_ok() && !entries.is_empty() {
            let of_each = positions.chunks(entries.len());
            for (sequence, positions) in sequences.iter_mut().flatten().zip(of_each) {
                // From the last, so that each insertion leaves the earlier positions as they are.
                let placed = positions.iter().zip(entries.iter()).rev();
                placed.for_each(|(at, entry)| sequence.insert(*at, entry.clone()));
            }
            self.by_object.insert(key.clone(), entries.clone());
        }
        if let Some(name) = key.cluster().filter(|name| self.by_cluster[*name].len() == 0) {
            self.by_cluster.remove(name);
        }
        outcome
    }
}

/// Where this entry is, or belongs.
fn position<K: Ord>(sequence: &Sequence<Entry<K>>, entry: &Entry<K>) -> Result<usize, Error> {
    catch_unwind(AssertUnwindSafe(|| sequence.partition_point(&|other| other.cmp(entry).is_lt())))
        .map_err(|panic| Error::from_panic("the `Ord` of an index key", &*panic).with_key(&entry.1))
}

fn remove<K: Ord>(sequence: &mut Sequence<Entry<K>>, entry: &Entry<K>) {
    let is_there = |at: &usize| *at < sequence.len() && Arc::ptr_eq(sequence.get(*at), entry);
    // An `Ord` that panics or contradicts itself must not leave an entry behind, so if the search
    // fails, every position is tried.
    let mut candidates = position(sequence, entry).into_iter().chain(0..sequence.len());
    if let Some(at) = candidates.find(is_there) {
        sequence.remove(at);
    }
}
