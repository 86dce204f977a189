//! Reads certificates and keys from PEM text.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore};

/// A client certificate chain and its key, both PEM.
#[derive(Clone, PartialEq)]
pub(crate) struct Identity {
    pub(crate) chain: Vec<u8>,
    pub(crate) key: Vec<u8>,
}

/// Which keys and signatures this build supports, for the errors about those that it does not.
pub(crate) const SUPPORTED: &str = match cfg!(feature = "aws-lc-rs") {
    true => "use RSA of 2048 bits or more, ECDSA or Ed25519, and no SHA-1",
    false => {
        "P-521 and ECDSA with SHA-512 need the aws-lc-rs feature; SHA-1 and RSA under 2048 bits never work"
    }
};

/// The crypto provider, which is always passed to rustls explicitly. The process-wide default is
/// for the program to set, and without one rustls panics if two providers are compiled in.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
pub(crate) fn provider() -> Result<Arc<CryptoProvider>, String> {
    let providers: &[fn() -> CryptoProvider] = &[
        #[cfg(feature = "aws-lc-rs")]
        rustls::crypto::aws_lc_rs::default_provider,
        #[cfg(feature = "ring")]
        rustls::crypto::ring::default_provider,
    ];
    let missing = "informer-http was built with neither its ring nor its aws-lc-rs feature";
    providers.first().map(|make| Arc::new(make())).ok_or_else(|| missing.to_owned())
}

pub(crate) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(pem);
    let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
    if found.is_empty() { Err("holds no PEM certificate".to_owned()) } else { Ok(found) }
}

pub(crate) fn roots(pem: &[u8]) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem)?);
    if roots.is_empty() { Err("holds no readable certificate".to_owned()) } else { Ok(roots) }
}

pub(crate) fn certified_key(identity: &Identity) -> Result<CertifiedKey, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(&identity.key);
    if text.contains("ENCRYPTED PRIVATE KEY") || text.contains("4,ENCRYPTED") {
        return Err("is encrypted: decrypt it with `openssl pkey`".to_owned());
    }
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes());
    let key = key.map_err(|_| "holds no PEM private key (PKCS#1, SEC1 or PKCS#8)")?;
    // Like Go, detect the key's format from its content and ignore the PEM label.
    let key = PrivateKeyDer::try_from(key.secret_der().to_vec()).unwrap_or(key);
    let key = provider()?
        .key_provider
        .load_private_key(key)
        .map_err(|_| format!("is not a kind of key that this build supports ({SUPPORTED})"))?;
    let certified = CertifiedKey::new(certificates(&identity.chain)?, key);
    // Any other error means that webpki cannot parse the certificate, as with X.509 v1. The server
    // may still accept it.
    if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err("does not belong to the client certificate".to_owned());
    }
    Ok(certified)
}
