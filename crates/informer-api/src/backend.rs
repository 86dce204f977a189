//! What a transport implements, for `informer-http` and `informer-fake`. It may change in any
//! release.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use informer_core::{Error, ListRequest, WatchRequest};

use crate::Collection;
pub use crate::discovery::{DiscoveryBackend, DiscoveryRequest};
pub use crate::factory::{Connection, EMPTY_NAMESPACE, Observer};
pub use crate::failure::error_from_response;
pub use crate::limits::exceeded;
pub use crate::write::WriteBackend;

/// The JSON of a successful answer, in chunks that may be split anywhere. Dropping it cancels the
/// request.
pub type Body = BoxStream<'static, Result<Bytes, Error>>;

/// Serves lists and watches as an API server writes them, from a server or a fake.
///
/// A backend neither retries nor sets deadlines; the caller cancels by dropping. It turns a
/// failure answer into an error with [`error_from_response`].
#[async_trait]
pub trait ReadBackend: Send + Sync + 'static {
    /// One page of the collection.
    async fn list(&self, collection: &Collection, request: ListRequest) -> Result<Body, Error>;

    /// Watch events, with bookmarks, until the request's timeout.
    async fn watch(&self, collection: &Collection, request: WatchRequest) -> Result<Body, Error>;

    /// A watch that starts with the current objects and a bookmark that marks their end.
    async fn stream_list(
        &self,
        collection: &Collection,
        request: WatchRequest,
    ) -> Result<Body, Error>;

    /// A consistent list of at most one object, asked to learn the current version or whether an
    /// object is selected. It is apart from [`list`](Self::list) so that a log can tell them apart.
    async fn probe(&self, collection: &Collection) -> Result<Body, Error> {
        self.list(collection, ListRequest::new().with_limit(1)).await
    }
}
