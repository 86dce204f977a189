//! Which server certificates are trusted.

use informer_core::ErrorKind;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use super::server::{Authority, Server};
use super::{Log, get};
use crate::credentials::pem::Identity;
use crate::transport::client::Client;
use crate::{Config, HttpVersion};

fn params(name: &str, last_year: i32) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.not_after = date_time_ymd(last_year, 1, 1);
    params
}

/// As `openssl req -x509` makes them: marked as a CA.
fn self_signed(mut params: CertificateParams) -> Identity {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    let chain = params.self_signed(&key).unwrap().pem().into();
    Identity { chain, key: key.serialize_pem().into() }
}

async fn assert_refused(server: &Server, config: Config, why: &str) {
    let error = get(&Client::new(config.with_token("secret")).unwrap()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
    assert!(error.message().contains(&server.url) && error.message().contains(why), "{error}");
    assert_eq!((server.seen().len(), error.is_unsent()), (0, true), "{error}");
}

#[tokio::test]
async fn a_wrong_ca_a_wrong_name_and_an_expired_certificate_are_refused() {
    let server = Server::https().await;
    for name in ["cluster", "other"] {
        let config = server.config().with_ca_pem(Authority::new(name).pem());
        assert_refused(&server, config, "unknown authority").await;
    }
    server.present(&server.authority.issue("elsewhere.test"));
    assert_refused(&server, server.config(), "not valid for name").await;
    server.present(&server.authority.sign(params("127.0.0.1", 2001)));
    assert_refused(&server, server.config(), "expired").await;
}

#[tokio::test]
async fn a_certificate_given_as_the_ca_is_trusted_only_for_its_names_and_dates() {
    let server = Server::https().await;
    let trusting = |identity: Identity| {
        server.present(&identity);
        server.config().with_ca_pem(identity.chain)
    };
    let issued = |params| server.authority.sign(params);
    for make in [&self_signed as &dyn Fn(_) -> _, &issued] {
        get(&Client::new(trusting(make(params("127.0.0.1", 3000)))).unwrap()).await.unwrap();
        assert_eq!(server.seen().len(), 1);
        assert_refused(&server, trusting(make(params("127.0.0.1", 2001))), "expired").await;
        assert_refused(&server, trusting(make(params("a.test", 3000))), "not valid for name").await;
    }
    server.present(&self_signed(params("127.0.0.1", 3000)));
    assert_refused(&server, server.config(), "not one in certificate-authority").await;
}

#[tokio::test]
async fn the_right_certificate_without_its_key_is_refused_even_when_insecure() {
    let server = Server::https().await;
    let mut stolen =
        crate::credentials::pem::certified_key(&server.authority.issue("127.0.0.1")).unwrap();
    stolen.key =
        crate::credentials::pem::certified_key(&server.authority.issue("thief.test")).unwrap().key;
    server.tls.lock().as_mut().unwrap().cert_resolver =
        std::sync::Arc::new(rustls::sign::SingleCertAndKey::from(stolen));
    assert_refused(&server, server.config(), "not trusted").await;
    assert_refused(&server, server.config().with_insecure_skip_tls_verify(), "not trusted").await;
}

#[tokio::test]
async fn tls_server_name_is_sent_and_verified_in_place_of_the_host() {
    let server = Server::https().await;
    let named = |name: &str| server.config().with_tls_server_name(name);
    assert_refused(&server, named("kube.test"), "not valid for name").await;
    assert_refused(&server, named("127.0.0.9"), "not valid for name").await;

    server.present(&server.authority.issue("kube.test"));
    for version in [HttpVersion::Negotiated, HttpVersion::Http1Only] {
        get(&Client::new(named("kube.test").with_http_version(version)).unwrap()).await.unwrap();
    }
    let seen = server.seen();
    assert!(seen.iter().all(|seen| seen.peer.sni.as_deref() == Some("kube.test")));
    assert_eq!(seen[1].header("host"), format!("127.0.0.1:{}", server.port));

    server.present(&server.authority.issue("127.0.0.9"));
    get(&Client::new(named("127.0.0.9")).unwrap()).await.unwrap();
}

#[tokio::test]
async fn insecure_skip_tls_verify_connects_and_warns() {
    let (server, (log, _guard)) = (Server::https().await, Log::start());
    server.present(&self_signed(params("elsewhere.test", 2001)));
    get(&Client::new(server.config().with_insecure_skip_tls_verify()).unwrap()).await.unwrap();
    let warning = format!("insecure-skip-tls-verify is set: anyone can pose as {}", server.url);
    assert_eq!(log.lines(), [warning]);
}

#[tokio::test]
async fn a_handshake_that_rejects_the_client_certificate_is_a_refusal() {
    let server = Server::https().await;
    server.demand_certificates();
    let Identity { chain, key } = Authority::new("other").issue("me");
    for version in [HttpVersion::Negotiated, HttpVersion::Http1Only] {
        let config = server.config().with_http_version(version);
        assert_refused(&server, config.clone(), "wants a valid client certificate").await;
        let config = config.with_client_certificate_pem(chain.clone(), key.clone());
        assert_refused(&server, config, "wants a valid client certificate").await;
    }
}

#[tokio::test]
async fn https_to_a_plain_server_says_so() {
    let server = Server::http().await;
    let client = Client::new(server.config_at(&server.url.replace("http", "https"))).unwrap();
    let error = get(&client).await.unwrap_err();
    assert!(error.message().contains("does not speak TLS") && error.is_unsent(), "{error}");
}

#[tokio::test]
async fn no_tls_provider_is_installed_for_the_process() {
    get(&Server::https().await.client()).await.unwrap();
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
