//! The result of a write, and waiting for a store to show it.

use std::fmt;
use std::time::Duration;

use informer_core::internal::{WriteOutcome, resource_of};
use informer_core::{Error, ErrorKind, Header, Item, Key, Object, Store};
use serde::Deserialize;
use serde_json::Value;

use super::request::Operation;

/// A write that the server has accepted. `Debug` never shows the value.
pub struct Written<T> {
    pub(super) header: Header,
    is_gone: bool,
    pub(super) is_dry_run: bool,
    /// Such as `deployments.apps`. It is `None` if no request has succeeded.
    resource: Option<String>,
    object: Result<Object<T>, Error>,
}

/// The fields of an answer that are needed here and that an object's header does not keep.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    kind: String,
    metadata: Metadata,
    /// In the `Status` that answers a deletion, this has the deleted object's uid.
    details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    deletion_grace_period_seconds: Option<i64>,
}

impl<T> Written<T> {
    /// Interprets the successful answer to a request about `key`. `item` is `json` read as an
    /// object, which fails if the answer is a `Status`.
    pub(super) fn from_answer(
        operation: Operation,
        key: &Key,
        json: &[u8],
        item: Result<Item<T>, Error>,
        resource: String,
    ) -> Result<Self, Error> {
        let not_an_object =
            |_| Error::new(ErrorKind::Undecodable, "the answer is not a Kubernetes object");
        let Answer { kind, metadata, details } =
            serde_json::from_slice(json).map_err(not_an_object)?;
        let is_delete = operation == Operation::Delete;
        if is_delete && kind == "Status" && item.is_err() {
            return Ok(Self {
                resource: Some(resource),
                ..Self::gone(key, details["uid"].as_str())
            });
        }
        let item = item?;
        let header = item.header().clone();
        // The server can answer with an object that it has just removed. It does so for the write
        // that removes the last finalizer, and for the deletion of some types, such as services.
        let has_no_grace_period = metadata.deletion_grace_period_seconds == Some(0);
        let is_gone = (has_no_grace_period && header.finalizers().count() == 0)
            || (is_delete && !header.is_deleting());
        Ok(Self {
            header,
            is_gone,
            is_dry_run: false,
            resource: Some(resource),
            object: item.decode(),
        })
    }

    /// The result for an object that is gone, when the server has not sent its last state.
    pub(super) fn gone(key: &Key, uid: Option<&str>) -> Self {
        let object = Err(Error::new(ErrorKind::NotFound, "it has been deleted").with_key(key));
        let header = uid.into_iter().fold(Header::new(key), Header::with_uid);
        Self { header, is_gone: true, is_dry_run: false, resource: None, object }
    }

    pub(super) fn outcome(&self) -> WriteOutcome {
        match self.is_gone {
            true => WriteOutcome::Removed(self.header.uid().map(str::to_owned)),
            false => WriteOutcome::Stored(self.header.clone()),
        }
    }

    /// The object's key, with the name that the server generated if `generateName` was used.
    pub fn key(&self) -> &Key {
        self.header.key()
    }

    /// The version of the write, for [`Store::wait_for_version`]. `None` if the object is gone.
    pub fn resource_version(&self) -> Option<&str> {
        (!self.is_gone).then(|| self.header.resource_version().unwrap_or(""))
    }

    /// The object in the server's answer. This fails if it does not fit `T`, or if the answer to a
    /// deletion did not include it. The write has been made in either case.
    pub fn object(&self) -> Result<Object<T>, Error> {
        self.object.clone()
    }

    /// Waits until a store of the same resource shows this write or something later. A reconciler
    /// does not need this, since its controller waits before it runs the key again.
    ///
    /// It fails at once with [`ErrorKind::Invalid`] after a dry run, and if the store is of another
    /// resource or does not watch the key's namespace or cluster. For another shard's object it
    /// succeeds at once. Otherwise it fails as [`Store::wait_for_version`] does. It is cancel safe.
    ///
    /// A deletion has no version, so the wait for one ends as soon as the store has no object with
    /// the deleted uid. That includes a store that has not yet seen the object being created.
    pub async fn seen_by<U: Send + Sync + 'static>(
        &self,
        store: &Store<U>,
        timeout: Duration,
    ) -> Result<(), Error> {
        if self.is_dry_run {
            let error = Error::new(ErrorKind::Invalid, "it changes no store");
            return Err(error.with_key(self.key()).during("wait for", "a dry run"));
        }
        if let (Some(ours), Some(theirs)) = (&self.resource, resource_of(store, self.key()))
            && *ours != theirs
        {
            let error = Error::new(ErrorKind::Invalid, format!("the store holds {theirs}"));
            return Err(error.with_key(self.key()).during("wait for", ours));
        }
        if self.outcome().is_other_shards(store, self.key()) {
            return Ok(());
        }
        if let Some(version) = self.resource_version() {
            return store.wait_for_version(self.key(), version, timeout).await.map(drop);
        }
        let uid = self.header.uid();
        let is_replaced = |held: &Object<U>| uid.is_some() && held.header().uid() != uid;
        // The store may have no object of this name, or may already have a new one.
        tokio::select! {
            biased;
            gone = store.wait_gone(self.key(), timeout) => gone,
            Ok(_) = store.wait_for(self.key(), timeout, is_replaced) => Ok(()),
        }
    }
}

impl<T> fmt::Debug for Written<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.resource_version();
        f.debug_struct("Written").field("key", self.key()).field("version", &version).finish()
    }
}
