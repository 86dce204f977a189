//! JSON as an API server writes it.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use informer_api::RawResponse;
use informer_core::{Error, ErrorKind};
use serde_json::{Value, json};

use super::registry::Type;
use super::storage::{Stored, remove};

/// The bytes of an answer.
pub(super) type Body = BoxStream<'static, Result<Bytes, Error>>;

/// A string's text, and nothing for anything else.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// An array's items, and none for anything else.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn status(code: u16, message: &str) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        405 => "MethodNotAllowed",
        409 => "Conflict",
        410 => "Expired",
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

/// The body that a failure is answered with.
struct FailureBody(String);

/// A failure that is answered with this code and a `Status`.
pub(super) fn failure(code: u16, message: &str) -> Error {
    failure_with(code, message, json!({}))
}

/// Like [`failure`], with more members in the `Status`, such as `reason` and `details`.
pub(super) fn failure_with(code: u16, message: &str, members: Value) -> Error {
    let mut body = status(code, message);
    json_patch::merge(&mut body, &members);
    let error = Error::new(ErrorKind::Transport, message).with_code(code);
    error.with_extension(FailureBody(body.to_string()))
}

/// A server answers an unknown path in plain text.
pub(super) fn page_not_found() -> Error {
    failure(404, "404 page not found").with_extension(FailureBody("404 page not found\n".into()))
}

pub(super) fn no_streaming_lists() -> Error {
    let why =
        "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled";
    failure_with(422, why, json!({"details": {"causes": [{"field": "sendInitialEvents"}]}}))
}

/// The response for a [`failure`]. Any other error stands for a failure of the connection.
pub(super) fn failure_response(error: Error) -> Result<RawResponse, Error> {
    let Some((code, FailureBody(body))) = error.code().zip(error.extension()) else {
        return Err(error);
    };
    let delay = error.retry_after().map(|delay| delay.as_secs_f64().to_string());
    let response = RawResponse::new(code, body.clone());
    Ok(delay.iter().fold(response, |response, delay| response.with_header("retry-after", delay)))
}

/// One line of a watch.
pub(super) fn event(change: &str, object: &Value) -> Bytes {
    format!("{{\"type\":\"{change}\",\"object\":{object}}}\n").into()
}

pub(super) fn too_old(version: u64, oldest: u64) -> Bytes {
    event("ERROR", &status(410, &format!("too old resource version: {version} ({oldest})")))
}

/// The form in which a request wants its objects.
#[derive(Clone, Copy)]
pub(super) struct Form<'a> {
    pub(super) of: &'a Type,
    pub(super) metadata_only: bool,
}

impl Form<'_> {
    fn type_names(&self) -> (&str, &str) {
        match self.metadata_only {
            true => ("meta.k8s.io/v1", "PartialObjectMetadata"),
            false => (self.of.api.api_version(), self.of.api.kind()),
        }
    }

    fn typed(&self, mut object: Value) -> Value {
        let (api_version, kind) = self.type_names();
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        object
    }

    pub(super) fn object(&self, stored: &Stored) -> Value {
        let mut object = self.typed(match self.metadata_only {
            true => json!({"metadata": stored.json["metadata"]}),
            false => stored.json.clone(),
        });
        if stored.is_corrupt {
            // Every informer reads the generation, whatever its type.
            object["metadata"]["generation"] = "corrupt".into();
        }
        object
    }

    pub(super) fn bookmark(&self, version: u64) -> Bytes {
        let metadata = json!({"resourceVersion": version.to_string()});
        event("BOOKMARK", &self.typed(json!({"metadata": metadata})))
    }

    pub(super) fn list_end(&self, version: u64) -> Bytes {
        let annotations = json!({"k8s.io/initial-events-end": "true"});
        let metadata = json!({"resourceVersion": version.to_string(), "annotations": annotations});
        event("BOOKMARK", &self.typed(json!({"metadata": metadata})))
    }

    pub(super) fn page(&self, objects: &[&Stored], version: u64, next: Option<String>) -> Bytes {
        let (api_version, kind) = self.type_names();
        let (api_version, kind) = (json!(api_version), json!(format!("{kind}List")));
        let mut items: Vec<Value> = objects.iter().map(|stored| self.object(stored)).collect();
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if !self.of.is_builtin && !self.metadata_only {
            // A custom resource's list has sorted keys, so its version comes last.
            metadata["continue"] = next.unwrap_or_default().into();
            let front = format!(r#""apiVersion":{api_version},"items":{}"#, Value::from(items));
            return format!("{{{front},\"kind\":{kind},\"metadata\":{metadata}}}\n").into();
        }
        if let Some(next) = next {
            metadata["continue"] = next.into();
        }
        for item in items.iter_mut().filter(|_| !self.metadata_only) {
            remove(item, "apiVersion");
            remove(item, "kind");
        }
        let items = if self.metadata_only && items.is_empty() { Value::Null } else { items.into() };
        let front = format!(r#""kind":{kind},"apiVersion":{api_version},"metadata":{metadata}"#);
        format!("{{{front},\"items\":{items}}}\n").into()
    }
}
