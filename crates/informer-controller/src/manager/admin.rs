//! The HTTP server for `/healthz`, `/readyz` and `/metrics`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use informer_core::{Error, ErrorKind};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::supervisor::Supervisor;

/// Each connection serves one request, within this time.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this many connections, each new one closes the oldest. So idle clients can neither use up
/// the process's files nor keep a probe waiting.
const CONNECTION_LIMIT: usize = 128;

pub(super) fn listen(address: &str) -> Result<(TcpListener, SocketAddr), Error> {
    let bind = || {
        let host = if address.starts_with(':') { "0.0.0.0" } else { "" };
        let listener = std::net::TcpListener::bind(format!("{host}{address}"))?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        TcpListener::from_std(listener).map(|listener| (listener, bound))
    };
    let (listener, bound) = bind().map_err(|error| {
        Error::caused_by(ErrorKind::Invalid, error).during("listen on", format!("{address:?}"))
    })?;
    tracing::info!("serving /healthz, /readyz and /metrics on http://{bound}");
    Ok((listener, bound))
}

/// Serves until the manager has ended, and so throughout its shutdown.
pub(super) async fn serve(listener: TcpListener, supervisor: Arc<Supervisor>) {
    let (mut connections, mut recent) = (JoinSet::new(), VecDeque::new());
    loop {
        let accepted = tokio::select! {
            () = supervisor.ended() => return,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let Ok((socket, _)) = accepted else {
            // The process may be out of files for now.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let supervisor = supervisor.clone();
        let service = service_fn(move |request: Request<_>| {
            ready(Ok::<_, Infallible>(answer(&supervisor, request.uri().path())))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        recent.push_back(connections.spawn(timeout(CONNECTION_TIMEOUT, connection)));
        recent.retain(|connection| !connection.is_finished());
        if recent.len() > CONNECTION_LIMIT {
            recent.pop_front().inspect(|oldest| oldest.abort());
        }
    }
}

fn answer(supervisor: &Supervisor, path: &str) -> Response<String> {
    let probe = |result: Result<(), Error>| match result {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    };
    let (status, text) = match (path, &supervisor.render_metrics) {
        ("/healthz", _) => probe(supervisor.check_live()),
        ("/readyz", _) => probe(supervisor.check_ready()),
        ("/metrics", Some(render)) => (StatusCode::OK, render()),
        _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".to_owned()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    let plain_text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain_text);
    response
}
