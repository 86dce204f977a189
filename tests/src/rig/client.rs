//! A plain JSON client that shares no code with the one under test.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use xtask::Access;

use super::{PATIENCE, User};

/// Sends JSON to paths such as `/api/v1/namespaces/shop/configmaps?limit=1`, over HTTP/1.1.
///
/// All but [`send`](Self::send) panic unless the server answers with success.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    user: User,
}

impl Client {
    pub(super) fn new(access: &Access, url: String, user: &User) -> Self {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(access.tls().expect("TLS settings"))
            .no_proxy()
            .user_agent("informer-tests")
            // No pooled connection can then outlive a killed server.
            .pool_max_idle_per_host(0)
            .build()
            .expect("an HTTP client");
        Self { http, url, user: user.clone() }
    }

    /// Creates `object` in the collection at `path`, and returns what was stored.
    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.succeed("POST", path, Some(object)).await
    }

    /// An object, or a whole list with its metadata.
    pub async fn get(&self, path: &str) -> Value {
        self.succeed("GET", path, None).await
    }

    /// The items of a collection.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await["items"].take()).expect("a list with items")
    }

    /// Applies a JSON merge patch, and returns what was stored.
    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.succeed("PATCH", path, Some(patch)).await
    }

    /// Deletes an object or a collection.
    pub async fn delete(&self, path: &str) -> Value {
        self.succeed("DELETE", path, None).await
    }

    /// Any request. Returns the status and the body, as a string if it is not JSON.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        body: Option<Value>,
    ) -> reqwest::Result<(u16, Value)> {
        let mut request = self.request(method, path).timeout(PATIENCE);
        if let Some(body) = body {
            let kind = if method == "PATCH" { "merge-patch+json" } else { "json" };
            request = request
                .header("content-type", format!("application/{kind}"))
                .body(body.to_string());
        }
        let response = request.send().await?;
        let (code, text) = (response.status().as_u16(), response.text().await?);
        Ok((code, serde_json::from_str(&text).unwrap_or(Value::String(text))))
    }

    /// Opens a watch. `path` carries the query, `watch=1` included.
    pub async fn watch(&self, path: &str) -> Watch {
        let accepted = async {
            loop {
                let response = self.request("GET", path).send().await?;
                // From 1.31 a server answers 429 while it rebuilds a watch cache.
                if response.status() != 429 {
                    return response.error_for_status();
                }
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
        };
        let response = tokio::time::timeout(PATIENCE, accepted).await.expect("an answer in time");
        Watch { response: response.expect("a watch"), buffer: Vec::new() }
    }

    async fn succeed(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        match self.send(method, path, body).await {
            Ok((200..300, body)) => body,
            Ok((code, body)) => panic!("{method} {path} gave {code}: {body}"),
            Err(error) => panic!("{method} {path} failed: {error:?}"),
        }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        assert!(path.starts_with('/'), "the path {path:?} must start with a slash");
        let method = Method::from_bytes(method.as_bytes()).expect("an HTTP method");
        let request = self.http.request(method, format!("{}{path}", self.url));
        if self.user.token.is_empty() { request } else { request.bearer_auth(&self.user.token) }
    }
}

/// An open watch. Dropping it closes the connection.
#[derive(Debug)]
pub struct Watch {
    response: Response,
    buffer: Vec<u8>,
}

impl Watch {
    /// The next event, `None` at a clean end, or the error that broke the stream. Cancel safe.
    pub async fn next(&mut self) -> reqwest::Result<Option<Value>> {
        loop {
            if let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                let line: Vec<_> = self.buffer.drain(..=end).collect();
                return Ok(Some(serde_json::from_slice(&line).expect("an event in JSON")));
            }
            let chunk = tokio::time::timeout(PATIENCE, self.response.chunk()).await;
            let Some(chunk) = chunk.expect("an event in time")? else { return Ok(None) };
            self.buffer.extend_from_slice(&chunk);
        }
    }
}
