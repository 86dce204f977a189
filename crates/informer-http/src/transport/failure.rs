//! Turns failed connections and answers into errors that name the server and the cause.
//!
//! hyper, h2 and the proxy tunnel report some causes only as text. This is the one file that
//! searches their messages.

use std::error::Error as StdError;
use std::io;

use informer_core::{Error, ErrorKind};
use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode};
use rustls::{AlertDescription, CertificateError};

use crate::credentials::pem::SUPPORTED;
use crate::endpoint::Endpoint;

/// The credential or certificate that was rejected. It may have been rotated since, so the request
/// is worth a retry if a new one is found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rejected {
    OurCredential,
    ServerCertificate,
}

/// Why one attempt at a request has no response.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// Whether the server certainly did not get this attempt.
    pub(crate) is_unsent: bool,
    pub(crate) rejected: Option<Rejected>,
}

impl Failure {
    pub(crate) fn unsent(error: Error) -> Self {
        Self { error, is_unsent: true, rejected: None }
    }
}

/// The error for a redirect, or for a 401 over plain HTTP. Other responses are left to
/// `informer-api`.
pub(crate) fn of_response(endpoint: &Endpoint, response: &Response) -> Option<Error> {
    let message = if response.status().is_redirection() {
        // Leave out the query, which for a login page may hold a secret.
        let target = response.headers().get(LOCATION).and_then(|to| to.to_str().ok());
        let target = target.and_then(|to| endpoint.server.join(to).ok());
        let target =
            target.map(|to| format!(" to {}{}", to.origin().ascii_serialization(), to.path()));
        let target = target.unwrap_or_default();
        format!("{endpoint} redirects{target}, and redirects are not followed")
    } else if response.status() == StatusCode::UNAUTHORIZED && !endpoint.is_secure() {
        "Unauthorized; credentials are never sent over http://".to_owned()
    } else {
        return None;
    };
    Some(Error::new(ErrorKind::Refused, message).with_code(response.status().as_u16()))
}

pub(crate) fn of_connection(endpoint: &Endpoint, error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = root_cause(&error);
    let tls = causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    // h2 and the proxy tunnel pass on a TLS alert only as text.
    let alert = cause.split_once("received fatal alert: ").map(|(_, alert)| alert);
    let (kind, rejected, message) = if let Some(rustls::Error::InvalidCertificate(why)) = tls {
        let message =
            format!("the certificate of {endpoint} is not trusted: {}", why_untrusted(why));
        // The source is left out, because its text can be pages of rustls' internals.
        let error = Error::new(ErrorKind::Refused, message);
        return Failure { error, is_unsent: true, rejected: Some(Rejected::ServerCertificate) };
    } else if tls == Some(&rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)) {
        let message = format!(
            "{endpoint} refused the TLS handshake: it may want a client certificate, \
             or have a key that this build does not support ({SUPPORTED})"
        );
        (ErrorKind::Refused, None, message)
    } else if alert.is_some_and(|alert| alert.contains("Certificate") || alert == "UnknownCA") {
        let message = format!("{endpoint} wants a valid client certificate: {cause}");
        (ErrorKind::Refused, Some(Rejected::OurCredential), message)
    } else {
        let refused = endpoint.proxy.is_some()
            && ["authorization", "authentication", "credentials"].iter().any(|w| cause.contains(w));
        let kind = if refused { ErrorKind::Refused } else { ErrorKind::Transport };
        let what = if error.is_connect() { "cannot connect to" } else { "no answer from" };
        (kind, None, format!("{what} {endpoint}: {cause}"))
    };
    // In TLS 1.3 we write the request before we learn that the server refused our certificate,
    // but the server does not read it.
    let is_unsent = error.is_connect() || rejected.is_some();
    Failure { error: Error::new(kind, message).with_source(error), is_unsent, rejected }
}

pub(crate) fn of_body(endpoint: &Endpoint, error: reqwest::Error) -> Error {
    let error = error.without_url();
    broke_off(endpoint, &root_cause(&error)).with_source(error)
}

pub(crate) fn broke_off(endpoint: &Endpoint, why: &str) -> Error {
    Error::new(ErrorKind::Transport, format!("the answer from {endpoint} broke off: {why}"))
}

fn why_untrusted(why: &CertificateError) -> String {
    match why {
        CertificateError::UnknownIssuer => {
            "it is signed by an unknown authority; check certificate-authority".to_owned()
        }
        CertificateError::BadSignature => {
            "it is signed by an unknown authority, or with an RSA key of under 2048 bits; \
             check certificate-authority"
                .to_owned()
        }
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            format!(
                "it or an intermediate is signed in a way that this build cannot check ({SUPPORTED})"
            )
        }
        CertificateError::BadEncoding => "it is malformed; reissue it".to_owned(),
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!("{why}; check server and tls-server-name")
        }
        CertificateError::Other(other) => match other.0.downcast_ref() {
            Some(webpki::Error::CaUsedAsEndEntity) => {
                "it is itself a CA certificate, and not one in certificate-authority".to_owned()
            }
            Some(webpki::Error::UnsupportedCriticalExtension) => {
                "it or an intermediate has an unsupported critical extension, such as \
                 certificatePolicies; reissue it with that extension not marked critical"
                    .to_owned()
            }
            Some(webpki::Error::UnsupportedCertVersion) => {
                "it or an intermediate is not X.509 v3; reissue it as v3".to_owned()
            }
            _ => format!("it fails a check: {other}"),
        },
        _ => why.to_string(),
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // The `source` of an `io::Error` skips the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// The text of the innermost cause, reworded where the original would mislead.
fn root_cause(error: &reqwest::Error) -> String {
    let texts: Vec<_> = causes(error).map(ToString::to_string).collect();
    let mentions = |words| texts.iter().any(|text| text.contains(words));
    if mentions("keep-alive timed out") || mentions("stream closed because of a broken pipe") {
        "the connection closed or left a ping unanswered".to_owned()
    } else if mentions("InvalidContentType") {
        "it does not speak TLS; is the URL's scheme or port wrong?".to_owned()
    } else {
        texts.last().cloned().unwrap_or_default()
    }
}
