//! Says which server a configuration reaches and as which user, in a text that holds no secret.
//!
//! A saved cache is found by this text, so its form may not change between releases. It must also
//! stay the same when a credential is renewed, or each renewal would cost a cold start.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::crypto::hash::HashAlgorithm;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Config;
use crate::config::url::without_password;
use crate::credentials::material::Material;
use crate::credentials::pem::{certificates, provider};
use crate::endpoint::Endpoint;

pub(crate) fn identity(
    config: &Config,
    endpoint: &Endpoint,
    material: &Material,
) -> Option<String> {
    let certificate = material.identity.as_ref().and_then(|it| certificates(&it.chain).ok());
    // A certificate is known by its subject. webpki cannot read one of X.509 v1.
    let subject = certificate.as_ref().and_then(|chain| chain.first()).map(|leaf| {
        let parsed = webpki::EndEntityCert::try_from(leaf);
        parsed.map_or_else(|_| leaf.to_vec(), |parsed| parsed.subject().to_vec())
    });
    let ca = material.ca.as_deref().and_then(|pem| certificates(pem).ok());
    let ca = ca.map(|all| all.iter().map(|each| each.to_vec()).collect::<Vec<_>>());
    let parts = json!([
        [endpoint.server.as_str(), config.tls_server_name.as_deref().unwrap_or("")],
        config.proxy_url.as_deref().map(without_password),
        ca,
        subject,
        material.token.as_deref().map(user_of_token),
        config.basic.as_ref().map(|(user, _)| user),
        config.exec.as_ref().map(|it| (it.program.to_string_lossy(), &it.arguments, &it.variables)),
        config.impersonation.as_ref().map(|it| (&it.user, &it.uid, &it.groups, &it.extra)),
    ]);
    let provider = provider().ok()?;
    let mut hashes =
        provider.cipher_suites.iter().filter_map(|it| Some(it.tls13()?.common.hash_provider));
    let sha256 = hashes.find(|hash| hash.algorithm() == HashAlgorithm::SHA256)?;
    Some(URL_SAFE_NO_PAD.encode(sha256.hash(parts.to_string().as_bytes())))
}

/// The issuer and the subject of a JSON Web Token, such as a service account's. Any other token
/// stands for itself.
fn user_of_token(token: &str) -> Value {
    #[derive(Deserialize)]
    struct Claims {
        iss: String,
        sub: String,
    }
    let claims = token.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
    let claims = claims.and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
    claims.map_or_else(|| json!(token), |Claims { iss, sub }| json!([iss, sub]))
}
