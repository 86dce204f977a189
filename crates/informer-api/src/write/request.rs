//! A request about one object, and the HTTP request that it becomes.

use bytes::Bytes;
use derive_where::derive_where;

use crate::collection::JSON;
use crate::{Collection, RawRequest};

/// What a [`WriteRequest`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Reads the object. There is no body.
    Get,
    /// Creates the object in the body.
    Create,
    /// Server-side apply of the fields in the body.
    Apply(OnConflict),
    /// The body is a JSON merge patch (RFC 7386).
    MergePatch,
    /// The body is a JSON patch (RFC 6902).
    JsonPatch,
    /// The body is Kubernetes' `DeleteOptions`.
    Delete,
    /// Replaces the object with the one in the body.
    Update,
    /// The body is a strategic merge patch. Only other clients of a fake cluster send this.
    StrategicMergePatch,
    /// Deletes every object that the collection selects. Only other clients of a fake cluster send
    /// this.
    DeleteCollection,
}

impl Operation {
    /// The verb that errors and logs use. All kinds of patch but an apply are `patch`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Create => "create",
            Self::Update => "update",
            Self::Apply(_) => "apply",
            Self::MergePatch | Self::JsonPatch | Self::StrategicMergePatch => "patch",
            Self::Delete | Self::DeleteCollection => "delete",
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
#[derive_where(Debug)]
pub struct WriteRequest {
    operation: Operation,
    collection: Collection,
    name: String,
    subresource: Option<String>,
    #[derive_where(skip(Debug))]
    field_manager: String,
    #[derive_where(skip(Debug))]
    body: Bytes,
    is_dry_run: bool,
}

impl WriteRequest {
    /// For the fake cluster, which reads these parts from an HTTP request.
    #[doc(hidden)]
    pub fn new(
        operation: Operation,
        collection: Collection,
        name: &str,
        subresource: Option<&str>,
        field_manager: &str,
        body: Bytes,
    ) -> Self {
        let (name, field_manager) = (name.to_owned(), field_manager.to_owned());
        let subresource = subresource.map(str::to_owned);
        Self { operation, collection, name, subresource, field_manager, body, is_dry_run: false }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }

    pub(super) fn to_raw(&self) -> RawRequest {
        let (method, content_type) = match self.operation {
            Operation::Get => ("GET", ""),
            Operation::Create => ("POST", "application/json"),
            Operation::Update => ("PUT", "application/json"),
            Operation::Apply(_) => ("PATCH", "application/apply-patch+yaml"),
            Operation::MergePatch => ("PATCH", "application/merge-patch+json"),
            Operation::JsonPatch => ("PATCH", "application/json-patch+json"),
            Operation::StrategicMergePatch => ("PATCH", "application/strategic-merge-patch+json"),
            Operation::Delete | Operation::DeleteCollection => ("DELETE", "application/json"),
        };
        let mut path = self.collection.segments();
        let is_new_object = self.operation == Operation::Create && self.subresource.is_none();
        path.extend((!is_new_object).then(|| self.name()));
        path.extend(self.subresource());
        let accept = match self.subresource() {
            None | Some("status") => self.collection.accept(&[JSON], "").join(","),
            Some(_) => JSON.to_owned(),
        };
        let request = RawRequest::new(method, path).with_accept(accept);
        let is_forced = self.operation == Operation::Apply(OnConflict::Force);
        match self.operation {
            Operation::Get => request,
            // A deletion may be answered by a `Status`, which has no metadata-only form.
            Operation::Delete => {
                request.with_accept("application/json").with_body(content_type, self.body())
            }
            _ => (request.with_body(content_type, self.body()))
                .with_query("fieldManager", &self.field_manager)
                .with_nonempty_query("force", if is_forced { "true" } else { "" })
                .with_nonempty_query("dryRun", if self.is_dry_run { "All" } else { "" }),
        }
    }

    /// What the request does.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The resource, logical cluster and namespace. Only the deletion of a collection has selectors.
    pub fn collection(&self) -> &Collection {
        &self.collection
    }

    /// The object's name. It may be empty only in a create, so that the server generates one.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The subresource, such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.subresource.as_deref()
    }

    /// The name that the server records as the manager of the written fields.
    pub fn field_manager(&self) -> &str {
        &self.field_manager
    }

    /// Whether the server is only to check the write, and not to store it.
    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// JSON, as the operation describes.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}
