//! A request to the API server, before escaping and credentials.

use bytes::Bytes;
use reqwest::Method;

/// How long a request holds its stream. The two kinds never share a connection, so that watches
/// cannot starve a list, a write or a lease's renewal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Length {
    Short,
    Long,
}

pub(crate) struct Request<'a> {
    pub(crate) method: Method,
    /// Unescaped. A segment that is empty, `.` or `..`, or has a slash, is refused.
    pub(crate) path: Vec<String>,
    /// Unescaped.
    pub(crate) query: Vec<(&'a str, String)>,
    pub(crate) accept: &'static str,
    /// The content type and the content.
    pub(crate) body: Option<(&'a str, Bytes)>,
    pub(crate) length: Length,
}

impl Request<'_> {
    /// A short request for JSON, with no query and no body.
    pub(crate) fn new(method: Method, path: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            method,
            path: path.into_iter().map(Into::into).collect(),
            query: Vec::new(),
            accept: "application/json",
            body: None,
            length: Length::Short,
        }
    }
}
