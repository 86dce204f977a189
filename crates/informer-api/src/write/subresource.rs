//! Subresources that have a type of their own, such as `scale` and `eviction`.

use std::marker::PhantomData;

use derive_where::derive_where;
use informer_core::internal::WriteOutcome;
use informer_core::{Error, Key};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::delete::DeleteOptions;
use super::request::Operation;
use super::writer::Writer;
use crate::decode::Decoder;

/// One subresource of a `Writer<T>`'s objects, whose answers are read as `S`. Made by
/// [`Writer::subresource`].
///
/// Keys, timeouts, dry runs and errors are as for the writer. The body of a create or an update
/// gets its name and namespace filled in, but needs its own `apiVersion` and `kind`. If a write is
/// cancelled, the server may still act on it.
#[derive_where(Clone, Debug)]
pub struct Subresource<T, S> {
    writer: Writer<T>,
    name: String,
    answer: PhantomData<fn() -> S>,
}

impl<T: Send + Sync + 'static, S: DeserializeOwned + Send + 'static> Subresource<T, S> {
    /// Reads the subresource of one object. It is cancel safe.
    pub async fn get(&self, key: impl Into<Key>) -> Result<S, Error> {
        self.call(Operation::Get, &key.into(), &()).await
    }

    /// Posts `body` to the subresource, as for an eviction, a binding or a token.
    pub async fn create(&self, key: impl Into<Key>, body: &impl Serialize) -> Result<S, Error> {
        self.call(Operation::Create, &key.into(), body).await
    }

    /// Replaces the subresource. A `metadata.resourceVersion` in `body` is a precondition.
    pub async fn update(&self, key: impl Into<Key>, body: &impl Serialize) -> Result<S, Error> {
        self.call(Operation::Update, &key.into(), body).await
    }

    /// Like [`Writer::merge_patch`], for the subresource.
    pub async fn merge_patch(
        &self,
        key: impl Into<Key>,
        patch: &impl Serialize,
    ) -> Result<S, Error> {
        self.call(Operation::MergePatch, &key.into(), patch).await
    }

    async fn call(
        &self,
        operation: Operation,
        key: &Key,
        body: &impl Serialize,
    ) -> Result<S, Error> {
        let (writer, name) = (&self.writer, Some(&*self.name));
        let value = async {
            let answer = writer.exchange(operation, name, key, body).await?;
            let item = answer.item(Decoder::<S>::serde(), Some(key))?;
            // A `Scale` has the version of its object. An eviction's answer does not tell what has
            // become of the pod, so that outcome stays unknown.
            if operation != Operation::Create && item.header().resource_version().is_some() {
                answer.report(key, WriteOutcome::Stored(item.header().clone()));
            }
            item.into_value()
        };
        value.await.map_err(|error| writer.describe(error, operation, name, key))
    }
}

impl<T: Send + Sync + 'static> Writer<T> {
    /// The subresource of this name, such as `scale`, `token` or `resize`.
    pub fn subresource<S>(&self, name: &str) -> Subresource<T, S> {
        Subresource { writer: self.clone(), name: name.to_owned(), answer: PhantomData }
    }

    /// Sets an object's number of replicas. It needs the right to patch the `scale` subresource.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn scale(&self, key: impl Into<Key>, replicas: u32) -> Result<(), Error> {
        let patch = json!({"spec": {"replicas": replicas}});
        self.subresource::<IgnoredAny>("scale").merge_patch(key, &patch).await.map(drop)
    }

    /// Deletes a pod, unless a disruption budget forbids that. The error's kind is then
    /// [`Throttled`](informer_core::ErrorKind::Throttled). It needs the right to create the
    /// `eviction` subresource.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn evict(&self, key: impl Into<Key>, options: DeleteOptions) -> Result<(), Error> {
        let options = options.body(self.is_dry_run);
        let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options});
        self.subresource::<IgnoredAny>("eviction").create(key, &body).await.map(drop)
    }
}
