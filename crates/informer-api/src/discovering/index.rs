//! One index over every type.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use informer_core::{Error, Index, Object};
use parking_lot::Mutex;

use super::DiscoveringFactory;
use super::picture::{Attachment, Labels, Picture, TypeId};
use crate::ApiResource;

type KeysOf<T, K> = Arc<dyn Fn(&ApiResource, &Object<T>) -> Vec<K> + Send + Sync>;

/// Finds objects of any type by the keys that a closure gave for them. Made by
/// [`DiscoveringFactory::index`].
///
/// Each type's part agrees with that type's store; different types are not read at one moment.
/// It keeps the factory running, and is removed when its last clone is dropped.
#[must_use = "dropping the index removes it"]
pub struct ResourceIndex<T, K> {
    factory: DiscoveringFactory<T>,
    parts: Arc<Parts<T, K>>,
}

struct Parts<T, K> {
    keys_of: KeysOf<T, K>,
    view: Option<Arc<str>>,
    by_type: Mutex<Arc<BTreeMap<TypeId, Part<T, K>>>>,
}

struct Part<T, K> {
    serial: u64,
    labels: Labels,
    index: Index<T, K>,
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> Attachment<T> for Parts<T, K> {
    fn follow(&self, picture: &Picture<T>) {
        let before = self.by_type.lock().clone();
        let parts = picture.types.iter().map(|(id, watched)| {
            let index = match before.get(id).filter(|part| part.serial == watched.serial) {
                Some(part) => part.index.clone(),
                None => {
                    let (keys_of, labels) = (self.keys_of.clone(), watched.labels.clone());
                    let informer = watched.informer_in(self.view.as_deref());
                    informer
                        .index(move |object| keys_of(&labels.of(Some(object.key()), None), object))
                }
            };
            (id.clone(), Part { serial: watched.serial, labels: watched.labels.clone(), index })
        });
        let parts = Arc::new(parts.collect());
        *self.by_type.lock() = parts;
    }
}

impl<T: Send + Sync + 'static, K: Hash + Eq + Send + Sync + 'static> ResourceIndex<T, K> {
    pub(super) fn new(factory: DiscoveringFactory<T>, keys_of: KeysOf<T, K>) -> Self {
        let parts =
            Arc::new(Parts { keys_of, view: factory.view.clone(), by_type: Mutex::default() });
        factory.keeper.attach(parts.clone());
        Self { factory, parts }
    }

    /// The objects that have this index key, ordered by group, plural and their own key.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Vec<(ApiResource, Object<T>)>
    where
        K: Borrow<Q>,
    {
        let parts = self.parts.by_type.lock().clone();
        let found = parts.values().flat_map(|part| {
            let objects = self.in_view(&part.index).get(key).into_iter();
            objects.map(|object| (part.labels.of(Some(object.key()), None), object))
        });
        found.collect()
    }

    /// The part for one type, if that is watched.
    pub fn of(&self, resource: &ApiResource) -> Option<Index<T, K>> {
        let parts = self.parts.by_type.lock().clone();
        Some(self.in_view(&parts.get(&self.factory.keeper.id_of(resource))?.index))
    }

    /// The same index, answering for one cluster alone. Nothing is indexed again. It fails where
    /// [`DiscoveringFactory::cluster`] does.
    pub fn cluster(&self, name: &str) -> Result<Self, Error> {
        Ok(Self { factory: self.factory.cluster(name)?, parts: self.parts.clone() })
    }

    fn in_view(&self, index: &Index<T, K>) -> Index<T, K> {
        self.factory.view().map_or_else(|| index.clone(), |name| index.cluster(name))
    }
}

impl<T, K> Clone for ResourceIndex<T, K> {
    fn clone(&self) -> Self {
        Self { factory: self.factory.clone(), parts: self.parts.clone() }
    }
}

impl<T, K> fmt::Debug for ResourceIndex<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceIndex").field("factory", &self.factory).finish_non_exhaustive()
    }
}
