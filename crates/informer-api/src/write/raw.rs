//! Any other request to the API server.

use std::fmt;

use informer_core::Error;
use informer_core::internal::with_deadline;

use super::{TIMEOUT, backend_of};
use crate::Factory;

/// A request that a [`Writer`](crate::Writer) has no method for, such as an eviction. Send it
/// with [`Factory::raw`].
///
/// `Debug` leaves out the query and the body.
///
/// ```
/// use informer_api::RawRequest;
///
/// let body = r#"{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"web"}}"#;
/// let evict = RawRequest::new("POST", ["api", "v1", "namespaces", "shop", "pods", "web", "eviction"])
///     .with_query("dryRun", "All")
///     .with_body("application/json", body);
/// assert_eq!(evict.to_string(), "POST /api/v1/namespaces/shop/pods/web/eviction");
/// ```
#[derive(Clone)]
#[must_use]
pub struct RawRequest {
    method: String,
    path: Vec<String>,
    query: Vec<(String, String)>,
    body: Option<(String, Vec<u8>)>,
}

impl RawRequest {
    /// An HTTP method and the segments of a path. Each segment is plain text and stays one
    /// segment: one that is empty, `.` or `..`, or has a slash, fails the request.
    pub fn new(method: &str, path: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let path = path.into_iter().map(Into::into).collect();
        Self { method: method.to_owned(), path, query: Vec::new(), body: None }
    }

    /// Adds a query parameter, as plain text.
    pub fn with_query(mut self, name: &str, value: &str) -> Self {
        self.query.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the body.
    pub fn with_body(mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some((content_type.to_owned(), body.into()));
        self
    }

    /// The HTTP method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The segments of the path, unescaped.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// The query parameters, unescaped.
    pub fn query(&self) -> &[(String, String)] {
        &self.query
    }

    /// The content type and the content.
    pub fn body(&self) -> Option<(&str, &[u8])> {
        self.body.as_ref().map(|(content_type, content)| (&**content_type, &**content))
    }
}

/// The method and the path.
impl fmt::Display for RawRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} /{}", self.method, self.path.join("/"))
    }
}

impl fmt::Debug for RawRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawRequest").field(&self.to_string()).finish()
    }
}

impl Factory {
    /// Sends a request and returns the body of its answer, which may take 30 s. Any answer but a
    /// success is an error. With several clusters, ask the [view](Self::cluster) of one.
    ///
    /// If this is cancelled or times out, the server may still act on it.
    pub async fn raw(&self, mut request: RawRequest) -> Result<Vec<u8>, Error> {
        let target = request.to_string();
        let answer = async {
            let route = self.route(None)?;
            let prefix = route.logical_cluster.into_iter().flat_map(|name| ["clusters", name]);
            request.path.splice(..0, prefix.map(str::to_owned));
            with_deadline(TIMEOUT, backend_of(route.connection)?.raw(request)).await
        };
        answer.await.map(Vec::from).map_err(|error| error.during("send", target))
    }
}
