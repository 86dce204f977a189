//! The state that a storage is asked to save.

use std::collections::BTreeMap;
use std::sync::Arc;

use derive_where::derive_where;

use super::Checkpoint;
use crate::{Key, Object};

pub(crate) type AllKeys = Arc<dyn Fn() -> Vec<Key> + Send + Sync>;
pub(crate) type Get<T> = Arc<dyn Fn(&Key) -> Option<Object<T>> + Send + Sync>;

/// The objects of one source at one moment, for [`Storage::save`](crate::Storage::save). A storage
/// may write all of them, or only those that have changed.
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct StateToSave<T> {
    pub(crate) keys: AllKeys,
    pub(crate) changed: Option<Arc<[Key]>>,
    pub(crate) get: Get<T>,
    pub(crate) checkpoint: Checkpoint,
}

impl<T: Send + Sync + 'static> StateToSave<T> {
    /// A state of these objects, in which the changes are not known.
    pub fn new(objects: impl IntoIterator<Item = Object<T>>, checkpoint: Checkpoint) -> Self {
        let objects: BTreeMap<Key, Object<T>> =
            objects.into_iter().map(|object| (object.key().clone(), object)).collect();
        let keys: Vec<Key> = objects.keys().cloned().collect();
        let get = Arc::new(move |key: &Key| objects.get(key).cloned());
        Self { keys: Arc::new(move || keys.clone()), changed: None, get, checkpoint }
    }

    /// Sets what [`changed_keys`](Self::changed_keys) returns.
    #[must_use]
    pub fn with_changed_keys(mut self, keys: impl IntoIterator<Item = impl Into<Key>>) -> Self {
        let mut keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        keys.sort_unstable();
        self.changed = Some(keys.into());
        self
    }

    /// The key of every object, in order.
    pub fn keys(&self) -> Vec<Key> {
        (self.keys)()
    }

    /// The keys that may differ from the state that the storage last loaded or saved, in order.
    /// Deleted objects are among them. `None` means that everything has to be saved.
    pub fn changed_keys(&self) -> Option<&[Key]> {
        self.changed.as_deref()
    }

    /// The object with this key, or `None` if it has been deleted.
    pub fn get(&self, key: &Key) -> Option<Object<T>> {
        (self.get)(key)
    }

    /// The checkpoint to save with the objects.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// The same state with other values, for a storage that wraps another. `convert` runs in each
    /// call of [`get`](Self::get).
    pub fn map<U>(
        &self,
        convert: impl Fn(&Object<T>) -> U + Send + Sync + 'static,
    ) -> StateToSave<U> {
        let get = self.get.clone();
        let get =
            move |key: &Key| get(key).map(|it| Object::new(it.header().clone(), convert(&it)));
        let (keys, changed) = (self.keys.clone(), self.changed.clone());
        StateToSave { keys, changed, get: Arc::new(get), checkpoint: self.checkpoint.clone() }
    }
}
