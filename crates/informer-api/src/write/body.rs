//! Turns the caller's value into the body of a request.

use bytes::Bytes;
use informer_core::{Error, Key};
use serde::Serialize;
use serde_json::Value;

use super::request::Operation;
use crate::failure::invalid;
use crate::resource::Spec;

/// Serializes `body`. If the operation takes a whole object, this fills in what the resource and
/// the key say about it.
pub(super) fn encode(
    body: &impl Serialize,
    operation: Operation,
    subresource: Option<&str>,
    spec: &Spec,
    key: &Key,
) -> Result<Bytes, Error> {
    let not_json = |error| invalid(format!("the body is not JSON: {error}"));
    let mut body = serde_json::to_value(body).map_err(not_json)?;
    // The server would drop both fields as unknown, and an update would then empty the object.
    if body["header"]["key"].is_string() && body.get("value").is_some() && body["kind"].is_null() {
        return Err(invalid("the body is an `Object` with its header; pass its value, `&*object`"));
    }
    if subresource == Some("status") && misses_the_status(&body, operation) {
        return Err(invalid(
            "the server would ignore this body: the status must be an object under `status`",
        ));
    }
    if matches!(operation, Operation::Create | Operation::Update | Operation::Apply(_)) {
        // The other subresources have types of their own, such as `Scale`.
        complete(&mut body, matches!(subresource, None | Some("status")).then_some(spec), key)?;
    }
    match operation {
        Operation::Get => Ok(Bytes::new()),
        // The server would refuse this too, but its message does not say what is missing.
        Operation::Apply(_) if body["kind"].is_null() => {
            Err(invalid("the body has no `kind`; add one, or give the resource one"))
        }
        Operation::Apply(_) => Ok(escape_for_yaml(&body.to_string()).into()),
        _ => Ok(body.to_string().into()),
    }
}

/// The server reads the body of an apply as YAML, which refuses these characters or takes them for
/// line breaks. In JSON they can only be inside strings, where an escape means the same.
fn escape_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c as u32 {
            code @ (0x7f..=0x9f | 0x2028 | 0x2029 | 0xfeff | 0xfffe | 0xffff) => {
                escaped += &format!("\\u{code:04x}");
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Whether a write to the status subresource has its fields outside `status`.
fn misses_the_status(body: &Value, operation: Operation) -> bool {
    if operation == Operation::JsonPatch {
        let changes = || body.as_array().into_iter().flatten().filter(|it| it["op"] != "test");
        let is_ignored = |change: &Value| {
            let first = change["path"].as_str().and_then(|path| path.split('/').nth(1));
            first.is_some_and(|field| !matches!(field, "status" | "metadata"))
        };
        return changes().next().is_some() && changes().all(is_ignored);
    }
    // A whole object may have no status, as in an apply that gives up all of its fields.
    let is_expected = |name: &String| match &**name {
        "apiVersion" | "kind" | "metadata" => true,
        _ => name == "spec" && body["kind"].is_string(),
    };
    match body.get("status") {
        Some(status) => !status.is_object() && !status.is_null(),
        None => body.as_object().is_some_and(|fields| !fields.keys().all(is_expected)),
    }
}

fn complete(object: &mut Value, spec: Option<&Spec>, key: &Key) -> Result<(), Error> {
    let fields = object.as_object_mut().ok_or_else(|| invalid("the body is not an object"))?;
    if let Some(spec) = spec {
        fields.entry("apiVersion").or_insert_with(|| spec.collection.api_version().into());
        if let Some(kind) = &spec.kind {
            fields.entry("kind").or_insert_with(|| kind.as_str().into());
        }
    }
    let metadata = &mut object["metadata"];
    if !metadata.is_object() && !metadata.is_null() {
        return Err(invalid("the body's metadata is not an object"));
    }
    for (field, ours) in [("name", key.name()), ("namespace", key.namespace().unwrap_or(""))] {
        match metadata.get(field).and_then(Value::as_str).unwrap_or("") {
            given if given == ours => {}
            "" => metadata[field] = ours.into(),
            given => {
                return Err(invalid(format!("the body's {field} is {given:?}, not the key's")));
            }
        }
    }
    Ok(())
}
