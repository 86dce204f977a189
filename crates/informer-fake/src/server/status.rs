//! The failures that a server answers with, each with the `Status` that a real one sends.

use informer_api::for_fake::qualified;
use informer_api::{ApiResource, RawResponse};
use informer_core::{Error, ErrorKind};
use serde_json::{Value, json};

/// One entry of a `Status`'s `details.causes`.
#[derive(PartialEq)]
pub(crate) struct Cause {
    pub(crate) reason: String,
    pub(crate) field: String,
    pub(crate) message: String,
}

impl Cause {
    /// A problem with a field's value. `reason` is the part after `FieldValue`, such as `Required`.
    pub(crate) fn new(reason: &str, field: &str, message: &str) -> Self {
        Self { reason: format!("FieldValue{reason}"), field: field.into(), message: message.into() }
    }
}

/// The body that a failure is answered with.
struct FailureBody(String);

pub(crate) fn status(code: u16, message: &str) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        405 => "MethodNotAllowed",
        409 => "Conflict",
        410 => "Expired",
        415 => "UnsupportedMediaType",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code,
    })
}

/// A failure that is answered with this code and a `Status`.
pub(crate) fn failure(code: u16, message: &str) -> Error {
    failure_with(code, message, json!({}))
}

/// Like [`failure`], with more members in the `Status`. A null removes one.
fn failure_with(code: u16, message: &str, members: Value) -> Error {
    let mut body = status(code, message);
    json_patch::merge(&mut body, &members);
    let error = Error::new(ErrorKind::Transport, message).with_code(code);
    error.with_extension(FailureBody(body.to_string()))
}

/// The response for a [`failure`]. Any other error stands for a failure of the connection.
pub(crate) fn failure_response(error: Error) -> Result<RawResponse, Error> {
    let Some((code, FailureBody(body))) = error.code().zip(error.extension()) else {
        return Err(error);
    };
    let delay = error.retry_after().map(|delay| delay.as_secs_f64().to_string());
    let response = RawResponse::new(code, body.clone());
    Ok(delay.iter().fold(response, |response, delay| response.with_header("retry-after", delay)))
}

/// A server answers an unknown path in plain text.
pub(crate) fn page_not_found() -> Error {
    failure(404, "404 page not found").with_extension(FailureBody("404 page not found\n".into()))
}

pub(crate) fn no_such_resource() -> Error {
    failure(404, "the server could not find the requested resource")
}

pub(crate) fn no_strategic_merge() -> Error {
    failure(415, "a custom resource does not accept a strategic merge patch")
}

pub(crate) fn no_streaming_lists() -> Error {
    let why =
        "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled";
    failure_with(422, why, json!({"details": {"causes": [{"field": "sendInitialEvents"}]}}))
}

/// A 500 with no `reason`, which a server sends for an error that it has not classified.
pub(crate) fn unclassified(message: &str) -> Error {
    failure_with(500, message, json!({"reason": null}))
}

/// The `details` that name an object. In `kind` a server puts either the kind or the plural.
pub(crate) fn details(group: &str, kind: &str, name: &str) -> Value {
    let members = [("group", group), ("kind", kind), ("name", name)].into_iter();
    members.filter(|(_, value)| !value.is_empty()).collect()
}

pub(crate) fn not_found(api: &ApiResource, name: &str) -> Error {
    let details = details(api.group(), api.plural(), name);
    failure_with(404, &format!("{api} {name:?} not found"), json!({"details": details}))
}

pub(crate) fn already_exists(api: &ApiResource, name: &str, is_deleting: bool) -> Error {
    let note = if is_deleting { "object is being deleted: " } else { "" };
    let details = details(api.group(), api.plural(), name);
    let members = json!({"reason": "AlreadyExists", "details": details});
    failure_with(409, &format!("{note}{api} {name:?} already exists"), members)
}

pub(crate) fn conflict(group: &str, kind: &str, name: &str, why: &str) -> Error {
    let resource = qualified(kind, group);
    let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
    failure_with(409, &message, json!({"details": details(group, kind, name)}))
}

pub(crate) fn apply_conflict(causes: &[Cause]) -> Error {
    with_causes(409, "Apply failed with conflicts", json!({}), causes)
}

pub(crate) fn invalid(group: &str, kind: &str, name: &str, causes: &[Cause]) -> Error {
    let summary = format!("{} {name:?} is invalid", qualified(kind, group));
    with_causes(422, &summary, details(group, kind, name), causes)
}

/// A JSON patch with an operation that fails.
pub(crate) fn failed_patch(why: &str) -> Error {
    failure_with(422, why, json!({"details": {}}))
}

fn with_causes(code: u16, summary: &str, mut details: Value, causes: &[Cause]) -> Error {
    let json = |c: &Cause| json!({"reason": c.reason, "field": c.field, "message": c.message});
    details["causes"] = causes.iter().map(json).collect();
    failure_with(code, &format!("{summary}: {}", describe(causes)), json!({"details": details}))
}

pub(crate) fn describe(causes: &[Cause]) -> String {
    let line = |cause: &Cause| format!("{}: {}", cause.field, cause.message);
    causes.iter().map(line).collect::<Vec<_>>().join(", ")
}

pub(crate) fn reset() -> Error {
    Error::new(ErrorKind::Transport, "connection reset")
}
