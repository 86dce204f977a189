//! An input's informer and store, with the value type erased.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use informer_core::internal::{OwnWrite, is_unconfirmed};
use informer_core::{AnyInformer, Informer, Key, Lookup, Unknown};

pub(super) trait Cache: Send + Sync {
    fn informer(&self) -> AnyInformer;
    fn keys(&self) -> Vec<Key>;
    /// The object's own key, if the store has it. In a view of one cluster, that names the cluster
    /// even if `key` does not.
    fn find(&self, key: &Key) -> Option<Key>;
    /// Why the store cannot say whether the object exists, if it cannot.
    fn unknown(&self, key: &Key) -> Option<Unknown>;
    /// Whether the store is still to list the part that work on this key is likely to read.
    fn awaits_sync(&self, key: &Key) -> bool;
    /// See [`OwnWrite::key_in`].
    fn key_of(&self, write: &OwnWrite, other_cluster: Option<&str>) -> Option<Key>;
    /// See [`OwnWrite::is_shown_by`].
    fn shows(&self, write: &OwnWrite, key: &Key) -> bool;
    /// See [`OwnWrite::until_shown_by`].
    fn until_shown<'a>(&'a self, write: &'a OwnWrite, key: &'a Key) -> BoxFuture<'a, ()>;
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

    fn awaits_sync(&self, key: &Key) -> bool {
        match (self.unknown(key), key.cluster()) {
            (Some(Unknown::NotSynced), _) => true,
            // The store may read other namespaces of the key's cluster.
            (Some(Unknown::NotWatched), Some(cluster)) if !self.is_synced() => {
                self.informer().has_changing_clusters()
                    && self.cluster(cluster).status().sources().iter().any(|it| !it.is_synced())
            }
            _ => is_unconfirmed(&self.store(), key),
        }
    }

    fn key_of(&self, write: &OwnWrite, other_cluster: Option<&str>) -> Option<Key> {
        write.key_in(&self.store(), other_cluster)
    }

    fn shows(&self, write: &OwnWrite, key: &Key) -> bool {
        write.is_shown_by(&self.store(), key)
    }

    fn until_shown<'a>(&'a self, write: &'a OwnWrite, key: &'a Key) -> BoxFuture<'a, ()> {
        async move { write.until_shown_by(&self.store(), key).await }.boxed()
    }
}
