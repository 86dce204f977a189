//! Checks that a key has a namespace exactly if its resource has namespaces. The server answers a
//! key of the wrong form with a 404, which must not be mistaken for a missing object.

use informer_core::{Error, ErrorKind, Key};

use crate::connection::Connection;
use crate::failure::{Status, invalid};
use crate::{Collection, ResourceScope};

pub(super) fn check_scope(key: &Key, scope: Option<ResourceScope>) -> Result<(), Error> {
    match (key.namespace(), scope) {
        (Some(_), Some(ResourceScope::Cluster)) => Err(invalid("this resource has no namespaces")),
        (None, Some(ResourceScope::Namespaced)) => {
            Err(invalid("the key has no namespace; write it as namespace/name"))
        }
        _ => Ok(()),
    }
}

/// Whether this is a 404 about the path, such as a resource that is not served, and not about the
/// object. A 404 about the object names it in its `Status`.
pub(super) fn is_about_the_path(error: &Error, key: &Key) -> bool {
    error.kind() == ErrorKind::NotFound
        && Status::of(error).and_then(Status::object_name) != Some(key.name())
}

/// The scope of a resource according to discovery, if that can be found out.
pub(super) async fn served_scope(
    connection: &Connection,
    collection: &Collection,
) -> Option<ResourceScope> {
    let found = connection.discovery.resolve_first(&collection.resource_name()).await.ok()?;
    (found.group() == collection.group()).then(|| found.scope())
}
