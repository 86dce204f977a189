//! Sends a request with the current credentials, and once more if they had to be renewed.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream;
use informer_api::{RawRequest, RawResponse, Transport};
use informer_core::{Error, ErrorKind};
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderMap,
    HeaderValue,
};
use reqwest::{Method, StatusCode};

use crate::config::{Config, HttpVersion};
use crate::credentials::headers;
use crate::endpoint::Endpoint;
use crate::transport::failure::{self, Failure, Rejected};
use crate::transport::gzip;
use crate::transport::pool::{Connection, Pool};
use crate::transport::session::{REREAD_AFTER, Session, Sessions};
use crate::transport::warnings::Warnings;

/// The HTTP transport. It is cheap to clone. Connections close when all clones and all response
/// bodies have been dropped.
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
        // Send the real host even if the URL has `tls-server-name` in its place. HTTP/2 always
        // sends the URL's host.
        if config.http_version == HttpVersion::Http1Only {
            headers.extend(HeaderValue::from_str(endpoint.server.authority()).map(|v| (HOST, v)));
        }
        let sessions = Sessions::new(config, endpoint.clone())?;
        let warnings = Warnings::default();
        Ok(Self(Arc::new(Shared { endpoint, headers, sessions, warnings })))
    }

    /// Sends the request once.
    async fn attempt(
        &self,
        request: &RawRequest,
        session: &Session,
    ) -> Result<RawResponse, Failure> {
        let Shared { endpoint, sessions, warnings, .. } = &*self.0;
        let connection = session.pool.connection(request.is_watch()).map_err(Failure::unsent)?;
        let response =
            connection.send(self.outgoing(request, session).map_err(Failure::unsent)?).await;
        let response = response.map_err(|error| failure::of_connection(endpoint, error))?;
        warnings.log(response.headers());
        if response.status().is_success() {
            sessions.accepted(session);
        }
        if let Some(error) = failure::of_response(endpoint, &response) {
            return Err(Failure { error, is_unsent: false, rejected: None });
        }
        Ok(incoming(response, connection, Arc::downgrade(&session.pool), endpoint.clone()))
    }

    /// Tells the plugin if the server refused its credential. Returns whether a renewal might help.
    fn note_refusal(&self, result: &Result<RawResponse, Failure>, used: &Session) -> bool {
        let rejected = match result {
            Ok(response) => {
                (response.status() == StatusCode::UNAUTHORIZED).then_some(Rejected::OurCredential)
            }
            Err(failure) => failure.rejected,
        };
        if rejected == Some(Rejected::OurCredential) {
            self.0.sessions.refused(used);
        }
        rejected.is_some()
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
        let used = sessions.current(REREAD_AFTER).await.map_err(Error::with_unsent_mark)?;
        let mut result = self.attempt(&request, &used).await;
        let is_unsent = |result: &Result<_, Failure>| result.as_ref().is_err_and(|f| f.is_unsent);
        let first_is_unsent = is_unsent(&result);
        if self.note_refusal(&result, &used) {
            // A retry is safe, since the server does not act on a request that fails
            // authentication.
            match sessions.current(Duration::ZERO).await {
                Ok(renewed) if Arc::ptr_eq(&renewed, &used) => {}
                Ok(renewed) => {
                    result = self.attempt(&request, &renewed).await;
                    self.note_refusal(&result, &renewed);
                }
                Err(error) => result = Err(Failure::unsent(error)),
            }
        }
        let is_unsent = first_is_unsent && is_unsent(&result);
        result.map_err(
            |Failure { error, .. }| if is_unsent { error.with_unsent_mark() } else { error },
        )
    }

    fn identity(&self) -> Option<String> {
        self.0.sessions.identity.clone()
    }
}

/// Converts a response. Its body holds `connection`, so that the stream counts as open until the
/// body is dropped.
fn incoming(
    mut response: reqwest::Response,
    connection: Arc<Connection>,
    pool: Weak<Pool>,
    endpoint: Arc<Endpoint>,
) -> RawResponse {
    let (status, mut headers) =
        (response.status().as_u16(), std::mem::take(response.headers_mut()));
    let state = (response, connection, pool, endpoint.clone());
    let chunks =
        stream::try_unfold(state, |(mut response, connection, pool, endpoint)| async move {
            let Some(chunk) = response.chunk().await.map_err(|e| failure::of_body(&endpoint, e))?
            else {
                pool.upgrade().inspect(|pool| pool.give_back(connection));
                return Ok(None);
            };
            Ok(Some((chunk, (response, connection, pool, endpoint))))
        });
    let encoding = headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes);
    let answer = if encoding.is_some_and(|name| name.eq_ignore_ascii_case(b"gzip")) {
        headers.remove(CONTENT_ENCODING);
        headers.remove(CONTENT_LENGTH);
        let chunks = gzip::decompress(chunks, move |why| failure::broke_off(&endpoint, why));
        RawResponse::from_stream(status, chunks)
    } else {
        RawResponse::from_stream(status, chunks)
    };
    headers.iter().fold(answer, |answer, (name, value)| {
        answer.with_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()))
    })
}
