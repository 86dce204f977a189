//! A transport to a real server that records requests and can change the answers.

use std::sync::Arc;

use futures_util::stream;
use informer_http::{Error, ErrorKind, Factory, RawRequest, RawResponse, Transport, async_trait};
use parking_lot::Mutex;

use crate::informers::quick_retries;
use crate::rig::{Server, User};

/// What the relay does to requests for protobuf.
#[derive(Clone, Copy, Default)]
pub(super) enum Change {
    #[default]
    Nothing,
    /// Replaces these bytes of the answer with as many others.
    Replace(&'static [u8], &'static [u8]),
    /// Asks the server for JSON instead.
    AnswerJson,
    /// Answers 406.
    Refuse,
}

pub(super) struct Relay {
    http: reqwest::Client,
    url: String,
    token: String,
    pub(super) change: Arc<Mutex<Change>>,
    pub(super) requests: Mutex<Vec<RawRequest>>,
}

impl Relay {
    pub(super) fn new(server: &Server, user: &User) -> Arc<Self> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(server.access().tls().unwrap())
            .no_proxy();
        let (url, token) = (server.access().url(), user.token.clone());
        let (change, requests) = Default::default();
        Arc::new(Self { http: http.build().unwrap(), url, token, change, requests })
    }

    pub(super) fn factory(self: &Arc<Self>) -> Factory {
        Factory::from_transport(self.clone()).settings(quick_retries())
    }
}

#[async_trait]
impl Transport for Relay {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        self.requests.lock().push(request.clone());
        let mut accept = request.accept().to_owned();
        match *self.change.lock() {
            Change::Refuse if accept.contains("protobuf") => return Ok(RawResponse::new(406, "")),
            Change::AnswerJson => accept = accept.replace("vnd.kubernetes.protobuf", "json"),
            _ => {}
        }
        let failed = |error| Error::caused_by(ErrorKind::Transport, error);
        let sent = self.http.get(self.url.clone() + &request.path_and_query());
        let response =
            sent.bearer_auth(&self.token).header("accept", accept).send().await.map_err(failed)?;
        let content_type = response.headers()["content-type"].to_str().unwrap().to_owned();
        let (status, change) = (response.status().as_u16(), self.change.clone());
        // The tests' answers are so small that no event is split between two chunks.
        let body =
            stream::try_unfold((response, change), move |(mut response, change)| async move {
                let Some(chunk) = response.chunk().await.map_err(failed)? else { return Ok(None) };
                let mut chunk = chunk.to_vec();
                if let Change::Replace(old, new) = *change.lock()
                    && let Some(at) = chunk.windows(old.len()).position(|bytes| bytes == old)
                {
                    chunk[at..at + old.len()].copy_from_slice(new);
                }
                Ok(Some((chunk, (response, change))))
            });
        Ok(RawResponse::from_stream(status, body).with_header("content-type", &content_type))
    }
}
