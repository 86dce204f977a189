//! What an OpenAPI schema says about an object: which fields it may have, their types and defaults,
//! and how its lists merge.

use std::collections::HashSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::json::{fields, list, text};
use super::status::Cause;

const PRESERVES_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// Our own keyword, which marks the parts of an object that a server decodes into a Go type.
const IS_GO_TYPE: &str = "x-go-type";

/// The schemas of the lists that merge, by field name, for built-in types with no schema here.
static MERGING_LISTS: LazyLock<Value> = LazyLock::new(|| {
    let [by_name, by_type] = ["name", "type"].map(|key| {
        let mut schema = list_by(key);
        // A field of such a name need not be a list. In a CRD, it can be the schema of one.
        schema[PRESERVES_UNKNOWN] = true.into();
        schema
    });
    json!({
        "containers": by_name, "initContainers": by_name, "env": by_name, "volumes": by_name,
        "conditions": by_type,
    })
});

fn list_by(key: &str) -> Value {
    json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})
}

fn map_of(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

/// The schema of a built-in type. Only ConfigMap, Secret and Lease have a complete one.
pub(crate) fn of_builtin(kind: &str) -> Value {
    let (texts, flag) = (map_of(json!({"type": "string"})), json!({"type": "boolean"}));
    let bytes = map_of(json!({"type": "string", "format": "byte"}));
    // A nullable field is a pointer in Go, so it keeps an empty value.
    let name = json!({"type": "string", "nullable": true});
    let (time, count) =
        (json!({"type": "string", "format": "micro-time"}), json!({"type": "integer"}));
    let properties = match kind {
        "ConfigMap" => json!({"data": texts, "binaryData": bytes, "immutable": flag}),
        "Secret" => json!({
            "data": bytes, "stringData": texts, "immutable": flag,
            "type": {"type": "string", "default": "Opaque"},
        }),
        "Lease" => json!({"spec": {"type": "object", "default": {}, "properties": {
            "holderIdentity": name, "acquireTime": time, "renewTime": time,
            "leaseDurationSeconds": count, "leaseTransitions": count,
            "preferredHolder": name, "strategy": name,
        }}}),
        _ => return with_metadata(json!({IS_GO_TYPE: true, PRESERVES_UNKNOWN: true})),
    };
    with_metadata(json!({IS_GO_TYPE: true, "properties": properties}))
}

/// Adds the fields that every object has to a schema. Without a schema, any other field is allowed.
pub(crate) fn with_metadata(schema: Value) -> Value {
    let mut schema = if schema.is_object() { schema } else { json!({PRESERVES_UNKNOWN: true}) };
    let (string, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let mut owners = list_by("uid");
    owners["type"] = "array".into();
    owners["items"] = json!({"x-kubernetes-map-type": "atomic", PRESERVES_UNKNOWN: true});
    let metadata = json!({IS_GO_TYPE: true, "type": "object", "properties": {
        "name": string, "generateName": string, "namespace": string, "selfLink": string,
        "uid": string, "resourceVersion": string, "generation": number, "managedFields": null,
        "creationTimestamp": string, "deletionTimestamp": string,
        "deletionGracePeriodSeconds": number, "ownerReferences": owners,
        "labels": map_of(string.clone()), "annotations": map_of(string.clone()),
        "finalizers": {"type": "array", "x-kubernetes-list-type": "set", "items": string},
    }});
    let common = json!({"properties": {"apiVersion": string, "kind": string, "metadata": null}});
    json_patch::merge(&mut schema, &common);
    schema["properties"]["metadata"] = metadata;
    schema
}

/// The schema of one value in an object. A `null` node allows anything.
#[derive(Clone, Copy)]
pub(crate) struct Schema<'a> {
    node: &'a Value,
    is_go_type: bool,
}

/// A place where an object does not fit its schema.
pub(crate) struct Violation {
    pub(crate) cause: Cause,
    /// A server cannot decode the object, so it does not get as far as validating it.
    pub(crate) fails_decoding: bool,
    /// A server cannot tell which fields the object sets, so it cannot apply it.
    pub(crate) fails_applying: bool,
}

impl<'a> Schema<'a> {
    pub(crate) fn new(node: &'a Value) -> Self {
        Self { node, is_go_type: node[IS_GO_TYPE] == true }
    }

    fn child(self, node: &'a Value) -> Self {
        Self { node, is_go_type: self.is_go_type || node[IS_GO_TYPE] == true }
    }

    pub(crate) fn items(self) -> Self {
        self.child(&self.node["items"])
    }

    /// The schema of a field, or `None` if the field is not allowed.
    fn known_field(self, name: &str) -> Option<Self> {
        let is_embedded = self.node["x-kubernetes-embedded-resource"] == true
            && ["apiVersion", "kind", "metadata"].contains(&name);
        let others = &self.node["additionalProperties"];
        let allows_any = !self.node.is_object() || self.node[PRESERVES_UNKNOWN] == true;
        Some(self.child(match self.node["properties"].get(name) {
            _ if is_embedded => &Value::Null,
            Some(node) => node,
            None if others.is_object() => others,
            None if allows_any && self.is_go_type => &MERGING_LISTS[name],
            None if allows_any || *others == true => &Value::Null,
            None => return None,
        }))
    }

    pub(crate) fn field(self, name: &str) -> Self {
        self.known_field(name).unwrap_or(self.child(&Value::Null))
    }

    /// Whether `name` is a field of a struct, as opposed to a key in a map.
    pub(crate) fn declares(self, name: &str) -> bool {
        self.node["properties"].get(name).is_some()
            || (self.is_go_type && !self.node["additionalProperties"].is_object())
    }

    /// Whether an apply treats `value` as one field, and so never merges its parts.
    pub(crate) fn is_atomic(self, value: &Value) -> bool {
        match value {
            Value::Object(_) => self.node["x-kubernetes-map-type"] == "atomic",
            Value::Array(_) => !matches!(text(&self.node["x-kubernetes-list-type"]), "map" | "set"),
            _ => true,
        }
    }

    /// What identifies an item of a list that merges, as a server prints it: `[name="web"]` in a
    /// map list, and `[="web"]` in a set.
    pub(crate) fn item_id(self, item: &Value) -> String {
        let key = |name| {
            let default = &self.items().field(name).node["default"];
            format!("{name}={}", item.get(name).unwrap_or(default))
        };
        let names = list(&self.node["x-kubernetes-list-map-keys"]).iter().map(text);
        let mut keys: Vec<String> = names.map(key).collect();
        keys.sort();
        if keys.is_empty() { format!("[={item}]") } else { format!("[{}]", keys.join(",")) }
    }

    /// Removes what a server drops as it decodes: unknown fields, nulls, and the empty values that
    /// Go leaves out.
    pub(crate) fn prune(self, value: &mut Value) {
        for item in value.as_array_mut().into_iter().flatten() {
            self.items().prune(item);
        }
        let Value::Object(fields) = value else { return };
        fields.retain(|name, value| {
            let Some(field) = self.known_field(name) else { return false };
            field.prune(value);
            let is_plain = !field.node["type"].is_null() && field.node["nullable"] != true;
            if !field.is_go_type {
                return !(is_plain && value.is_null());
            }
            if !self.declares(name) {
                // Go reads a null in a map as the empty string.
                *value = if value.is_null() { "".into() } else { value.take() };
                return true;
            }
            let is_empty = [json!(""), json!({}), json!([])].contains(value);
            !(value.is_null() || (is_plain && is_empty && field.has_type_of(value)))
        });
    }

    /// Gives each missing field its default.
    pub(crate) fn fill_defaults(self, value: &mut Value) {
        for item in value.as_array_mut().into_iter().flatten() {
            self.items().fill_defaults(item);
        }
        let Value::Object(object) = value else { return };
        for (name, field) in fields(&self.node["properties"]) {
            let is_missing = |value: &Value| value.is_null() && field["nullable"] != true;
            if !field["default"].is_null() && object.get(name).is_none_or(is_missing) {
                object.insert(name.clone(), field["default"].clone());
            }
        }
        for (name, value) in object {
            self.field(name).fill_defaults(value);
        }
    }

    fn has_type_of(self, value: &Value) -> bool {
        match text(&self.node["type"]) {
            "object" => value.is_object(),
            "array" => value.is_array(),
            "string" => value.is_string(),
            "boolean" => value.is_boolean(),
            "number" => value.is_number(),
            "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            _ if self.node["x-kubernetes-int-or-string"] == true => {
                value.is_i64() || value.is_string()
            }
            _ => true,
        }
    }

    /// Every place where `value` does not fit. Messages never quote a value, which may be a secret.
    pub(crate) fn violations(self, value: &Value) -> Vec<Violation> {
        let mut found = Vec::new();
        self.check(value, "", &mut found);
        found
    }

    fn check(self, value: &Value, path: &str, found: &mut Vec<Violation>) {
        let node = self.node;
        let mut report = |reason, path: &str, message: &str, fails_applying| {
            let fails_decoding = self.is_go_type && reason != "Duplicate";
            let cause = Cause::new(reason, path.trim_start_matches('.'), message);
            found.push(Violation { cause, fails_decoding, fails_applying });
        };
        if value.is_null() && (self.is_go_type || node["nullable"] == true) {
            return;
        }
        if !self.has_type_of(value) {
            let message = format!("must be of type {}", node["type"]);
            // An apply allows a null anywhere, and does not tell integers from other numbers.
            let is_close = value.is_null() || (value.is_number() && node["type"] == "integer");
            report("TypeInvalid", path, &message, self.is_go_type || !is_close);
        }
        if self.is_go_type && !has_format(text(value), text(&node["format"])) {
            report("Invalid", path, &format!("must have the format {}", node["format"]), false);
        }
        if node["enum"].is_array() && !list(&node["enum"]).contains(value) {
            report("NotSupported", path, &format!("must be one of {}", node["enum"]), false);
        }
        let length = value.as_str().map(|text| text.chars().count() as f64);
        let count = value.as_array().map(|items| items.len() as f64);
        for (size, lower, upper, too_large) in [
            (value.as_f64(), "minimum", "maximum", "Invalid"),
            (length, "minLength", "maxLength", "TooLong"),
            (count, "minItems", "maxItems", "TooMany"),
        ] {
            if size.zip(node[lower].as_f64()).is_some_and(|(size, limit)| size < limit) {
                report("Invalid", path, &format!("its {lower} is {}", node[lower]), false);
            }
            if size.zip(node[upper].as_f64()).is_some_and(|(size, limit)| size > limit) {
                report(too_large, path, &format!("its {upper} is {}", node[upper]), false);
            }
        }
        let mut ids = HashSet::new();
        for (index, item) in list(value).iter().enumerate() {
            if !self.is_atomic(value) && !ids.insert(self.item_id(item)) {
                report("Duplicate", &format!("{path}[{index}]"), "repeats an earlier item", true);
            }
        }
        for name in list(&node["required"]).iter().map(text) {
            if value.is_object() && value.get(name).is_none() {
                report("Required", &format!("{path}.{name}"), "is required", false);
            }
        }
        for (name, _) in fields(value).filter(|(name, _)| self.known_field(name).is_none()) {
            report("Forbidden", &format!("{path}.{name}"), "is not declared in the schema", true);
        }
        for (name, value) in fields(value) {
            self.field(name).check(value, &format!("{path}.{name}"), found);
        }
        for (index, item) in list(value).iter().enumerate() {
            self.items().check(item, &format!("{path}[{index}]"), found);
        }
    }
}

fn has_format(text: &str, format: &str) -> bool {
    match format {
        "byte" => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok(),
        // RFC 3339 with exactly six digits after the point.
        "micro-time" => {
            let shape = text.replace(|c: char| c.is_ascii_digit(), "0");
            let zone = shape.strip_prefix("0000-00-00T00:00:00.000000");
            matches!(zone, Some("Z" | "+00:00" | "-00:00"))
        }
        _ => true,
    }
}
