//! Sends a request with the current credentials, and once more if they had to be renewed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream;
use informer_api::{RawRequest, RawResponse, Transport};
use informer_core::{Error, ErrorKind};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};

use crate::config::{Config, HttpVersion};
use crate::credentials::headers;
use crate::credentials::session::{REREAD_AFTER, Session, Sessions};
use crate::transport::endpoint::Endpoint;
use crate::transport::failure::{self, Doubt};
use crate::transport::pool::Lane;
use crate::transport::warnings::Warnings;

/// A cheap clone. Connections close when the last clone and their bodies are dropped.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    endpoint: Arc<Endpoint>,
    headers: HeaderMap,
    sessions: Sessions,
    warnings: Warnings,
}

impl Client {
    /// Checks the configuration and reads its files. It needs no runtime and makes no request.
    pub(crate) fn new(config: Config) -> Result<Self, Error> {
        let endpoint = Arc::new(Endpoint::new(&config)?);
        let mut headers = headers::fixed(&config)?;
        // HTTP/2 has no way to name another host than the URL's.
        if config.http_version == HttpVersion::Http1Only {
            headers.extend(HeaderValue::from_str(endpoint.server.authority()).map(|v| (HOST, v)));
        }
        let sessions = Sessions::new(config, endpoint.clone())?;
        let warnings = Warnings::default();
        Ok(Self(Arc::new(Shared { endpoint, headers, sessions, warnings })))
    }

    /// Sends the request once. Beside the result, it says what the failure may be due to.
    async fn attempt(
        &self,
        request: &RawRequest,
        session: &Session,
    ) -> Result<(Result<RawResponse, Error>, Option<Doubt>), Error> {
        let Shared { endpoint, sessions, warnings, .. } = &*self.0;
        let lane = session.pool.lane(request.is_watch())?;
        let (answer, doubt) = match lane.send(self.outgoing(request, session)?).await {
            Ok(response) => {
                warnings.log(response.headers());
                if response.status().is_success() {
                    sessions.accepted(session);
                }
                let is_refused = response.status() == StatusCode::UNAUTHORIZED;
                (
                    incoming(response, lane, endpoint.clone()),
                    is_refused.then_some(Doubt::Credential),
                )
            }
            Err(error) => {
                let (error, doubt) = failure::of_connection(endpoint, error);
                (Err(error), doubt)
            }
        };
        if doubt == Some(Doubt::Credential) {
            sessions.refused(session);
        }
        Ok((answer, doubt))
    }

    fn outgoing(&self, request: &RawRequest, session: &Session) -> Result<reqwest::Request, Error> {
        let value =
            |text| HeaderValue::from_str(text).map_err(|e| Error::caused_by(ErrorKind::Invalid, e));
        let method = Method::from_bytes(request.method().as_bytes())
            .map_err(|_| Error::new(ErrorKind::Invalid, "that is not an HTTP method"))?;
        let url = self.0.endpoint.url(&request.path_and_query())?;
        let mut outgoing = reqwest::Request::new(method, url);
        let mut headers = self.0.headers.clone();
        headers.insert(ACCEPT, value(request.accept())?);
        headers.extend(session.authorization.clone().map(|value| (AUTHORIZATION, value)));
        if let Some((content_type, content)) = request.body() {
            headers.insert(CONTENT_TYPE, value(content_type)?);
            *outgoing.body_mut() = Some(content.to_vec().into());
        }
        *outgoing.headers_mut() = headers;
        Ok(outgoing)
    }
}

#[async_trait]
impl Transport for Client {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let sessions = &self.0.sessions;
        let used = sessions.current(REREAD_AFTER).await?;
        let (answer, doubt) = self.attempt(&request, &used).await?;
        if doubt.is_none() {
            return answer;
        }
        // The server has not acted on a request that it refused to authenticate.
        let renewed = sessions.current(Duration::ZERO).await?;
        if Arc::ptr_eq(&renewed, &used) {
            answer
        } else {
            self.attempt(&request, &renewed).await?.0
        }
    }
}

/// The body keeps `lane`, which counts its open streams by the references to it.
fn incoming(
    mut response: reqwest::Response,
    lane: Arc<Lane>,
    endpoint: Arc<Endpoint>,
) -> Result<RawResponse, Error> {
    failure::of_response(&endpoint, &response).map_or(Ok(()), Err)?;
    let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
    let chunks = stream::try_unfold((response, lane, endpoint), |mut state| async move {
        match state.0.chunk().await {
            Ok(chunk) => Ok(chunk.map(|chunk| (chunk, state))),
            Err(error) => Err(failure::of_body(&state.2, error)),
        }
    });
    Ok(headers.iter().fold(RawResponse::from_stream(status, chunks), |answer, (name, value)| {
        answer.with_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()))
    }))
}
