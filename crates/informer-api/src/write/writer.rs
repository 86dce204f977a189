//! The `Writer`: gets, creates, patches and deletes single objects.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use informer_core::{Error, ErrorKind, Key, Object};
use serde::Serialize;

use super::delete::DeleteOptions;
use super::request::{OnConflict, Operation};
use super::scope::is_about_the_path;
use super::send::DEFAULT_TIMEOUT;
use super::written::Written;
use crate::clusters::Clusters;
use crate::failure::Status;
use crate::registry::Registry;
use crate::starter::Starter;
use crate::{Resource, ResourceScope};

pub(super) const STATUS: Option<&str> = Some("status");

/// Gets, creates, patches and deletes the objects of one resource. Made by
/// [`Factory::writer`](crate::Factory::writer).
///
/// The key alone says which object is meant, in which namespace and cluster. The resource's
/// selectors are ignored. A body is anything that serializes to JSON, and answers are decoded as
/// an informer would decode them.
///
/// Tell failures apart by [`ErrorKind::Conflict`], [`ErrorKind::NotFound`] and
/// [`ErrorKind::AlreadyExists`]. A request that gets a 429 with `Retry-After` is sent again after
/// that wait, if the [timeout](Self::timeout) leaves room for it. Nothing else is retried. If a
/// call times out or fails in transport, the server may still act on it, unless
/// [`Error::is_unsent`] is true.
///
/// It is cheap to clone. It keeps its factory alive, as a clone of the factory would.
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
#[derive_where(Clone)]
pub struct Writer<T> {
    pub(super) target: Arc<Target<T>>,
    pub(super) timeout: Duration,
    pub(super) is_dry_run: bool,
}

/// What the clones of a writer share.
pub(super) struct Target<T> {
    pub(super) clusters: Clusters,
    /// Keeps the factory's informers running.
    _registry: Arc<Registry>,
    pub(super) resource: Resource<T>,
    /// The scope that the resource states, or that its namespaces imply.
    pub(super) scope: Option<ResourceScope>,
    pub(super) field_manager: String,
}

impl<T> Writer<T> {
    pub(crate) fn new(
        starter: &Starter,
        _registry: Arc<Registry>,
        resource: Resource<T>,
        field_manager: String,
    ) -> Self {
        let (clusters, scope) = (starter.clusters.clone(), starter.scope_of(&resource.spec));
        let resource = Resource { clones: None, ..resource };
        let target = Arc::new(Target { clusters, _registry, resource, scope, field_manager });
        Self { target, timeout: DEFAULT_TIMEOUT, is_dry_run: false }
    }
}

