//! An HTTP server that records requests, and the certificates for it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt as _};
use http_body_util::{BodyExt as _, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::http::request::Parts;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::SingleCertAndKey;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;

use crate::Config;
use crate::credentials::pem;
use crate::credentials::pem::Identity;
use crate::input::environment::Environment;
use crate::transport::client::Client;

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(super) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(super) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(super) fn issue(&self, name: &str) -> Identity {
        self.sign(CertificateParams::new([name.to_owned()]).unwrap())
    }

    pub(super) fn sign(&self, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        let chain = params.signed_by(&key, &self.0).unwrap().pem().into();
        Identity { chain, key: key.serialize_pem().into() }
    }
}

/// With `clients`, the handshake demands a certificate from that authority.
fn serving(identity: &Identity, clients: Option<&Authority>) -> ServerConfig {
    let provider = pem::provider().unwrap();
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
        let roots = pem::roots(authority.pem().as_bytes()).unwrap().into();
        WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build().unwrap()
    });
    let key = SingleCertAndKey::from(pem::certified_key(identity).unwrap());
    let mut config = (ServerConfig::builder_with_provider(provider))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(key));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

#[derive(Clone)]
pub(super) struct Seen {
    pub(super) head: Parts,
    pub(super) body: Bytes,
    pub(super) peer: Peer,
}

#[derive(Clone, Default)]
pub(super) struct Peer {
    /// Counts from 0 in the order of arrival.
    pub(super) connection: usize,
    pub(super) sni: Option<String>,
    pub(super) certificate: Option<CertificateDer<'static>>,
}

impl Seen {
    /// The header's values joined by commas, or "" without any.
    pub(super) fn header(&self, name: &str) -> String {
        let values = self.head.headers.get_all(name).iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(",")
    }
}

pub(super) type Answer = hyper::Response<BoxStream<'static, Bytes>>;

pub(super) fn answer(code: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Answer {
    let head = hyper::Response::builder().status(code);
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    head.body(stream::iter([body.into()]).boxed()).unwrap()
}

type Handler = Arc<dyn Fn(&Seen) -> Answer + Send + Sync>;

/// Stops with the test's runtime.
pub(super) struct Server {
    pub(super) port: u16,
    pub(super) url: String,
    pub(super) authority: Authority,
    pub(super) tls: Mutex<Option<ServerConfig>>,
    pub(super) open: AtomicUsize,
    handler: Mutex<Handler>,
    seen: Mutex<Vec<Seen>>,
}

impl Server {
    pub(super) async fn https() -> Arc<Self> {
        let server = Self::start("https").await;
        server.present(&server.authority.issue("127.0.0.1"));
        server
    }

    pub(super) async fn http() -> Arc<Self> {
        Self::start("http").await
    }

    async fn start(scheme: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let handler: Handler = Arc::new(|seen| match seen.head.uri.path() {
            "/watch" => answer(200, &[], "event").map(|body| body.chain(stream::pending()).boxed()),
            _ => answer(200, &[], "ok"),
        });
        let server = Arc::new(Self {
            port,
            url: format!("{scheme}://127.0.0.1:{port}"),
            authority: Authority::new("cluster"),
            tls: Mutex::default(),
            open: AtomicUsize::new(0),
            handler: handler.into(),
            seen: Mutex::default(),
        });
        tokio::spawn(server.clone().accept(listener));
        server
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        for connection in 0.. {
            let (socket, _) = listener.accept().await.unwrap();
            let (server, tls) = (self.clone(), self.tls.lock().clone());
            server.open.fetch_add(1, SeqCst);
            tokio::spawn(async move {
                let mut peer = Peer { connection, ..Peer::default() };
                match tls.map(|tls| tokio_rustls::TlsAcceptor::from(Arc::new(tls))) {
                    None => server.serve(socket, peer).await,
                    Some(acceptor) => match acceptor.accept(socket).into_fallible().await {
                        Ok(socket) => {
                            let session = socket.get_ref().1;
                            peer.sni = session.server_name().map(str::to_owned);
                            peer.certificate = session.peer_certificates().map(|c| c[0].clone());
                            server.serve(socket, peer).await;
                        }
                        // Closing with unread input would send a reset that overtakes the alert.
                        Err((_, mut socket)) => {
                            _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
                        }
                    },
                }
                server.open.fetch_sub(1, SeqCst);
            });
        }
    }

    async fn serve(
        self: &Arc<Self>,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) {
        let server = self.clone();
        let service = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
            let (server, peer) = (server.clone(), peer.clone());
            async move {
                let (head, body) = request.into_parts();
                let seen = Seen { head, body: body.collect().await?.to_bytes(), peer };
                let answer = (server.handler.lock())(&seen);
                server.seen.lock().push(seen);
                let frame: fn(Bytes) -> Result<_, Infallible> = |chunk| Ok(Frame::data(chunk));
                Ok::<_, hyper::Error>(answer.map(|body| StreamBody::new(body.map(frame).boxed())))
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http2().max_concurrent_streams(100);
        _ = builder.serve_connection(TokioIo::new(socket), service).await;
    }

    pub(super) fn present(&self, identity: &Identity) {
        *self.tls.lock() = Some(serving(identity, None));
    }

    pub(super) fn demand_certificates(&self) {
        *self.tls.lock() = Some(serving(&self.authority.issue("127.0.0.1"), Some(&self.authority)));
    }

    pub(super) fn answer(&self, handler: impl Fn(&Seen) -> Answer + Send + Sync + 'static) {
        *self.handler.lock() = Arc::new(handler);
    }

    /// Answers 401 unless the request has this bearer token.
    pub(super) fn demand(&self, token: &str) {
        let wanted = format!("Bearer {token}");
        self.answer(move |seen| match seen.header("authorization") == wanted {
            true => answer(200, &[], "ok"),
            false => answer(401, &[], r#"{"kind":"Status","message":"Unauthorized"}"#),
        });
    }

    /// The requests since the last call.
    pub(super) fn seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock())
    }

    /// The `Authorization` of each request since the last call.
    pub(super) fn logins(&self) -> Vec<String> {
        self.seen().iter().map(|seen| seen.header("authorization")).collect()
    }

    pub(super) fn config_at(&self, url: &str) -> Config {
        Config::in_environment(url.to_owned(), &Environment::default())
            .with_ca_pem(self.authority.pem())
    }

    pub(super) fn config(&self) -> Config {
        self.config_at(&self.url)
    }

    pub(super) fn client(&self) -> Client {
        Client::new(self.config()).unwrap()
    }
}
