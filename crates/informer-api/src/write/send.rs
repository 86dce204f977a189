//! Sends one request within a deadline, and sends it again if the server is too busy for it.

use std::time::Duration;

use bytes::Bytes;
use informer_core::internal::with_deadline;
use informer_core::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

use super::observer::while_allowed;
use crate::RawRequest;
use crate::client::Client;
use crate::clusters::Clusters;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps `Retry-After: 0` from causing a busy loop.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

pub(super) async fn send(
    client: &Client,
    request: RawRequest,
    timeout: Duration,
) -> Result<Bytes, Error> {
    let attempts = retrying_if_throttled(timeout, || client.fetch(request.clone()));
    if request.method() == "GET" { attempts.await } else { while_allowed(attempts).await }
}

/// A server that answers 429 has not acted on the request, so any request can be repeated. If the
/// wait that it asks for would pass the deadline, the 429 is returned at once.
pub(crate) async fn retrying_if_throttled<T, F: Future<Output = Result<T, Error>>>(
    timeout: Duration,
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let start = Instant::now();
    let attempts = async move {
        loop {
            let error = match attempt().await {
                Err(error) if error.kind() == ErrorKind::Throttled => error,
                answer => return answer,
            };
            match error.retry_after().map(|wait| wait.max(SHORTEST_WAIT)) {
                Some(wait) if start.elapsed() + wait < timeout => sleep(wait).await,
                _ => return Err(error),
            }
        }
    };
    with_deadline(timeout, attempts).await
}

pub(crate) async fn send_raw(clusters: &Clusters, request: RawRequest) -> Result<Vec<u8>, Error> {
    let target = request.to_string();
    let answer = async {
        let route = clusters.route(None)?;
        let request = request.in_logical_cluster(route.logical_cluster);
        send(&route.connection.client, request, DEFAULT_TIMEOUT).await
    };
    answer.await.map(Vec::from).map_err(|error| error.during("send", target))
}