impl<T: Send + Sync + 'static> Writer<T> {
    /// Sets how long one call may take, including its waits after a 429. Default: 30 s.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// A writer whose writes the server checks and answers as usual, but does not store.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    /// Reads an object, with its status, from the server and not from any cache. It is cancel safe.
    pub async fn get(&self, key: impl Into<Key>) -> Result<Object<T>, Error> {
        let key = key.into();
        let object = self.fetch(&key).await?.object();
        object.map_err(|error| self.describe(error, Operation::Get, None, &key))
    }

    /// Creates an object. Its `apiVersion`, name and namespace are filled in, and its `kind` if the
    /// resource [has one](Resource::kind). For `metadata.generateName`, give an empty name.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn create(
        &self,
        key: impl Into<Key>,
        object: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.call(Operation::Create, None, &key.into(), object).await
    }

    /// Replaces the whole object. It is filled in as for [`create`](Self::create). With a
    /// `metadata.resourceVersion`, it fails with a conflict unless the object is at that version.
    ///
    /// **Every field that `object` lacks is erased**, including those that your type does not know.
    /// So prefer [`apply`](Self::apply) or a patch.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn update(
        &self,
        key: impl Into<Key>,
        object: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.call(Operation::Update, None, &key.into(), object).await
    }

    /// Server-side apply: creates the object if it is missing, sets these fields, and removes those
    /// that this field manager applied before and now leaves out. The body is filled in as for
    /// [`create`](Self::create).
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn apply(
        &self,
        key: impl Into<Key>,
        fields: &impl Serialize,
        on_conflict: OnConflict,
    ) -> Result<Written<T>, Error> {
        self.call(Operation::Apply(on_conflict), None, &key.into(), fields).await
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
        self.call(Operation::Apply(on_conflict), STATUS, &key.into(), fields).await
    }

    /// A JSON merge patch: maps merge, `null` removes, and lists are replaced. If the patch has a
    /// `metadata.resourceVersion`, it fails with a conflict unless the object is at that version.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn merge_patch(
        &self,
        key: impl Into<Key>,
        patch: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.call(Operation::MergePatch, None, &key.into(), patch).await
    }

    /// Like [`merge_patch`](Self::merge_patch), for the status: `{"status": {…}}`. A patch without
    /// that wrapper is an error. [`set_status`](Self::set_status) is usually simpler and safer.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn merge_patch_status(
        &self,
        key: impl Into<Key>,
        patch: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.call(Operation::MergePatch, STATUS, &key.into(), patch).await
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
        self.call(Operation::JsonPatch, None, &key.into(), operations).await
    }

    /// Like [`json_patch`](Self::json_patch), for paths under `/status`.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn json_patch_status(
        &self,
        key: impl Into<Key>,
        operations: &impl Serialize,
    ) -> Result<Written<T>, Error> {
        self.call(Operation::JsonPatch, STATUS, &key.into(), operations).await
    }

    /// Deletes an object. If a finalizer or a grace period delays its removal, the result has a
    /// resource version, and the object in it has a `deletionTimestamp`.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn delete(
        &self,
        key: impl Into<Key>,
        options: DeleteOptions,
    ) -> Result<Written<T>, Error> {
        let body = options.body(self.is_dry_run);
        let mut written = self.call(Operation::Delete, None, &key.into(), &body).await?;
        if let (None, Some(uid)) = (written.header.uid(), &options.uid) {
            written.header = written.header.with_uid(uid);
        }
        Ok(written)
    }

    /// Like [`delete`](Self::delete), but an object that is gone already is a success, as a
    /// cleanup that may run twice needs. With [`if_uid`](DeleteOptions::if_uid), the object is also
    /// gone if another one has taken its name.
    ///
    /// A 404 counts as "gone" only if the server says that it has no such object, or if discovery
    /// confirms that the type is served in no version. Any other 404, such as a gateway's, is an
    /// error.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn delete_if_present(
        &self,
        key: impl Into<Key>,
        options: DeleteOptions,
    ) -> Result<Written<T>, Error> {
        let (key, uid) = (key.into(), options.uid.clone());
        let is_replaced =
            |error| uid.is_some() && Status::of(error).is_some_and(Status::is_other_uid);
        let answer = self.delete(&key, options).await;
        match &answer {
            Err(error) if is_replaced(error) || self.proves_absence(error, &key).await => {
                Ok(Written::gone(&key, uid.as_deref()))
            }
            _ => answer,
        }
    }

    /// Whether `error` is a 404 which shows that no object has this key.
    pub(super) async fn proves_absence(&self, error: &Error, key: &Key) -> bool {
        if !is_about_the_path(error, key) {
            return error.kind() == ErrorKind::NotFound;
        }
        let Ok(route) = self.target.clusters.route(key.cluster()) else { return false };
        let discovery = route.connection.discovery_in(route.logical_cluster);
        let collection = &self.target.resource.spec.collection;
        matches!(discovery.serves(collection.api_version(), collection.plural()).await, Ok(false))
            && matches!(discovery.may_serve_any_version(collection).await, Ok(false))
    }

    /// Reads an object. Unlike `get`, this succeeds even if its value does not fit `T`.
    pub(super) async fn fetch(&self, key: &Key) -> Result<Written<T>, Error> {
        self.call(Operation::Get, None, key, &()).await
    }

    /// Adds to an error what was being done, and to which object.
    pub(super) fn describe(
        &self,
        error: Error,
        operation: Operation,
        subresource: Option<&str>,
        key: &Key,
    ) -> Error {
        let part = subresource.map(|part| format!("/{part}")).unwrap_or_default();
        let target = format!("{}{part}", self.target.resource.spec.collection.resource_name());
        error.with_key(key).during(operation.as_str(), target)
    }
}

impl<T> fmt::Debug for Writer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("resource", &self.target.resource.spec.collection.resource_name())
            .field("field_manager", &self.target.field_manager)
            .finish_non_exhaustive()
    }
}
