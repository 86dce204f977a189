//! A `kube::Client` as a `Transport`.

use std::fmt;
use std::iter::successors;

use futures_util::TryStreamExt;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use informer_api::{Factory, RawRequest, RawResponse, Transport};
use informer_core::{Error, ErrorKind, async_trait};
use kube::client::AuthError;

/// A factory whose requests go through `client`, with its login, proxy and middleware.
pub fn factory(client: kube::Client) -> Factory {
    Factory::from_transport(KubeTransport::new(client))
}

/// Sends a factory's requests through a `kube::Client`. Use it in place of [`factory`] to set
/// limits, or to wrap it.
#[derive(Clone)]
pub struct KubeTransport(kube::Client);

impl KubeTransport {
    /// A transport on this client.
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }
}

#[async_trait]
impl Transport for KubeTransport {
    async fn send(&self, raw: RawRequest) -> Result<RawResponse, Error> {
        let (content_type, body) = raw.body().unwrap_or_default();
        let mut request = http::Request::builder().method(raw.method()).uri(raw.path_and_query());
        request = request.header(ACCEPT, raw.accept());
        if !content_type.is_empty() {
            request = request.header(CONTENT_TYPE, content_type);
        }
        // A compressed watch has many gzip members, and kube's middleware reads only the first.
        if raw.is_watch() {
            request = request.header(ACCEPT_ENCODING, "identity");
        }
        let request = request.body(body.to_vec().into());
        let request = request
            .map_err(|error| Error::caused_by(ErrorKind::Invalid, error).with_unsent_mark())?;

        let (head, body) = self.0.send(request).await.map_err(convert)?.into_parts();
        let body = body.into_data_stream().map_err(convert);
        let headers = head.headers.iter().filter_map(|(name, it)| Some((name, it.to_str().ok()?)));
        Ok(headers
            .fold(RawResponse::from_stream(head.status.as_u16(), body), |response, header| {
                response.with_header(header.0.as_str(), header.1)
            }))
    }
}

fn convert(error: kube::Error) -> Error {
    let first: &(dyn std::error::Error + 'static) = &error;
    let causes = || successors(Some(first), |cause| cause.source());
    // kube's message about a credential plugin has that plugin's environment and output.
    if causes().any(|cause| cause.is::<AuthError>()) {
        let message = "the kube client cannot get its credentials; its own requests will say why";
        return Error::new(ErrorKind::Refused, message).with_unsent_mark();
    }
    let ours = causes().find_map(|cause| cause.downcast_ref::<Error>()).cloned();
    ours.unwrap_or_else(|| Error::caused_by(ErrorKind::Transport, error))
}

impl fmt::Debug for KubeTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubeTransport").finish_non_exhaustive()
    }
}
