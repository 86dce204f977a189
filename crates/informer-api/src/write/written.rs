//! What a write came to, and waiting for a cache to show it.

use std::fmt;
use std::time::Duration;

use informer_core::{Error, ErrorKind, Item, Key, Object, Store};
use serde::Deserialize;

/// A write that the server has accepted. `Debug` never shows the value.
pub struct Written<T> {
    key: Key,
    effect: Effect,
    object: Result<Object<T>, Error>,
}

#[derive(Debug)]
enum Effect {
    Stored {
        resource_version: String,
    },
    /// A server does not tell the version of a deletion.
    Gone {
        uid: Option<String>,
    },
}

/// What the writer itself needs from an answer, beside its header.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Answer {
    kind: String,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    finalizers: Option<Vec<String>>,
    deletion_grace_period_seconds: Option<i64>,
}

impl Answer {
    pub(super) fn read(json: &[u8]) -> Result<Self, Error> {
        let odd = |_| Error::new(ErrorKind::Undecodable, "the answer is not a Kubernetes object");
        serde_json::from_slice(json).map_err(odd)
    }

    pub(super) fn is_status(&self) -> bool {
        self.kind == "Status" && self.metadata.name.is_none()
    }

    /// The write that frees an object is answered with that object, at its earlier version.
    fn is_released(&self) -> bool {
        self.metadata.deletion_grace_period_seconds == Some(0) && self.finalizers().is_empty()
    }

    pub(super) fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }
}

/// The uid in the `Status` that answers a deletion.
pub(super) fn deleted_uid(json: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Status {
        details: Details,
    }
    #[derive(Deserialize)]
    struct Details {
        uid: String,
    }
    serde_json::from_slice(json).ok().map(|status: Status| status.details.uid)
}

impl<T> Written<T> {
    pub(super) fn new(answer: &Answer, item: Item<T>) -> Self {
        let header = item.header();
        let effect = match answer.is_released() {
            true => Effect::Gone { uid: header.uid().map(str::to_owned) },
            false => {
                Effect::Stored { resource_version: header.resource_version().unwrap_or("").into() }
            }
        };
        Self { key: header.key().clone(), effect, object: item.decode() }
    }

    pub(super) fn gone(key: Key, uid: Option<String>) -> Self {
        let object = Err(Error::new(ErrorKind::NotFound, "it has been deleted").with_key(&key));
        Self { key, effect: Effect::Gone { uid }, object }
    }

    /// Marks the object as gone, where the answer to a deletion does not show that it is held.
    pub(super) fn into_gone(self, uid: Option<String>) -> Self {
        Self { effect: Effect::Gone { uid }, ..self }
    }

    /// The object's key, with the name that the server made up, if it did.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The version of the write, for [`Store::wait_for_version`]. `None` if the object is gone.
    pub fn resource_version(&self) -> Option<&str> {
        match &self.effect {
            Effect::Stored { resource_version } => Some(resource_version),
            Effect::Gone { .. } => None,
        }
    }

    /// The object as the server answered with it. This fails, though the write was made, if it
    /// does not fit `T`, or if a deletion was answered without it.
    pub fn object(&self) -> Result<Object<T>, Error> {
        self.object.clone()
    }

    /// Waits until a store of the same resource shows this write or something later, so that the
    /// next reconcile does not act on what was there before. It fails as
    /// [`Store::wait_for_version`] does, and is cancel safe.
    ///
    /// A deletion has no version, so that wait ends once the store does not hold the deleted uid,
    /// even if it has yet to hear that the object was ever made.
    pub async fn seen_by<U: Send + Sync + 'static>(
        &self,
        store: &Store<U>,
        timeout: Duration,
    ) -> Result<(), Error> {
        match &self.effect {
            Effect::Stored { resource_version } => {
                store.wait_for_version(&self.key, resource_version, timeout).await.map(drop)
            }
            Effect::Gone { uid } => {
                let replaced = |held: &Object<U>| {
                    uid.as_deref().is_some_and(|uid| held.header().uid() != Some(uid))
                };
                // Each wait covers what the other misses: absence, and a successor seen already.
                tokio::select! {
                    biased;
                    gone = store.wait_gone(&self.key, timeout) => gone,
                    Ok(_) = store.wait_for(&self.key, timeout, replaced) => Ok(()),
                }
            }
        }
    }
}

impl<T> fmt::Debug for Written<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Written").field("key", &self.key).field("effect", &self.effect).finish()
    }
}
