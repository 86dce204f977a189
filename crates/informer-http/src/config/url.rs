//! Takes parts out of URLs.

use reqwest::Url;

/// The URL's host, with no brackets around an IPv6 address.
pub(crate) fn host_of(url: &Url) -> &str {
    unbracketed(url.host_str().unwrap_or_default())
}

pub(crate) fn unbracketed(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

/// `url` without its `user:password@`. It works on text, so that a malformed URL can be shown.
pub(crate) fn without_password(url: &str) -> String {
    let Some((before, after)) = url.rsplit_once('@') else { return url.to_owned() };
    match before.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{after}"),
        None => after.to_owned(),
    }
}
