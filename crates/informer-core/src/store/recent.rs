//! Reads that find recently deleted objects as well as live ones.

use std::ops::Deref;
use std::time::{Duration, SystemTime};

use derive_where::derive_where;

use super::{Snapshot, Store};
use crate::state::{Deleted, Deletion};
use crate::{Cause, Key, Object};

/// An object that is live or was recently deleted. It derefs to the [`Object`].
///
/// Deleted objects are found only after [`Informer::keep_deleted`](crate::Informer::keep_deleted).
#[derive_where(Clone, Debug)]
pub struct Recent<T> {
    object: Object<T>,
    pub(super) deletion: Option<Deletion>,
}

impl<T> Recent<T> {
    pub(super) fn live(object: Object<T>) -> Self {
        Self { object, deletion: None }
    }

    pub(super) fn deleted((object, deletion): &Deleted<T>) -> Self {
        Self { object: object.clone(), deletion: Some(*deletion) }
    }

    /// The live object, or the last known state of the deleted one.
    pub fn object(&self) -> &Object<T> {
        &self.object
    }

    /// Whether it has left the store.
    pub fn is_deleted(&self) -> bool {
        self.deletion.is_some()
    }

    /// When the informer learned of the deletion, by this machine's clock.
    pub fn deleted_at(&self) -> Option<SystemTime> {
        self.deletion.map(|deletion| deletion.time)
    }

    /// The time since then, by tokio's clock, which a test can pause.
    pub fn deleted_for(&self) -> Option<Duration> {
        self.deletion.map(|deletion| deletion.at.elapsed())
    }

    /// How the informer learned of the deletion. With [`Cause::Relist`] it may have happened much
    /// earlier, and with [`Cause::Unwatched`] the object may still exist.
    pub fn deletion_cause(&self) -> Option<Cause> {
        self.deletion.map(|deletion| deletion.cause)
    }
}

impl<T> Deref for Recent<T> {
    type Target = Object<T>;

    fn deref(&self) -> &Object<T> {
        &self.object
    }
}

impl<T> Snapshot<T> {
    /// The live object with this key, or else the one that was deleted last.
    pub fn recent(&self, key: impl Into<Key>) -> Option<Recent<T>> {
        self.with_key(key.into()).next()
    }

    /// Every object that has had this key: the live one, then the deleted ones, newest first.
    pub fn recent_all(&self, key: impl Into<Key>) -> Vec<Recent<T>> {
        self.with_key(key.into()).collect()
    }

    /// The object with this uid, live or deleted. If the informer keeps no deleted objects, this
    /// looks at the header of every object.
    pub fn recent_by_uid(&self, uid: &str) -> Option<Recent<T>> {
        let has_uid = |object: &Object<T>| object.header().uid() == Some(uid);
        let Some(keys) = self.state.deleted.keys_that_may_have(uid) else {
            return self.iter().find(|object| has_uid(object)).cloned().map(Recent::live);
        };
        // Clusters that were restored from one backup have the same uids.
        let keys = keys.filter(|key| self.view.contains(key));
        let found = keys.filter_map(|key| self.with_key(key.clone()).find(|it| has_uid(it)));
        found.min_by_key(Recent::is_deleted)
    }

    /// The deleted objects that are kept, newest first.
    pub fn recently_deleted(&self) -> Vec<Recent<T>> {
        let all = self.state.deleted.iter().rev();
        all.filter(|(object, _)| self.view.contains(object.key())).map(Recent::deleted).collect()
    }

    fn with_key(&self, key: Key) -> impl Iterator<Item = Recent<T>> {
        let key = self.view.qualify(key);
        let (live, is_visible) = (self.get(&key).map(Recent::live), self.view.contains(&key));
        let deleted = self.state.deleted.with_key(key).take_while(move |_| is_visible);
        live.into_iter().chain(deleted.map(Recent::deleted))
    }
}

impl<T> Store<T> {
    /// The live object with this key, or else the one that was deleted last. See
    /// [`Informer::keep_deleted`](crate::Informer::keep_deleted).
    pub fn recent(&self, key: impl Into<Key>) -> Option<Recent<T>> {
        self.snapshot().recent(key)
    }

    /// Every object that has had this key: the live one, then the deleted ones, newest first.
    pub fn recent_all(&self, key: impl Into<Key>) -> Vec<Recent<T>> {
        self.snapshot().recent_all(key)
    }

    /// The object with this uid, live or deleted. If the informer keeps no deleted objects, this
    /// looks at the header of every object.
    pub fn recent_by_uid(&self, uid: &str) -> Option<Recent<T>> {
        self.snapshot().recent_by_uid(uid)
    }

    /// The deleted objects that are kept, newest first.
    pub fn recently_deleted(&self) -> Vec<Recent<T>> {
        self.snapshot().recently_deleted()
    }
}
