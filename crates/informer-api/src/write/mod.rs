//! A small client for single objects, on the factory's connections.

mod delete;
mod finalizer;
mod request;
mod scope;
#[cfg(test)]
mod tests;
mod written;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use informer_core::internal::with_deadline;
use informer_core::{Error, ErrorKind, Item, Key, Object};
use serde::Serialize;
use serde_json::Value;

pub use self::delete::{DeleteOptions, Propagation};
pub use self::request::{OnConflict, Operation, WriteRequest};
use self::scope::{check_scope, is_about_the_path, served_scope};
pub use self::written::Written;
use self::written::{Answer, deleted_uid};
use crate::clusters::Clusters;
use crate::decode::Reading;
use crate::registry::Registry;
use crate::starter::Starter;
use crate::{RawRequest, Resource, ResourceScope};

const TIMEOUT: Duration = Duration::from_secs(30);
const STATUS: Option<&str> = Some("status");

/// Gets, makes, patches and deletes the objects of one resource. Made by
/// [`Factory::writer`](crate::Factory::writer).
///
/// The key alone says which object is meant, in which namespace and cluster; the resource's
/// selectors play no part. Bodies are anything that serializes to JSON, and answers are decoded as
/// an informer would. Nothing replaces a whole object, since a cached `T` that omits fields would
/// erase them.
///
/// Tell failures apart by [`ErrorKind::Conflict`], [`ErrorKind::NotFound`] and
/// [`ErrorKind::AlreadyExists`]. Nothing is retried. If a call times out or fails in
/// transport, the server may still act on it.
///
/// It is a cheap clone, and counts as a handle of its factory.
///
/// ```
/// use informer_api::{Factory, Resource};
/// use informer_core::Error;
/// use serde_json::{Value, json};
///
/// async fn scale(factory: &Factory) -> Result<(), Error> {
///     let deployments = factory.writer(Resource::<Value>::new("apps/v1", "deployments"), "scaler");
///     deployments.merge_patch("shop/web", &json!({"spec": {"replicas": 3}})).await?;
///     Ok(())
/// }
/// ```
pub struct Writer<T> {
    clusters: Clusters,
    /// Keeps the factory's informers running.
    registry: Arc<Registry>,
    resource: Arc<Resource<T>>,
    /// The scope that the resource states, or that its namespaces imply.
    scope: Option<ResourceScope>,
    field_manager: Arc<str>,
    timeout: Duration,
}

impl<T> Writer<T> {
    pub(crate) fn new(
        starter: &Starter,
        registry: Arc<Registry>,
        resource: Resource<T>,
        field_manager: &str,
    ) -> Self {
        let (clusters, scope) = (starter.clusters.clone(), starter.scope_of(&resource.spec));
        let (resource, field_manager) = (Arc::new(resource), field_manager.into());
        Self { clusters, registry, resource, scope, field_manager, timeout: TIMEOUT }
    }
}

