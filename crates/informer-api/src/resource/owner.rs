//! The reference with which an object names its owner.

use informer_core::{Error, ErrorKind, Object};
use serde_json::{Value, json};

use crate::Resource;

impl<T: 'static> Resource<T> {
    /// The entry for `metadata.ownerReferences` that makes `owner`, an object of this resource, the
    /// controller of another object. Kubernetes then deletes that object with its owner, and a
    /// controller's `owns` maps it to its owner.
    ///
    /// It fails if the resource has no [`kind`](Self::kind), or the owner no uid.
    pub fn controller_reference<U>(&self, owner: &Object<U>) -> Result<Value, Error> {
        let invalid = |message| {
            let target = self.spec.collection.resource_name();
            Error::new(ErrorKind::Invalid, message).with_key(owner).during("refer to", target)
        };
        let kind = self.spec.kind.as_deref();
        Ok(json!({
            "apiVersion": self.api_version(),
            "kind": kind.ok_or_else(|| invalid("its kind is not known; give the resource a `kind`"))?,
            "name": owner.key().name(),
            "uid": owner.header().uid().ok_or_else(|| invalid("it has no uid"))?,
            "controller": true,
        }))
    }
}
