//! Strategic merge patches: like a merge patch, but some lists merge by item.

use serde_json::{Value, json};

use super::json::{fields, list, remove};
use super::schema::Schema;

/// Of the directives, this follows `$patch` and `$deleteFromPrimitiveList`, and ignores the rest.
pub(super) fn merge(schema: Schema<'_>, target: &mut Value, patch: &Value) {
    match patch {
        Value::Object(_) => merge_fields(schema, target, patch),
        Value::Array(items) if !schema.is_atomic(patch) => merge_items(schema, target, items),
        _ => *target = patch.clone(),
    }
}

fn merge_fields(schema: Schema<'_>, target: &mut Value, patch: &Value) {
    if !target.is_object() || patch.get("$patch").is_some_and(|it| it != "merge") {
        *target = json!({});
    }
    for (name, value) in fields(patch) {
        if let Some(name) = name.strip_prefix("$deleteFromPrimitiveList/") {
            if let Some(Value::Array(items)) = target.get_mut(name) {
                items.retain(|item| !list(value).contains(item));
            }
        } else if value.is_null() {
            remove(target, name);
        } else if !name.starts_with('$') {
            merge(schema.field(name), &mut target[name], value);
        }
    }
}

fn merge_items(schema: Schema<'_>, target: &mut Value, patches: &[Value]) {
    let is_replace = |patch: &Value| *patch == json!({"$patch": "replace"});
    let mut items = if patches.iter().any(is_replace) { Vec::new() } else { list(target).to_vec() };
    // A server puts a new item after the one before it in the patch, or else first.
    let mut next = 0;
    for patch in patches.iter().filter(|patch| !is_replace(patch)) {
        let found = items.iter().position(|item| schema.item_id(item) == schema.item_id(patch));
        if patch["$patch"] == "delete" {
            found.map(|index| items.remove(index));
            continue;
        }
        let index = found.unwrap_or(next.min(items.len()));
        if found.is_none() {
            items.insert(index, Value::Null);
        }
        merge(schema.items(), &mut items[index], patch);
        next = index + 1;
    }
    *target = items.into();
}
