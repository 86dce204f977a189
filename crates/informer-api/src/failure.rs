//! Turns a server's failure answer into an [`Error`].

use std::time::Duration;

use informer_core::{Error, ErrorKind};
use serde::Deserialize;

/// How much of a server's text is repeated in an error, in characters.
const MESSAGE_LIMIT: usize = 2000;
/// The same for a body that is no `Status`, such as a proxy's HTML page.
const PAGE_LIMIT: usize = 200;

#[derive(Default, Deserialize)]
struct Status {
    message: Option<String>,
    reason: Option<String>,
    code: Option<u16>,
    details: Option<Details>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    causes: Option<Vec<Cause>>,
    retry_after_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct Cause {
    reason: Option<String>,
}

/// For backends: the error that an HTTP status code and its body stand for.
///
/// The body may be a Kubernetes `Status`, plain text, a proxy's page or nothing.
pub fn error_from_response(code: u16, body: &[u8]) -> Error {
    classify(Some(code), body)
}

/// The error for a `Status` that came inside a successful answer, as in a watch's ERROR event.
pub(crate) fn error_from_status(status: &[u8]) -> Error {
    classify(None, status)
}

fn classify(code: Option<u16>, body: &[u8]) -> Error {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let code = code.or(status.code);
    let details = status.details.unwrap_or_default();
    let reason = status.reason.unwrap_or_default();
    let message = match status.message.filter(|message| !message.is_empty()) {
        Some(message) => shorten(&message, MESSAGE_LIMIT),
        None if !reason.is_empty() => shorten(&reason, MESSAGE_LIMIT),
        None if body.trim_ascii().is_empty() => "the server gave no reason".to_owned(),
        None => {
            let text = String::from_utf8_lossy(body);
            shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), PAGE_LIMIT)
        }
    };
    // Old servers say it only in the message.
    let too_new = message.to_ascii_lowercase().contains("too large resource version")
        || (details.causes.iter().flatten())
            .any(|cause| cause.reason.as_deref() == Some("ResourceVersionTooLarge"));
    let kind = match (code, reason.as_str()) {
        (Some(500..) | None, _) if too_new => ErrorKind::VersionTooNew,
        (Some(410), _) | (None, "Expired" | "Gone") => ErrorKind::Expired,
        (Some(401 | 403 | 407), _) => ErrorKind::Refused,
        (Some(404), _) => ErrorKind::NotFound,
        (Some(409), "AlreadyExists") => ErrorKind::AlreadyExists,
        (Some(409), _) => ErrorKind::Conflict,
        (Some(429), _) => ErrorKind::Throttled,
        (Some(400 | 405 | 406 | 413..=415 | 422 | 431), _) => ErrorKind::Invalid,
        _ => ErrorKind::Transport,
    };
    let mut error = Error::new(kind, message);
    if let Some(code) = code {
        error = error.with_code(code);
    }
    if let Some(seconds) = details.retry_after_seconds {
        error = error.with_retry_after(Duration::from_secs(seconds));
    }
    error
}

fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_map_to_kinds() {
        use ErrorKind::*;
        for (code, body, kind) in [
            (410, r#"{"reason":"Expired"}"#, Expired),
            (
                504,
                r#"{"details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}}"#,
                VersionTooNew,
            ),
            (504, r#"{"message":"Timeout: Too large resource version: 9"}"#, VersionTooNew),
            (504, r#"{"message":"Timeout"}"#, Transport),
            (400, r#"{"message":"bad selector: too large resource version"}"#, Invalid),
            (401, "", Refused),
            (403, "{}", Refused),
            (404, "404 page not found\n", NotFound),
            (409, r#"{"reason":"AlreadyExists"}"#, AlreadyExists),
            (409, r#"{"reason":"Conflict"}"#, Conflict),
            (422, r#"{"details":null}"#, Invalid),
            (429, "[1]", Throttled),
            (503, "<html>", Transport),
        ] {
            let error = error_from_response(code, body.as_bytes());
            assert_eq!((error.kind(), error.code()), (kind, Some(code)), "{body}");
        }
    }

    #[test]
    fn a_status_gives_its_message_and_delay() {
        let body = b"{\n \"message\": \"wait\",\n \"details\": {\"retryAfterSeconds\": 3}\n}";
        let error = error_from_response(429, body);
        assert_eq!(error.to_string(), "wait (HTTP 429)");
        assert_eq!(error.retry_after(), Some(Duration::from_secs(3)));
        let a_day = error_from_response(429, br#"{"details":{"retryAfterSeconds":86400}}"#);
        assert_eq!(a_day.retry_after(), Some(Duration::from_secs(3600)));
    }

    #[test]
    fn a_page_becomes_one_short_line() {
        let page = format!("<h1>Bad\n  Gateway</h1>{}", "é".repeat(5000));
        let error = error_from_response(502, page.as_bytes());
        assert_eq!(error.message(), format!("<h1>Bad Gateway</h1>{}…", "é".repeat(180)));
    }
}
