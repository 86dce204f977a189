//! Turns failed connections and answers into errors that name the server and the cause.

use std::error::Error as StdError;
use std::io;

use informer_core::{Error, ErrorKind};
use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode};
use rustls::CertificateError;

use crate::transport::endpoint::Endpoint;

/// What might have rotated, so that the request is worth sending again with a new one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doubt {
    Credential,
    Authority,
}

/// The error for an answer that only this crate can explain. Any other goes to `informer-api`.
pub(crate) fn of_response(endpoint: &Endpoint, response: &Response) -> Option<Error> {
    let message = if response.status().is_redirection() {
        // A login page's query may hold a secret.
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

pub(crate) fn of_connection(endpoint: &Endpoint, error: reqwest::Error) -> (Error, Option<Doubt>) {
    let error = error.without_url();
    let cause = root_cause(&error);
    let untrusted = causes(&error).find_map(|cause| match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(why)) => Some(distrust(why)),
        _ => None,
    });
    // h2 and the proxy tunnel keep only the text of these.
    let alert = cause.split_once("received fatal alert: ").map(|(_, alert)| alert);
    let (kind, doubt, message) = if let Some(why) = untrusted {
        let message = format!("the certificate of {endpoint} is not trusted: {why}");
        (ErrorKind::Refused, Some(Doubt::Authority), message)
    } else if alert.is_some_and(|alert| alert.contains("Certificate") || alert == "UnknownCA") {
        let message = format!("{endpoint} wants a valid client certificate: {cause}");
        (ErrorKind::Refused, Some(Doubt::Credential), message)
    } else {
        let refused = endpoint.proxy.is_some()
            && ["authorization", "authentication", "credentials"].iter().any(|w| cause.contains(w));
        let kind = if refused { ErrorKind::Refused } else { ErrorKind::Transport };
        let what = if error.is_connect() { "cannot connect to" } else { "no answer from" };
        (kind, None, format!("{what} {endpoint}: {cause}"))
    };
    let failure = Error::new(kind, message);
    (if error.is_connect() { failure.unsent() } else { failure }.with_source(error), doubt)
}

pub(crate) fn of_body(endpoint: &Endpoint, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let message = format!("the answer from {endpoint} broke off: {}", root_cause(&error));
    Error::new(ErrorKind::Transport, message).with_source(error)
}

fn distrust(why: &CertificateError) -> String {
    match why {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "it is signed by an unknown authority; check certificate-authority".to_owned()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!("{why}; check server and tls-server-name")
        }
        CertificateError::Other(other) if other.to_string() == "CaUsedAsEndEntity" => {
            "it is itself a CA certificate, and not one in certificate-authority".to_owned()
        }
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

/// The innermost cause, in plainer words where its own would mislead.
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
