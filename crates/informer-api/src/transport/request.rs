//! A request to the API server, before the address and the credentials are added.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What is escaped in a path segment.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'*');

/// One HTTP request to an API server: a method, a path, a query, the accepted types and a body.
///
/// A [`Transport`](crate::Transport) gets every request in this form. To send one that a
/// [`Writer`](crate::Writer) has no method for, such as an eviction, use
/// [`Factory::raw`](crate::Factory::raw).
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
    accept: String,
    body: Option<(String, Vec<u8>)>,
}

impl RawRequest {
    /// An HTTP method and the segments of a path. Each segment is plain text and stays one
    /// segment: one that is empty, `.` or `..`, or has a slash, fails the request.
    pub fn new(method: &str, path: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let path = path.into_iter().map(Into::into).collect();
        let (method, accept) = (method.to_owned(), "application/json, */*".to_owned());
        Self { method, path, query: Vec::new(), accept, body: None }
    }

    /// Adds a query parameter, as plain text.
    pub fn with_query(mut self, name: &str, value: &str) -> Self {
        self.query.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Like [`with_query`](Self::with_query), but an empty value adds nothing.
    pub(crate) fn with_nonempty_query(self, name: &str, value: &str) -> Self {
        if value.is_empty() { self } else { self.with_query(name, value) }
    }

    /// Sends the request to one of kcp's logical clusters, if a name is given.
    pub(crate) fn in_logical_cluster(mut self, name: Option<&str>) -> Self {
        self.path.splice(..0, name.into_iter().flat_map(|name| ["clusters".into(), name.into()]));
        self
    }

    /// Sets the `Accept` header. The default prefers JSON and takes any type.
    pub fn with_accept(self, types: impl Into<String>) -> Self {
        Self { accept: types.into(), ..self }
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

    /// The escaped path and query, to go after the server's URL: `/api/v1/pods?limit=500`.
    pub fn path_and_query(&self) -> String {
        let path = self.path.iter().map(|name| format!("/{}", utf8_percent_encode(name, ESCAPED)));
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        path.chain((!query.is_empty()).then(|| format!("?{query}"))).collect()
    }

    /// The value of the `Accept` header.
    pub fn accept(&self) -> &str {
        &self.accept
    }

    /// Whether this is a watch, whose response stays open for minutes and may be silent all that
    /// time. A transport must not time it out, nor let it hold up other requests.
    pub fn is_watch(&self) -> bool {
        self.query.iter().any(|(name, value)| name == "watch" && matches!(&**value, "true" | "1"))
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
