//! Turns a series of lists into changes that have versions, from which a watch can resume.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::UNIX_EPOCH;

use crate::{Error, ErrorKind, Header, Item, Key, List, Object, WatchEvent};

/// How many deletions are remembered beside those of the last list. They matter only to a second
/// informer on the same source, which may be behind.
const EARLIER_DELETIONS: usize = 4096;

pub(super) struct History<T> {
    version: u64,
    /// The version at which each object last changed.
    versions: BTreeMap<Key, u64>,
    /// The objects by those versions, each with the error if it could not be compared.
    objects: BTreeMap<u64, (Object<T>, Option<Error>)>,
    deletions: BTreeMap<u64, Key>,
    /// The version of the last deletion that is no longer remembered.
    forgotten: u64,
}

impl<T> Default for History<T> {
    /// Versions start at the time of day, so none is the same as one that an earlier run has saved.
    fn default() -> Self {
        let version = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
        let (versions, objects, deletions) = Default::default();
        Self { version, versions, objects, deletions, forgotten: version }
    }
}

impl<T: Clone + PartialEq + Send + Sync + 'static> History<T> {
    /// Gives a version to each difference between `list` and the list before it.
    pub(super) fn record(&mut self, list: Vec<(Header, T)>) {
        while self.deletions.len() > EARLIER_DELETIONS {
            self.forgotten = self.deletions.pop_first().map_or(0, |(version, _)| version);
        }
        let list = list.into_iter().map(|(header, value)| {
            (header.key().clone(), Object::new(header.with_resource_version(""), value))
        });
        let list: BTreeMap<Key, Object<T>> = list.collect();
        let gone: Vec<_> =
            self.versions.keys().filter(|key| !list.contains_key(*key)).cloned().collect();
        for key in gone {
            self.versions.remove(&key).inspect(|old| _ = self.objects.remove(old));
            self.version += 1;
            self.deletions.insert(self.version, key);
        }
        for (key, new) in list {
            let (old, had_error) = match self.versions.get(&key).map(|old| &self.objects[old]) {
                Some((old, error)) => (Some(old), error.is_some()),
                None => (None, false),
            };
            let error = match catch_unwind(AssertUnwindSafe(|| old == Some(&new))) {
                Ok(true) if !had_error => continue,
                Ok(_) => None,
                Err(panic) => Some(Error::from_panic("the value's `PartialEq`", &*panic)),
            };
            self.version += 1;
            self.versions.insert(key, self.version).inspect(|old| _ = self.objects.remove(old));
            self.objects.insert(self.version, (new, error));
        }
    }

    pub(super) fn list(&self) -> List<T> {
        List::new(self.versions.values().map(|at| self.item(*at)), self.version.to_string())
    }

    /// The first change after version `seen`, and its version.
    pub(super) fn change_after(&self, seen: u64) -> Result<Option<(WatchEvent<T>, u64)>, Error> {
        if seen < self.forgotten {
            return Err(Error::new(
                ErrorKind::Expired,
                "the changes since then are no longer kept",
            ));
        }
        let later = (Excluded(seen), Unbounded);
        let changed = self.objects.range(later).next().map(|(version, _)| *version);
        Ok(match self.deletions.range(later).next() {
            Some((&version, key)) if changed.is_none_or(|changed| version < changed) => {
                let header = Header::new(key).with_resource_version(version.to_string());
                Some((WatchEvent::Deleted(Item::without_value(header)), version))
            }
            _ => changed.map(|version| (WatchEvent::Modified(self.item(version)), version)),
        })
    }

    fn item(&self, version: u64) -> Item<T> {
        let (object, error) = self.objects[&version].clone();
        let header = object.header().clone().with_resource_version(version.to_string());
        Item::lazy(header, move || error.map_or_else(|| Ok(T::clone(&object)), Err))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    fn list(names: impl IntoIterator<Item = impl ToString>) -> Vec<(Header, ())> {
        names.into_iter().map(|name| (Header::new(name.to_string()), ())).collect()
    }

    #[test]
    fn a_reader_that_is_behind_gets_changes_and_deletions_in_their_order() {
        let mut history = History::default();
        history.record(list(["a", "b"]));
        let mut seen = history.version;
        [&["b"][..], &["b", "c"], &["c"]].into_iter().for_each(|it| history.record(list(it)));
        let next = || {
            let (event, version) = history.change_after(seen).unwrap()?;
            seen = version;
            Some(matches!(event, WatchEvent::Deleted(_)))
        };
        assert_eq!(std::iter::from_fn(next).collect::<Vec<_>>(), [true, false, true]);
    }

    #[test]
    fn a_reader_expires_only_when_it_is_behind_by_more_deletions_than_are_kept() {
        for (count, expires) in [(EARLIER_DELETIONS, false), (EARLIER_DELETIONS + 2, true)] {
            let mut history = History::default();
            history.record(list(0..count));
            let seen = history.version;
            (0..2).for_each(|_| history.record(Vec::new()));
            assert_eq!(history.change_after(seen).is_err(), expires);
        }
    }

    #[test]
    fn an_object_whose_comparison_panicked_is_reported_again_once_that_works() {
        #[derive(Clone)]
        struct Value(Arc<AtomicBool>);
        impl PartialEq for Value {
            fn eq(&self, _: &Self) -> bool {
                assert!(!self.0.load(Relaxed), "as planned");
                true
            }
        }
        let (mut history, value) = (History::default(), Value(Arc::default()));
        let changes = [false, true, false, false].map(|panics| {
            let before = history.version;
            value.0.store(panics, Relaxed);
            history.record(vec![(Header::new("a"), value.clone())]);
            history.version - before
        });
        assert_eq!(changes, [1, 1, 1, 0]);
    }
}
