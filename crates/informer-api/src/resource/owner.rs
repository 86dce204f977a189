//! The reference with which an object names its owner.

use informer_core::{Error, ErrorKind, Object};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Resource;

/// An entry for `metadata.ownerReferences`. Made by [`Resource::owner_reference`].
///
/// It serializes as Kubernetes expects, so it can go into `json!`. For a typed `ObjectMeta`, use
/// [`to`](Self::to).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct OwnerRef {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    controller: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    block_owner_deletion: bool,
}

impl OwnerRef {
    /// Makes the owner the object's controller, which a controller's `owns` looks for. An object
    /// can have only one.
    pub fn controlling(self) -> Self {
        Self { controller: true, ..self }
    }

    /// Makes a foreground deletion of the owner wait until the object is gone. Some clusters allow
    /// this only with the right to update the owner's `finalizers` subresource.
    pub fn block_owner_deletion(self) -> Self {
        Self { block_owner_deletion: true, ..self }
    }

    /// The reference as another type, such as `k8s-openapi`'s `OwnerReference`. This fails if that
    /// type cannot be read from the reference's JSON.
    pub fn to<R: DeserializeOwned>(&self) -> Result<R, Error> {
        serde_json::from_value(json!(self)).map_err(|error| {
            let error = Error::new(ErrorKind::Invalid, error.to_string());
            error.during("convert", format!("the reference to the {} {}", self.kind, self.name))
        })
    }
}

impl<T: 'static> Resource<T> {
    /// A reference to `owner`, which is an object of this resource, held as any type. Kubernetes
    /// deletes an object once all of its owners are gone.
    ///
    /// It fails if the resource has no [`kind`](Self::kind), if the owner has no uid, or if the
    /// owner was read from another resource.
    ///
    /// ```
    /// use informer_api::Resource;
    /// use informer_core::{Header, Object};
    /// use serde_json::{Value, json};
    ///
    /// let jobs = Resource::<Value>::new("batch/v1", "jobs").kind("Job");
    /// let job = Object::new(Header::new("shop/backup").with_uid("7"), ());
    /// assert_eq!(
    ///     json!(jobs.owner_reference(&job)?.controlling()),
    ///     json!({"apiVersion": "batch/v1", "kind": "Job", "name": "backup", "uid": "7", "controller": true}),
    /// );
    /// # Ok::<(), informer_core::Error>(())
    /// ```
    pub fn owner_reference<U>(&self, owner: &Object<U>) -> Result<OwnerRef, Error> {
        let collection = &self.spec.collection;
        let invalid = |message| {
            let error = Error::new(ErrorKind::Invalid, message).with_key(owner);
            error.during("refer to", collection.resource_name())
        };
        if !owner.header().may_be_of_resource(collection.resource_hash()) {
            return Err(invalid("this object was read from another resource"));
        }
        let no_kind = || invalid("its kind is not known; give the resource a `kind`");
        Ok(OwnerRef {
            api_version: self.api_version().to_owned(),
            kind: self.kind_name().ok_or_else(no_kind)?.to_owned(),
            name: owner.key().name().to_owned(),
            uid: owner.header().uid().ok_or_else(|| invalid("it has no uid"))?.to_owned(),
            controller: false,
            block_owner_deletion: false,
        })
    }

    /// Short for an [`owner_reference`](Self::owner_reference) that makes `owner` the
    /// [controller](OwnerRef::controlling), as JSON.
    pub fn controller_reference<U>(&self, owner: &Object<U>) -> Result<Value, Error> {
        Ok(json!(self.owner_reference(owner)?.controlling()))
    }
}
