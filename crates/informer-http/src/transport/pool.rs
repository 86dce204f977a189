//! Spreads requests over connections.
//!
//! A server allows 100 streams on an HTTP/2 connection. Beyond that, Go opens another connection
//! but hyper queues the requests. So we keep several reqwest clients, each with one connection.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use informer_core::{Error, ErrorKind};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use tokio::task::JoinSet;

use crate::config::url::host_of;
use crate::config::{Config, HttpVersion};
use crate::endpoint::Endpoint;

/// The most requests on one connection. It is below 100 because the server still counts a stream
/// for a moment after we have dropped it.
pub(crate) const STREAMS: usize = 90;
const STREAM_WINDOW: u32 = 1 << 20;
/// How long an unused connection stays open. It covers the gaps between a list's pages and between
/// a lease's renewals.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest that a request waits to share the connection that another is opening.
const SHARING_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Pool {
    config: Arc<Config>,
    endpoint: Arc<Endpoint>,
    tls: rustls::ClientConfig,
    /// For everything but watches. The clients are kept, and their sockets close when idle.
    for_requests: Mutex<Vec<Arc<Connection>>>,
    /// Each of these is dropped, which closes its socket, when its last watch ends.
    for_watches: Mutex<Vec<Weak<Connection>>>,
    /// The connection of a finished watch, kept for the next one, and the timer that drops it.
    spare: Mutex<Option<(Arc<Connection>, JoinSet<()>)>>,
}

/// A client with one connection. Each request holds an `Arc` of it until the response body is
/// dropped, so the reference count tells how many streams are open.
pub(crate) struct Connection {
    client: reqwest::Client,
    is_for_watches: bool,
    opened: AtomicBool,
    opening: tokio::sync::Mutex<()>,
}

impl Pool {
    pub(crate) fn new(
        config: Arc<Config>,
        endpoint: Arc<Endpoint>,
        tls: rustls::ClientConfig,
    ) -> Self {
        let (for_requests, for_watches, spare) = Default::default();
        Self { config, endpoint, tls, for_requests, for_watches, spare }
    }

    /// Picks or opens a connection. An open watch never shares one with other requests, so that it
    /// cannot starve a list, a write or a lease's renewal.
    pub(crate) fn connection(&self, is_watch: bool) -> Result<Arc<Connection>, Error> {
        // Between two watches, an informer may send a request to check its resource version. That
        // may use the spare connection too, if no watch is on it.
        let is_usable = |(connection, _): &mut (Arc<Connection>, _)| {
            is_watch || Arc::strong_count(connection) == 1
        };
        if let Some((connection, _)) = self.spare.lock().take_if(is_usable) {
            return Ok(connection);
        }
        if !is_watch {
            let mut connections = self.for_requests.lock();
            if let Some(connection) =
                connections.iter().find(|each| Arc::strong_count(each) <= STREAMS)
            {
                return Ok(connection.clone());
            }
            return self.open(Some(IDLE_TIMEOUT)).inspect(|new| connections.push(new.clone()));
        }
        let mut connections = self.for_watches.lock();
        connections.retain(|connection| connection.strong_count() > 0);
        let mut with_room = connections.iter().filter(|each| each.strong_count() < STREAMS);
        if let Some(connection) = with_room.find_map(Weak::upgrade) {
            return Ok(connection);
        }
        // No idle timeout: hyper counts a connection as idle when no request has started on it
        // lately, even with streams open, and would open another.
        self.open(None).inspect(|new| connections.push(Arc::downgrade(new)))
    }

    /// Takes back a connection whose response has been read to its end. If it is for watches, it is
    /// kept for a while, so that the next watch need not dial. After a response that failed or was
    /// dropped the connection may be dead, so it is not kept.
    pub(crate) fn give_back(self: &Arc<Self>, connection: Arc<Connection>) {
        if connection.is_for_watches {
            let (pool, mut timer) = (Arc::downgrade(self), JoinSet::new());
            timer.spawn(async move {
                tokio::time::sleep(IDLE_TIMEOUT).await;
                pool.upgrade().inspect(|pool| *pool.spare.lock() = None);
            });
            *self.spare.lock() = Some((connection, timer));
        }
    }

    fn open(&self, idle: Option<Duration>) -> Result<Arc<Connection>, Error> {
        let invalid = |error: reqwest::Error| Error::caused_by(ErrorKind::Invalid, error);
        // The kernel takes whole seconds and at most 32767 of them.
        let seconds =
            |time: Duration| time.clamp(Duration::from_secs(1), Duration::from_secs(32767));
        let ping_time =
            |time: Duration| time.clamp(Duration::from_millis(1), Duration::from_secs(86400));
        let (interval, timeout) = (self.config.ping_interval, self.config.ping_timeout);
        // Set every option whose default could change when another crate enables a reqwest feature.
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .redirect(Policy::none())
            .no_proxy()
            .no_gzip()
            .no_brotli()
            .no_deflate()
            .no_zstd()
            .no_hickory_dns()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(idle)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            // Large enough for every stream's window, so that unread streams cannot stall the rest.
            .http2_initial_connection_window_size(STREAM_WINDOW * (STREAMS as u32 + 1))
            .http2_keep_alive_interval(ping_time(interval))
            .http2_keep_alive_timeout(ping_time(timeout))
            .http2_keep_alive_while_idle(true)
            .tcp_keepalive(seconds(interval))
            .tcp_keepalive_interval(seconds(timeout / 3))
            .tcp_keepalive_retries(3);
        #[cfg(target_os = "linux")]
        {
            // On Linux this timeout overrides the number of keepalive probes, so set it to match.
            builder = builder.tcp_user_timeout(seconds(interval) + seconds(timeout));
        }
        if self.config.http_version == HttpVersion::Http1Only {
            builder = builder.http1_only();
        }
        if let Some(mut proxy) = self.endpoint.proxy.clone() {
            if proxy.scheme() == "socks5" {
                // Like Go, let the proxy resolve host names.
                _ = proxy.set_scheme("socks5h");
            }
            let proxy = reqwest::Proxy::all(proxy).map_err(|error| invalid(error.without_url()))?;
            builder = builder.proxy(proxy);
        }
        // They differ if `tls-server-name` is set.
        if self.endpoint.base != self.endpoint.server {
            builder =
                builder.dns_resolver(ServerHostResolver(host_of(&self.endpoint.server).to_owned()));
        }
        let client = builder.build().map_err(invalid)?;
        let (opened, opening) = Default::default();
        Ok(Arc::new(Connection { client, is_for_watches: idle.is_none(), opened, opening }))
    }
}

impl Connection {
    pub(crate) async fn send(
        &self,
        request: reqwest::Request,
    ) -> reqwest::Result<reqwest::Response> {
        // Until hyper knows that the server speaks HTTP/2, it opens a connection for each request.
        // So other requests wait until the first has its response.
        let mut first = None;
        if !self.opened.load(Ordering::Relaxed) {
            first = tokio::time::timeout(SHARING_TIMEOUT, self.opening.lock()).await.ok();
            first.take_if(|_| self.opened.load(Ordering::Relaxed));
        }
        let response = self.client.execute(request).await;
        self.opened.store(true, Ordering::Relaxed);
        drop(first);
        response
    }
}

/// Resolves `tls-server-name` to the addresses of the server's real host.
struct ServerHostResolver(String);

impl Resolve for ServerHostResolver {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
