//! Builds the rustls configuration, accepting the certificates that Go accepts.

use std::sync::Arc;

use informer_core::{Error, ErrorKind};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::config::url::host_of;
use crate::config::{Config, HttpVersion};
use crate::credentials::material::Material;
use crate::credentials::pem::{certificates, certified_key, provider, roots};
use crate::endpoint::Endpoint;

pub(crate) fn client_config(
    config: &Config,
    endpoint: &Endpoint,
    material: &Material,
) -> Result<ClientConfig, Error> {
    let build = || -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
        let provider = provider()?;
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        // Plain HTTP must work on a system that has no roots.
        if !endpoint.is_secure() && endpoint.proxy.as_ref().is_none_or(|p| p.scheme() != "https") {
            return Ok(builder
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth());
        }
        let verifier = Verifier::new(config, endpoint, material, provider)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match &material.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
                certified_key(identity)?,
            ))),
            None => builder.with_no_client_auth(),
        })
    };
    let mut tls = build().map_err(|why| {
        Error::new(ErrorKind::Invalid, format!("cannot set up TLS for {endpoint}: {why}"))
    })?;
    if config.http_version == HttpVersion::Negotiated {
        tls.alpn_protocols.push(b"h2".to_vec());
    }
    tls.alpn_protocols.push(b"http/1.1".to_vec());
    Ok(tls)
}

#[derive(Debug)]
struct Verifier {
    /// Verifies certificate chains. It is `None` with `insecure-skip-tls-verify`.
    chains: Option<Arc<dyn ServerCertVerifier>>,
    /// The CA bundle. A server may present one of these certificates as its own.
    trusted: Vec<CertificateDer<'static>>,
    /// The URL's host, and the `tls-server-name` to verify in its place. Any other host, such as an
    /// HTTPS proxy, is verified under its own name.
    renamed: Option<(ServerName<'static>, ServerName<'static>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(
        config: &Config,
        endpoint: &Endpoint,
        material: &Material,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let algorithms = provider.signature_verification_algorithms;
        let chains: Option<Arc<dyn ServerCertVerifier>> = match &material.ca {
            _ if config.insecure => None,
            Some(pem) => Some(
                WebPkiServerVerifier::builder_with_provider(roots(pem)?.into(), provider)
                    .build()?,
            ),
            None => Some(Arc::new(rustls_platform_verifier::Verifier::new(provider).map_err(
                |why| format!("no certificate-authority is set and the system has no roots: {why}"),
            )?)),
        };
        let trusted = material.ca.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let host = ServerName::try_from(host_of(&endpoint.base).to_owned()).ok();
        Ok(Self { chains, trusted, renamed: host.zip(endpoint.tls_name.clone()), algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        let renamed = self.renamed.as_ref().filter(|(host, _)| host == name);
        let name = renamed.map_or(name, |(_, wanted)| wanted);
        match chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // A leaf that is in the bundle needs no issuer, and may be marked as a CA (`Other`).
            // webpki has checked its dates by the time it objects to these.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer
                | CertificateError::UnsupportedSignatureAlgorithmContext { .. }
                | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. }
                | CertificateError::Other(_),
            )) if self.trusted.iter().any(|trusted| trusted == leaf) => {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
