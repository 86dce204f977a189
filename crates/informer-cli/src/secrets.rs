//! Hides the content of Secrets from the output that people read.

use std::borrow::Cow;

use crate::json::Json;

pub(crate) const RESOURCE: &str = "secrets";
/// What is shown in place of a value.
pub(crate) const HIDDEN: &str = "(hidden)";
/// The members of a Secret, beside its metadata, that say nothing about its content.
const PUBLIC: [&str; 4] = ["type", "kind", "apiVersion", "immutable"];

/// Whether the field at `path` may hold a Secret's content. Tools copy that into annotations too.
pub(crate) fn may_be_in(path: &str) -> bool {
    !path.starts_with("metadata.") && !PUBLIC.contains(&path)
        || path.starts_with("metadata.annotations")
}

/// The JSON of a Secret with its content hidden. The names of the hidden values stay.
pub(crate) fn hide(secret: Json<'_>) -> String {
    secret.with_members(|name, value| {
        Some(match name {
            "metadata" => Cow::Owned(value.with_members(|name, value| {
                Some(if name == "annotations" { hide_all(value) } else { value.text().into() })
            })),
            _ if PUBLIC.contains(&name) => value.text().into(),
            _ => hide_all(value),
        })
    })
}

fn hide_all(value: Json<'_>) -> Cow<'static, str> {
    let hidden = Cow::from(format!("\"{HIDDEN}\""));
    if value.is_object() { value.with_members(|_, _| Some(hidden.clone())).into() } else { hidden }
}
