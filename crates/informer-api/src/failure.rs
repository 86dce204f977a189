//! Turns a server's error response into an [`Error`].

use std::time::{Duration, SystemTime};

use informer_core::{Error, ErrorKind};
use serde::Deserialize;

/// How much of a server's text is repeated in an error, in characters.
const MESSAGE_LIMIT: usize = 2000;
/// The same for a body that is no `Status`, such as a proxy's HTML page.
const PAGE_LIMIT: usize = 200;

/// The `Status` object in which a server explains a failure. If the body is not a `Status`, every
/// field is `None`.
#[derive(Default, Deserialize)]
pub(crate) struct Status {
    message: Option<String>,
    reason: Option<String>,
    code: Option<u16>,
    details: Option<Details>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    name: Option<String>,
    causes: Option<Vec<Cause>>,
    retry_after_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct Cause {
    reason: Option<String>,
    field: Option<String>,
}

impl Status {
    /// The `Status` behind an error, if a server's answer caused it.
    pub(crate) fn of(error: &Error) -> Option<&Self> {
        error.extension()
    }

    /// The name of the object that the server looked for. It is `None` if the failure is about the
    /// path itself, such as a resource that is not served.
    pub(crate) fn object_name(&self) -> Option<&str> {
        self.details.as_ref()?.name.as_deref()
    }

    /// Whether the server says that it cannot serve streaming lists.
    pub(crate) fn lacks_streaming_lists(&self) -> bool {
        let is_parameter = |cause: &Cause| {
            matches!(cause.field.as_deref(), Some("sendInitialEvents" | "resourceVersionMatch"))
        };
        // A server whose etcd is too old fails after accepting the watch, and says why only in text.
        self.causes().any(is_parameter) || self.says("requestwatchprogress")
    }

    /// Whether a precondition failed because the name belongs to an object with another uid.
    pub(crate) fn is_other_uid(&self) -> bool {
        // Only the message tells this from a failed `resourceVersion` precondition: the reason and
        // the details are the same.
        self.code == Some(409)
            && (self.says("uid in the precondition") || self.says("uid in precondition"))
    }

    fn is_version_too_new(&self) -> bool {
        // Old servers say it only in text.
        self.causes().any(|cause| cause.reason.as_deref() == Some("ResourceVersionTooLarge"))
            || self.says("too large resource version")
    }

    fn causes(&self) -> impl Iterator<Item = &Cause> {
        self.details.iter().flat_map(|details| details.causes.iter().flatten())
    }

    /// Whether the message contains this text, ignoring case. This is the only place that searches
    /// a server's message, and it is only for facts that no typed field carries.
    fn says(&self, lower_case: &str) -> bool {
        self.message.as_ref().is_some_and(|text| text.to_ascii_lowercase().contains(lower_case))
    }
}

/// The error for a mistake by the caller.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// The error for a failure status. The body may be a `Status`, plain text, a proxy's page or empty.
pub(crate) fn error_from_response(code: u16, retry_after: Option<&str>, body: &[u8]) -> Error {
    let error = classify(Some(code), body);
    retry_after.and_then(delay).into_iter().fold(error, Error::with_retry_after)
}

/// The error for a `Status` that came inside a successful answer, as in a watch's ERROR event.
pub(crate) fn error_from_status(status: &[u8]) -> Error {
    classify(None, status)
}

/// Reads a `Retry-After` header, which is a number of seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        }
    }
}

fn classify(code: Option<u16>, body: &[u8]) -> Error {
    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let (code, reason) = (code.or(status.code), status.reason.as_deref().unwrap_or(""));
    let message = match status.message.as_deref().filter(|message| !message.is_empty()) {
        Some(message) => shorten(message, MESSAGE_LIMIT),
        None if !reason.is_empty() => shorten(reason, MESSAGE_LIMIT),
        None if body.trim_ascii().is_empty() => "the server gave no reason".to_owned(),
        None => {
            let text = String::from_utf8_lossy(body);
            shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), PAGE_LIMIT)
        }
    };
    let kind = match (code, reason) {
        (Some(500..) | None, _) if status.is_version_too_new() => ErrorKind::VersionTooNew,
        (Some(410), _) | (None, "Expired" | "Gone") => ErrorKind::Expired,
        (Some(300..400 | 401 | 403 | 407), _) => ErrorKind::Refused,
        (Some(404), _) => ErrorKind::NotFound,
        (Some(409), "AlreadyExists") => ErrorKind::AlreadyExists,
        (Some(409), _) => ErrorKind::Conflict,
        (Some(429), _) => ErrorKind::Throttled,
        (Some(400 | 405 | 406 | 413..=415 | 422 | 431), _) => ErrorKind::Invalid,
        _ => ErrorKind::Transport,
    };
    let error = code.into_iter().fold(Error::new(kind, message), Error::with_code);
    let seconds = status.details.as_ref().and_then(|details| details.retry_after_seconds);
    let error = seconds.map(Duration::from_secs).into_iter().fold(error, Error::with_retry_after);
    error.with_extension(status)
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
            let error = error_from_response(code, None, body.as_bytes());
            assert_eq!((error.kind(), error.code()), (kind, Some(code)), "{body}");
        }
    }

    #[test]
    fn a_status_gives_its_message_and_delay() {
        let body = b"{\n \"message\": \"wait\",\n \"details\": {\"retryAfterSeconds\": 3}\n}";
        let error = error_from_response(429, None, body);
        assert_eq!(error.to_string(), "wait (HTTP 429)");
        assert_eq!(error.retry_after(), Some(Duration::from_secs(3)));
        let a_day = error_from_response(429, None, br#"{"details":{"retryAfterSeconds":86400}}"#);
        assert_eq!(a_day.retry_after(), Some(Duration::from_secs(3600)));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_goes_before_the_bodys_delay() {
        let body = br#"{"details":{"retryAfterSeconds":3}}"#;
        let headers = ["7", "0.5", "Sun, 06 Nov 1994 08:49:37 GMT", "x", "-1", "NaN"];
        let delays = headers.map(|text| error_from_response(429, Some(text), body).retry_after());
        assert_eq!(
            delays.map(|delay| delay.unwrap().as_millis()),
            [7000, 500, 0, 3000, 3000, 3000]
        );
    }

    #[test]
    fn a_page_becomes_one_short_line() {
        let page = format!("<h1>Bad\n  Gateway</h1>{}", "é".repeat(5000));
        let error = error_from_response(502, None, page.as_bytes());
        assert_eq!(error.message(), format!("<h1>Bad Gateway</h1>{}…", "é".repeat(180)));
    }
}