impl<T: Send + Sync + 'static> Writer<T> {
    /// Sets how long one request may take. Default: 30 s.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Reads an object, with its status, from the server and not from any cache. It is cancel safe.
    pub async fn get(&self, key: impl Into<Key>) -> Result<Object<T>, Error> {
        let key = key.into();
        let object = self.fetch(&key).await?.1.decode();
        object.map_err(|error| self.explain(error, Operation::Get, None, &key))
    }

    /// Makes an object. Its `apiVersion`, name and namespace are filled in, and its `kind` if the
    /// resource [has one](Resource::kind). For `metadata.generateName`, give an empty name.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn create(
        &self,
        key: impl Into<Key>,
        object: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::Create, None, key.into(), object).await
    }

    /// Server-side apply: makes the object if need be, sets these fields, and removes those that
    /// this field manager applied before and no longer does. The body is as for
    /// [`create`](Self::create).
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn apply(
        &self,
        key: impl Into<Key>,
        fields: &impl Serialize,
        on_conflict: OnConflict,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::Apply(on_conflict), None, key.into(), fields).await
    }

    /// Like [`apply`](Self::apply), for the status of an object that exists.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn apply_status(
        &self,
        key: impl Into<Key>,
        fields: &impl Serialize,
        on_conflict: OnConflict,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::Apply(on_conflict), STATUS, key.into(), fields).await
    }

    /// A JSON merge patch: maps merge, `null` removes, and lists are replaced. With a
    /// `metadata.resourceVersion` in it, it is a conflict unless the object is at that version.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn merge_patch(
        &self,
        key: impl Into<Key>,
        patch: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::MergePatch, None, key.into(), patch).await
    }

    /// Like [`merge_patch`](Self::merge_patch), for the status: `{"status": {…}}`.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn merge_patch_status(
        &self,
        key: impl Into<Key>,
        patch: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::MergePatch, STATUS, key.into(), patch).await
    }

    /// A JSON patch: a list of operations, of which all apply or none. A failed `test` is
    /// [`ErrorKind::Invalid`].
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn json_patch(
        &self,
        key: impl Into<Key>,
        operations: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::JsonPatch, None, key.into(), operations).await
    }

    /// Like [`json_patch`](Self::json_patch), for paths under `/status`.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn json_patch_status(
        &self,
        key: impl Into<Key>,
        operations: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.write(Operation::JsonPatch, STATUS, key.into(), operations).await
    }

    /// Deletes an object. While a finalizer or a grace period holds it, the result has a version
    /// and the object has its deletion mark.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn delete(
        &self,
        key: impl Into<Key>,
        options: DeleteOptions,
    ) -> Result<Written<T>, Error> {
        let key = key.into();
        let written = async {
            let json =
                self.send(Operation::Delete, None, &key, Some(to_json(&options.body())?)).await?;
            let answer = Answer::read(&json)?;
            if answer.is_status() {
                let uid = deleted_uid(&json);
                return Ok(Written::gone(key.clone(), uid.or(options.uid.clone())));
            }
            // Some types, such as services, answer with the object that has just gone.
            let item = self.item(&json, &key)?;
            let (held, uid) = (item.header().is_deleting(), item.header().uid().map(str::to_owned));
            let written = Written::new(&answer, item);
            Ok(if held { written } else { written.into_gone(uid) })
        };
        written.await.map_err(|error| self.explain(error, Operation::Delete, None, &key))
    }

    /// Like [`delete`](Self::delete), but an object that is gone already is a success, as a
    /// cleanup that may run twice needs.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn delete_if_present(
        &self,
        key: impl Into<Key>,
        options: DeleteOptions,
    ) -> Result<Written<T>, Error> {
        let (key, uid) = (key.into(), options.uid.clone());
        match self.delete(&key, options).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Written::gone(key, uid)),
            answer => answer,
        }
    }

    async fn fetch(&self, key: &Key) -> Result<(Answer, Item<T>), Error> {
        let fetched = async {
            let json = self.send(Operation::Get, None, key, None).await?;
            Ok((Answer::read(&json)?, self.item(&json, key)?))
        };
        fetched.await.map_err(|error| self.explain(error, Operation::Get, None, key))
    }

    async fn write(
        &self,
        operation: Operation,
        subresource: Option<&'static str>,
        key: Key,
        body: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        let written = async {
            let mut body = to_json(body)?;
            if matches!(operation, Operation::Create | Operation::Apply(_)) {
                self.complete(&mut body, &key)?;
            }
            // The server's own complaint does not say what is missing.
            if matches!(operation, Operation::Apply(_)) && body["kind"].is_null() {
                return Err(invalid("the body has no `kind`; add one, or give the resource one"));
            }
            let json = self.send(operation, subresource, &key, Some(body)).await?;
            Ok(Written::new(&Answer::read(&json)?, self.item(&json, &key)?))
        };
        written.await.map_err(|error| self.explain(error, operation, subresource, &key))
    }

    /// Fills in what the resource and the key say about an object.
    fn complete(&self, object: &mut Value, key: &Key) -> Result<(), Error> {
        let fields = object.as_object_mut().ok_or_else(|| invalid("the body is not an object"))?;
        fields.entry("apiVersion").or_insert_with(|| self.resource.api_version().into());
        if let Some(kind) = &self.resource.spec.kind {
            fields.entry("kind").or_insert_with(|| kind.as_str().into());
        }
        let metadata = &mut object["metadata"];
        if !metadata.is_object() && !metadata.is_null() {
            return Err(invalid("the body's metadata is not an object"));
        }
        for (field, ours) in [("name", key.name()), ("namespace", key.namespace().unwrap_or(""))] {
            match metadata.get(field).and_then(Value::as_str).unwrap_or("") {
                theirs if theirs == ours => {}
                "" => metadata[field] = ours.into(),
                theirs => {
                    return Err(invalid(&format!(
                        "the body's {field} is {theirs:?}, not the key's"
                    )));
                }
            }
        }
        Ok(())
    }

    async fn send(
        &self,
        operation: Operation,
        subresource: Option<&'static str>,
        key: &Key,
        body: Option<Value>,
    ) -> Result<Bytes, Error> {
        let spec = &self.resource.spec;
        // The server would answer each of these with a 404, which reads as "no such object".
        check_scope(key, self.scope)?;
        if key.name().is_empty() && operation != Operation::Create {
            return Err(invalid("the key has no name"));
        }
        let route = self.clusters.route(key.cluster())?;
        let mut collection = spec.collection.clone();
        if let Some(cluster) = route.logical_cluster {
            collection = collection.with_logical_cluster(cluster);
        }
        if let Some(namespace) = key.namespace() {
            collection = collection.with_namespace(namespace);
        }
        let (manager, body) = (&self.field_manager, body.map(|body| body.to_string().into()));
        let body = body.unwrap_or_default();
        let request =
            WriteRequest::new(operation, collection, key.name(), subresource, manager, body);
        let answer =
            with_deadline(self.timeout, route.connection.client.fetch(request.to_raw())).await;
        if spec.scope.is_none() && answer.as_ref().is_err_and(|error| is_about_the_path(error, key))
        {
            check_scope(key, served_scope(route.connection, &spec.collection).await)?;
        }
        answer
    }

    /// The object in an answer, under the key that an informer would give it.
    fn item(&self, json: &Bytes, asked: &Key) -> Result<Item<T>, Error> {
        let Resource { spec, decoder } = &*self.resource;
        let reading = Reading {
            decoder: decoder.clone(),
            keep_managed_fields: spec.keep_managed_fields,
            logical_clusters: false,
            limits: self.clusters.route(asked.cluster())?.connection.client.limits,
        };
        reading.object(json, asked.cluster().or(self.clusters.view.as_deref()).unwrap_or(""))
    }

    fn explain(
        &self,
        error: Error,
        operation: Operation,
        subresource: Option<&str>,
        key: &Key,
    ) -> Error {
        let part = subresource.map(|part| format!("/{part}")).unwrap_or_default();
        let target = format!("{}{part}", self.resource.spec.collection.resource_name());
        error.with_key(key).during(operation.as_str(), target)
    }
}

fn to_json(body: &impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(body).map_err(|error| invalid(&format!("the body is not JSON: {error}")))
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl<T> Clone for Writer<T> {
    fn clone(&self) -> Self {
        Self {
            clusters: self.clusters.clone(),
            registry: self.registry.clone(),
            scope: self.scope,
            resource: self.resource.clone(),
            field_manager: self.field_manager.clone(),
            timeout: self.timeout,
        }
    }
}

impl<T> fmt::Debug for Writer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("resource", &self.resource.spec.collection.resource_name())
            .field("field_manager", &self.field_manager)
            .finish_non_exhaustive()
    }
}

/// See [`Factory::raw`](crate::Factory::raw).
pub(crate) async fn send_raw(clusters: &Clusters, request: RawRequest) -> Result<Vec<u8>, Error> {
    let target = request.to_string();
    let answer = async {
        let route = clusters.route(None)?;
        let request = request.in_logical_cluster(route.logical_cluster);
        with_deadline(TIMEOUT, route.connection.client.fetch(request)).await
    };
    answer.await.map(Vec::from).map_err(|error| error.during("send", target))
}
