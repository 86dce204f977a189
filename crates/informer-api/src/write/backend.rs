//! What writing needs from a transport.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use informer_core::Error;

use super::RawRequest;
use crate::Collection;

/// Reads and changes single objects, on a server or a fake.
///
/// Like a [`ReadBackend`](crate::backend::ReadBackend), it neither retries nor sets deadlines,
/// and turns a failure answer into an error with
/// [`error_from_response`](crate::backend::error_from_response).
#[async_trait]
pub trait WriteBackend: Send + Sync + 'static {
    /// The JSON of a successful answer: the object, or for a deletion perhaps a `Status`.
    async fn write(&self, request: WriteRequest) -> Result<Bytes, Error>;

    /// The body of a successful answer.
    async fn raw(&self, request: RawRequest) -> Result<Bytes, Error>;
}

/// What a [`WriteRequest`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Reads the object. There is no body.
    Get,
    /// Makes the object in the body.
    Create,
    /// Server-side apply of the fields in the body.
    Apply(OnConflict),
    /// The body is a JSON merge patch (RFC 7386).
    MergePatch,
    /// The body is a JSON patch (RFC 6902).
    JsonPatch,
    /// The body is Kubernetes' `DeleteOptions`.
    Delete,
}

impl Operation {
    /// The verb that errors and logs use. Both kinds of patch are `patch`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Create => "create",
            Self::Apply(_) => "apply",
            Self::MergePatch | Self::JsonPatch => "patch",
            Self::Delete => "delete",
        }
    }
}

/// What an apply does about a field that another manager has set to another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnConflict {
    /// Takes the field over, as a controller should for what it owns.
    Force,
    /// Fails with [`Conflict`](informer_core::ErrorKind::Conflict).
    Fail,
}

/// One request about one object, as a fake cluster's log shows it. Every part is plain, unescaped
/// text.
///
/// `Debug` leaves out the body, which may be a secret.
#[derive(Clone)]
pub struct WriteRequest {
    pub(super) operation: Operation,
    pub(super) collection: Collection,
    pub(super) name: String,
    pub(super) subresource: Option<&'static str>,
    pub(super) field_manager: String,
    pub(super) body: Bytes,
}

impl WriteRequest {
    /// What to do.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The resource, logical cluster and namespace. It has no selectors.
    pub fn collection(&self) -> &Collection {
        &self.collection
    }

    /// The object's name. Only that of a create may be empty, for the server to make one up.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The part of the object, such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.subresource
    }

    /// Whom the server records as having set the fields.
    pub fn field_manager(&self) -> &str {
        &self.field_manager
    }

    /// JSON, as the operation describes.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

impl fmt::Debug for WriteRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteRequest")
            .field("operation", &self.operation)
            .field("collection", &self.collection)
            .field("name", &self.name)
            .field("subresource", &self.subresource)
            .finish_non_exhaustive()
    }
}
