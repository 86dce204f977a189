//! The headers that identify the client: authorization, user agent and impersonation.

use std::env::consts::{ARCH, OS};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use informer_core::Error;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, USER_AGENT};

use crate::config::Config;
use crate::input::origin::invalid;

pub(crate) const UNSENDABLE: &str = "holds a line break or another control character";

/// The characters that are percent-encoded in an impersonation key or a program's name.
const NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(crate) fn bearer(token: &str) -> Option<HeaderValue> {
    secret(&format!("Bearer {token}"))
}

pub(crate) fn basic(username: &str, password: &str) -> Option<HeaderValue> {
    secret(&format!("Basic {}", STANDARD.encode(format!("{username}:{password}"))))
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The headers that are the same on every request. None of them is a credential.
pub(crate) fn fixed(config: &Config) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    let mut add = |place: &str, field: &str, name: &str, value: &str| {
        let name = HeaderName::try_from(name).map_err(|why| invalid(place, field, why))?;
        let value = HeaderValue::from_bytes(value.as_bytes())
            .map_err(|_| invalid(place, field, UNSENDABLE))?;
        headers.try_append(name, value).map_err(|why| invalid(place, field, why))
    };
    let user_agent = config.user_agent.clone().unwrap_or_else(default_user_agent);
    add("", "user agent", USER_AGENT.as_str(), &user_agent)?;
    if config.compression {
        add("", "compression", ACCEPT_ENCODING.as_str(), "gzip")?;
    }
    if let Some(other) = &config.impersonation {
        let place = &config.origin.user;
        // The server ignores an empty name, so the request would run with our own permissions.
        if other.user.trim().is_empty() {
            return Err(invalid(place, "as", "is empty"));
        }
        add(place, "as", "impersonate-user", &other.user)?;
        if let Some(uid) = &other.uid {
            add(place, "as-uid", "impersonate-uid", uid)?;
        }
        for group in &other.groups {
            add(place, "as-groups", "impersonate-group", group)?;
        }
        for (key, value) in &other.extra {
            let name = format!("impersonate-extra-{}", utf8_percent_encode(key, NAME));
            add(place, "as-user-extra", &name, value)?;
        }
    }
    Ok(headers)
}

/// It starts with the program's name, because the server uses the part before the first slash as
/// the default field manager of a write.
fn default_user_agent() -> String {
    let program = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    let program = program.file_stem().map_or("unknown".into(), |name| name.to_string_lossy());
    let (program, version) = (utf8_percent_encode(&program, NAME), env!("CARGO_PKG_VERSION"));
    format!("{program}/unversioned ({OS}/{ARCH}) informer/{version}")
}
