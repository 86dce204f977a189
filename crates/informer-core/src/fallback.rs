//! Reads that try a local cache first and a global one second.

use std::sync::Arc;

use crate::{Key, Lookup, Object, Selector, Snapshot, Store, Unknown};

/// Finds one object. Implemented by stores, snapshots, their views and [`Fallback`].
pub trait Getter<T> {
    /// The object, or whether it is absent or unknown.
    fn lookup_key(&self, key: &Key) -> Lookup<T>;
}

/// Finds objects by their labels. Implemented by stores, snapshots, their views and [`Fallback`].
pub trait Lister<T> {
    /// Every object that matches, or why that cannot be told.
    fn try_matching(&self, selector: &Selector) -> Result<Vec<Object<T>>, Unknown>;
}

impl<T> Getter<T> for Snapshot<T> {
    fn lookup_key(&self, key: &Key) -> Lookup<T> {
        self.lookup(key)
    }
}

impl<T> Getter<T> for Store<T> {
    fn lookup_key(&self, key: &Key) -> Lookup<T> {
        self.lookup(key)
    }
}

impl<T> Lister<T> for Snapshot<T> {
    fn try_matching(&self, selector: &Selector) -> Result<Vec<Object<T>>, Unknown> {
        if !self.is_watched() {
            return Err(Unknown::NotWatched);
        }
        if self.is_synced() { Ok(self.matching(selector)) } else { Err(Unknown::NotSynced) }
    }
}

impl<T> Lister<T> for Store<T> {
    fn try_matching(&self, selector: &Selector) -> Result<Vec<Object<T>>, Unknown> {
        self.snapshot().try_matching(selector)
    }
}

macro_rules! forward {
    ($pointer:ty) => {
        impl<T, R: Getter<T> + ?Sized> Getter<T> for $pointer {
            fn lookup_key(&self, key: &Key) -> Lookup<T> {
                R::lookup_key(self, key)
            }
        }

        impl<T, R: Lister<T> + ?Sized> Lister<T> for $pointer {
            fn try_matching(&self, selector: &Selector) -> Result<Vec<Object<T>>, Unknown> {
                R::try_matching(self, selector)
            }
        }
    };
}

forward!(&R);
forward!(Arc<R>);
forward!(Box<R>);

/// Reads from a local cache, and from a global one only where the local one has nothing.
///
/// Results are never merged. If the local cache is not synced, or cannot read the object, the
/// answer is [`Unknown`] and the global one is not asked. A key that the local cache does not watch
/// is looked up in the global one, and stays unknown if it is not there.
///
/// ```
/// use informer_core::{Fallback, Lookup, Store};
///
/// fn quota(shard: Store<u32>, everywhere: Store<u32>) -> Option<u32> {
///     match Fallback::new(shard, everywhere).lookup_in("root", "default") {
///         Lookup::Present(quota) => Some(*quota),
///         Lookup::Absent => Some(0),
///         Lookup::Unknown(_) => None,
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Fallback<L, G> {
    local: L,
    global: G,
}

impl<L, G> Fallback<L, G> {
    /// Joins two getters or listers.
    pub fn new(local: L, global: G) -> Self {
        Self { local, global }
    }

    /// The local object with this key, or else the global one.
    pub fn lookup<T>(&self, key: impl Into<Key>) -> Lookup<T>
    where
        Self: Getter<T>,
    {
        self.lookup_key(&key.into())
    }

    /// Like [`lookup`](Self::lookup), for a `name` or `namespace/name` in one cluster.
    pub fn lookup_in<T>(&self, cluster: &str, name: impl Into<Key>) -> Lookup<T>
    where
        Self: Getter<T>,
    {
        self.lookup_key(&name.into().in_cluster(cluster))
    }

    /// The local objects that match, or the global ones if there is no local one.
    pub fn try_matching<T>(&self, selector: &Selector) -> Result<Vec<Object<T>>, Unknown>
    where
        Self: Lister<T>,
    {
        Lister::try_matching(self, selector)
    }
}

impl<T, L: Getter<T>, G: Getter<T>> Getter<T> for Fallback<L, G> {
    fn lookup_key(&self, key: &Key) -> Lookup<T> {
        match self.local.lookup_key(key) {
            Lookup::Absent => self.global.lookup_key(key),
            unwatched @ Lookup::Unknown(Unknown::NotWatched) => match self.global.lookup_key(key) {
                Lookup::Absent => unwatched,
                answer => answer,
            },
            answer => answer,
        }
    }
}

impl<T, L: Lister<T>, G: Lister<T>> Lister<T> for Fallback<L, G> {
    fn try_matching(&self, selector: &Selector) -> Result<Vec<Object<T>>, Unknown> {
        match self.local.try_matching(selector) {
            Ok(objects) if objects.is_empty() => self.global.try_matching(selector),
            Err(Unknown::NotWatched) => match self.global.try_matching(selector) {
                Ok(objects) if objects.is_empty() => Err(Unknown::NotWatched),
                answer => answer,
            },
            answer => answer,
        }
    }
}
