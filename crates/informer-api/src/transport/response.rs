//! A server's answer, before it is classified or decoded.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use informer_core::Error;

/// The bytes of an answer, in chunks that may be split anywhere.
pub(crate) type Body = BoxStream<'static, Result<Bytes, Error>>;

/// What a [`Transport`](crate::Transport) returns: a status, headers, and a body that may go on for
/// as long as a watch does. Read the body by using the response as a stream.
///
/// Dropping it cancels the request. `Debug` shows only the status.
#[must_use]
pub struct RawResponse {
    status: u16,
    headers: Vec<(String, String)>,
    pub(crate) body: Body,
}

impl RawResponse {
    /// A response whose whole body is already in memory.
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self::from_stream(status, stream::iter([Ok(body.into())]))
    }

    /// A response whose body arrives in chunks, which may be split anywhere. If the connection
    /// breaks, the stream must give an error and not simply end.
    pub fn from_stream<B: Into<Bytes>>(
        status: u16,
        body: impl Stream<Item = Result<B, Error>> + Send + 'static,
    ) -> Self {
        Self { status, headers: Vec::new(), body: body.map_ok(|chunk| chunk.into()).fuse().boxed() }
    }

    /// Adds a header. Pass on all that the server sent, since later releases may read more of them.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    /// The HTTP status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The value of the first header with this name, ignoring case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub(crate) fn is_protobuf(&self) -> bool {
        let media_type = self.header("content-type").and_then(|value| value.split(';').next());
        media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case(informer_protobuf::MEDIA_TYPE))
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> + Send {
        self.headers.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl Stream for RawResponse {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.body.poll_next_unpin(cx)
    }
}

impl fmt::Debug for RawResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawResponse").field(&self.status).finish()
    }
}
