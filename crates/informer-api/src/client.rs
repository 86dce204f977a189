//! Sends requests through a transport. Every request of this crate passes through here.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use informer_core::{Error, ErrorKind};
use informer_protobuf::Unchecked;

use crate::failure::error_from_response;
use crate::limits::{Limits, exceeded};
use crate::transport::{RawRequest, RawResponse, Transport};

/// A transport, with the limits on what its server may send. It sets no deadline and does not
/// retry.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) limits: Limits,
}

impl Client {
    /// Returns a successful response with its body unread. Any other status is an error.
    pub(crate) async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        // These segments would change which path the request addresses. Escaping them does not
        // help, because the server decodes the path before it routes the request.
        let changes_path =
            |name: &&String| matches!(&name[..], "" | "." | "..") || name.contains('/');
        if let Some(name) = request.path().iter().find(changes_path) {
            let message = format!("{name:?} cannot be a name in a request's path");
            return Err(Error::new(ErrorKind::Invalid, message).with_unsent_mark());
        }
        let mut response = self.transport.send(request).await?;
        if (200..300).contains(&response.status()) {
            return Ok(response);
        }
        // If the body breaks off, the status and the part that arrived still make a useful error.
        let (mut body, limit) = (Vec::new(), self.limits.error_body_size());
        while body.len() < limit
            && let Some(Ok(chunk)) = response.next().await
        {
            body.extend(chunk.iter().take(limit - body.len()));
        }
        let error = |body: &[u8]| {
            error_from_response(response.status(), response.header("retry-after"), body)
        };
        if !response.is_protobuf() {
            return Err(error(&body));
        }
        // The server's version changes nothing in a `Status`.
        let status = Unchecked::from_body(&body.into()).and_then(|it| it.check(0)?.to_json());
        Err(status.map_or_else(|cause| error(b"").with_extension(cause), |it| error(it.as_bytes())))
    }

    /// Like [`send`](Self::send), but reads the whole body.
    pub(crate) async fn fetch(&self, request: RawRequest) -> Result<Bytes, Error> {
        let mut response = self.send(request).await?;
        let (mut document, limit) = (Vec::new(), self.limits.document_size());
        while let Some(chunk) = response.try_next().await? {
            if document.len() + chunk.len() > limit {
                let fault = format!("the answer is larger than the limit of {limit} bytes");
                return Err(exceeded(fault, "document_size"));
            }
            document.extend_from_slice(&chunk);
        }
        Ok(document.into())
    }
}
