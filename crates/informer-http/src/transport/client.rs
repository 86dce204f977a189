//! Sends a request with the current credentials, and once more if they had to be renewed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt as _;
use futures_util::stream;
use informer_api::Limits;
use informer_api::backend::Body;
use informer_core::{Error, ErrorKind};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};

use crate::config::{Config, HttpVersion};
use crate::credentials::headers;
use crate::credentials::session::{REREAD_AFTER, Session, Sessions};
use crate::transport::endpoint::Endpoint;
use crate::transport::failure::{self, Doubt, Failure};
use crate::transport::request::Request;
use crate::transport::warnings::Warnings;

/// A cheap clone. Connections close when the last clone and their bodies are dropped.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    endpoint: Arc<Endpoint>,
    headers: HeaderMap,
    sessions: Sessions,
    warnings: Warnings,
    limits: Limits,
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
        let limits = config.limits;
        let sessions = Sessions::new(config, endpoint.clone())?;
        let warnings = Warnings::default();
        Ok(Self(Arc::new(Shared { endpoint, headers, sessions, warnings, limits })))
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }

    /// Any answer but a 2xx is an error. There is no deadline here. Dropping the future cancels
    /// the request, which the server may have acted on.
    pub(crate) async fn send(&self, request: Request<'_>) -> Result<Body, Error> {
        let sessions = &self.0.sessions;
        let url = self.0.endpoint.url(&request.path, &request.query)?;
        let used = sessions.current(REREAD_AFTER).await?;
        let error = match self.attempt(&request, &url, &used).await {
            Ok(body) => return Ok(body),
            Err(Failure { error, doubt: None }) => return Err(error),
            Err(Failure { error, doubt: Some(_) }) => error,
        };
        // The server has not acted on a request that it refused to authenticate.
        let renewed = sessions.current(Duration::ZERO).await?;
        if Arc::ptr_eq(&renewed, &used) {
            return Err(error);
        }
        self.attempt(&request, &url, &renewed).await.map_err(|failure| failure.error)
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        url: &reqwest::Url,
        session: &Session,
    ) -> Result<Body, Failure> {
        let Shared { endpoint, sessions, warnings, limits, .. } = &*self.0;
        let lane = session.pool.lane(request.length)?;
        let failure = match lane.send(self.outgoing(request, url, session)?).await {
            Ok(response) if response.status().is_success() => {
                warnings.log(response.headers());
                sessions.accepted(session);
                let state = (response, lane, endpoint.clone());
                let chunks = stream::try_unfold(state, |mut state| async move {
                    match state.0.chunk().await {
                        Ok(chunk) => Ok(chunk.map(|chunk| (chunk, state))),
                        Err(error) => Err(failure::of_body(&state.2, error)),
                    }
                });
                return Ok(chunks.fuse().boxed());
            }
            Ok(response) => {
                warnings.log(response.headers());
                failure::of_response(endpoint, response, limits.error_body_size()).await
            }
            Err(error) => failure::of_connection(endpoint, error),
        };
        if failure.doubt == Some(Doubt::Credential) {
            sessions.refused(session);
        }
        Err(failure)
    }

    fn outgoing(
        &self,
        request: &Request<'_>,
        url: &reqwest::Url,
        session: &Session,
    ) -> Result<reqwest::Request, Error> {
        let value =
            |text| HeaderValue::from_str(text).map_err(|e| Error::caused_by(ErrorKind::Invalid, e));
        let mut outgoing = reqwest::Request::new(request.method.clone(), url.clone());
        let mut headers = self.0.headers.clone();
        headers.insert(ACCEPT, value(request.accept)?);
        headers.extend(session.authorization.clone().map(|value| (AUTHORIZATION, value)));
        if let Some((content_type, content)) = &request.body {
            headers.insert(CONTENT_TYPE, value(content_type)?);
            *outgoing.body_mut() = Some(content.clone().into());
        }
        *outgoing.headers_mut() = headers;
        Ok(outgoing)
    }
}
