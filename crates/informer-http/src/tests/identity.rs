//! The text under which a server's and a user's cache is saved.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::json;

use crate::transport::client::Client;
use crate::{Config, Impersonation, Transport as _};

fn config() -> Config {
    Config::new("https://localhost:6443").with_insecure_skip_tls_verify()
}

fn identity(config: Config) -> String {
    Client::new(config).unwrap().identity().unwrap()
}

fn with_web_token(subject: &str, expiry: u32) -> Config {
    let claims = json!({"iss": "cluster", "sub": subject, "exp": expiry}).to_string();
    config().with_token(format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims)))
}

/// A new certificate and its key.
fn certificate(name: &str) -> (String, String) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

fn with_certificate(name: &str) -> Config {
    let (chain, key) = certificate(name);
    config().with_client_certificate_pem(chain, key)
}

#[test]
fn each_server_and_each_user_has_another_identity() {
    let configs = [
        config(),
        Config::new("https://localhost:6444").with_insecure_skip_tls_verify(),
        Config::new("https://localhost:6443/k8s/c-1").with_insecure_skip_tls_verify(),
        config().with_tls_server_name("other"),
        config().with_proxy("http://localhost:3128"),
        config().with_ca_pem(certificate("ca").0),
        config().with_ca_pem(certificate("ca").0),
        config().with_token("one"),
        config().with_token("two"),
        config().with_token("two").with_impersonation(Impersonation::new("ann")),
        config().with_token("two").with_impersonation(Impersonation::new("ann").with_group("g")),
        config().with_basic_auth("ann", "x"),
        config().with_basic_auth("bob", "x"),
        with_web_token("ann", 1),
        with_web_token("bob", 1),
        with_certificate("ann"),
        with_certificate("bob"),
    ];
    assert_eq!(configs.len(), HashSet::from(configs.clone().map(identity)).len());
}

#[test]
fn a_renewed_credential_keeps_its_identity() {
    assert_eq!(identity(with_web_token("ann", 1)), identity(with_web_token("ann", 2)));
    assert_eq!(identity(with_certificate("ann")), identity(with_certificate("ann")));
    let with_password = |password| identity(config().with_basic_auth("ann", password));
    assert_eq!(with_password("x"), with_password("y"));
}

/// Saved caches are found by it.
#[test]
fn an_identity_is_the_same_in_every_release() {
    assert_eq!(identity(with_web_token("ann", 1)), "13OXOhTd86LVIpbJnMMXhF5W1EOex3gdJEwkvnF06Hs");
}
