//! The rules that a server checks before it stores an object.

use serde_json::Value;

use super::json::{fields, list, text};
use super::status::Cause;
use super::types::Type;

const MAX_ANNOTATIONS_SIZE: usize = 256 << 10;
/// The limit on the data of a ConfigMap or a Secret.
const MAX_DATA_SIZE: usize = 1 << 20;
/// The keys that a Secret of each type must have.
const SECRET_KEYS: [(&str, &str); 5] = [
    ("kubernetes.io/tls", "tls.crt"),
    ("kubernetes.io/tls", "tls.key"),
    ("kubernetes.io/ssh-auth", "ssh-privatekey"),
    ("kubernetes.io/dockercfg", ".dockercfg"),
    ("kubernetes.io/dockerconfigjson", ".dockerconfigjson"),
];

#[derive(Default)]
struct Causes(Vec<Cause>);

impl Causes {
    fn require(&mut self, holds: bool, reason: &str, field: &str, message: &str) {
        if !holds {
            self.0.push(Cause::new(reason, field, message));
        }
    }
}

/// Why a server would refuse to store `new`, in place of `old` if there is one.
///
/// Problems that `old` already had are ignored, since a test can `put` any object.
pub(crate) fn causes(of: &Type, old: Option<&Value>, new: &Value) -> Vec<Cause> {
    let mut causes = check_object(of, new);
    if let Some(old) = old {
        let earlier = check_object(of, old).0;
        causes.0.retain(|cause| !earlier.contains(cause));
        check_change(of, old, new, &mut causes);
    }
    causes.0
}

fn check_object(of: &Type, object: &Value) -> Causes {
    let mut causes = Causes::default();
    check_metadata(of, &object["metadata"], &mut causes);
    match &*of.name {
        "configmaps" | "secrets" => check_data(of, object, &mut causes),
        "leases.coordination.k8s.io" => {
            for (name, least) in [("leaseDurationSeconds", 1), ("leaseTransitions", 0)] {
                let holds = object["spec"][name].as_i64().is_none_or(|number| number >= least);
                let message = format!("must be at least {least}");
                causes.require(holds, "Invalid", &format!("spec.{name}"), &message);
            }
        }
        _ if of.is_builtin => {}
        _ => {
            let found = of.schema().violations(object).into_iter().map(|each| each.cause);
            causes.0.extend(found.filter(|cause| !cause.field.starts_with("metadata.")));
        }
    }
    causes
}

fn check_metadata(of: &Type, metadata: &Value, causes: &mut Causes) {
    let (name, prefix) = (text(&metadata["name"]), text(&metadata["generateName"]));
    let (is_name, rule) = name_rule(of);
    // A prefix may end in a dash, since random characters follow it.
    let masked = prefix
        .strip_suffix('-')
        .filter(|rest| !rest.is_empty())
        .map(|rest| format!("{}a", rest.strip_suffix(|_| true).unwrap_or(rest)));
    let is_prefix = prefix.is_empty() || is_name(masked.as_deref().unwrap_or(prefix));
    causes.require(is_prefix, "Invalid", "metadata.generateName", rule);
    let message = "name or generateName is required";
    causes.require(!name.is_empty(), "Required", "metadata.name", message);
    causes.require(name.is_empty() || is_name(name), "Invalid", "metadata.name", rule);

    for (key, value) in fields(&metadata["labels"]) {
        let holds = is_qualified_name(key) && (value == "" || is_label_value(text(value)));
        let message = format!("{key:?}: {value} is not a valid label");
        causes.require(holds, "Invalid", "metadata.labels", &message);
    }
    let mut size = 0;
    for (key, value) in fields(&metadata["annotations"]) {
        let (holds, message) = (is_qualified_name(&key.to_lowercase()), not_qualified(key));
        causes.require(holds, "Invalid", "metadata.annotations", &message);
        size += key.len() + text(value).len();
    }
    let message = "may not be more than 256 KiB";
    causes.require(size <= MAX_ANNOTATIONS_SIZE, "TooLong", "metadata.annotations", message);

    let needs_domain =
        of.is_builtin && !matches!(of.api.plural(), "leases" | "customresourcedefinitions");
    for (index, name) in list(&metadata["finalizers"]).iter().map(text).enumerate() {
        let message = not_qualified(name);
        causes.require(is_qualified_name(name), "Invalid", "metadata.finalizers", &message);
        let is_standard = ["kubernetes", "orphan", "foregroundDeletion"].contains(&name);
        let (holds, field) = (name.contains('/'), format!("metadata.finalizers[{index}]"));
        let message = format!("{name:?} needs a domain, as in example.com/cleanup");
        causes.require(holds || is_standard || !needs_domain, "Invalid", &field, &message);
    }
    let owners = list(&metadata["ownerReferences"]);
    for name in ["apiVersion", "kind", "name", "uid"] {
        let holds = owners.iter().all(|owner| !text(&owner[name]).is_empty());
        let field = format!("metadata.ownerReferences.{name}");
        causes.require(holds, "Invalid", &field, "must not be empty");
    }
    let holds = owners.iter().filter(|owner| owner["controller"] == true).count() <= 1;
    causes.require(holds, "Invalid", "metadata.ownerReferences", "only one may be the controller");
}

fn check_data(of: &Type, object: &Value, causes: &mut Causes) {
    let (is_secret, mut size) = (&*of.name == "secrets", 0);
    for (map, is_base64) in [("data", is_secret), ("binaryData", true)] {
        for (key, value) in fields(&object[map]) {
            let field = format!("{map}[{key}]");
            let is_key = is_made_of(key, 253, "-_.") && key != "." && !key.starts_with("..");
            let message = "a key must consist of letters, digits, '-', '_' and '.'";
            causes.require(is_key, "Invalid", &field, message);
            let is_unique = map != "data" || object["binaryData"].get(key).is_none();
            causes.require(is_unique, "Invalid", &field, "the key is also in binaryData");
            let value = text(value);
            size += if is_base64 { value.trim_end_matches('=').len() * 3 / 4 } else { value.len() };
        }
    }
    let field = if is_secret { "data" } else { "[]" };
    causes.require(size <= MAX_DATA_SIZE, "TooLong", field, "may not be more than 1 MiB");
    for (_, key) in SECRET_KEYS.iter().filter(|(kind, _)| object["type"] == *kind) {
        let (holds, field) = (object["data"].get(key).is_some(), format!("data[{key}]"));
        causes.require(holds, "Required", &field, "a Secret of this type needs it");
    }
}

fn check_change(of: &Type, old: &Value, new: &Value, causes: &mut Causes) {
    let (before, after) = (&old["metadata"], &new["metadata"]);
    for name in ["uid", "deletionTimestamp"] {
        let is_ignored = name == "deletionTimestamp" && before[name].is_string();
        let holds = is_ignored || after[name].is_null() || after[name] == before[name];
        causes.require(holds, "Invalid", &format!("metadata.{name}"), "field is immutable");
    }
    let is_old = |finalizer| list(&before["finalizers"]).contains(finalizer);
    let holds =
        before["deletionTimestamp"].is_null() || list(&after["finalizers"]).iter().all(is_old);
    let message = "no finalizer can be added to an object that is being deleted";
    causes.require(holds, "Forbidden", "metadata.finalizers", message);
    if &*of.name == "secrets" && old["type"].is_string() {
        causes.require(new["type"] == old["type"], "Invalid", "type", "field is immutable");
    }
    if matches!(&*of.name, "configmaps" | "secrets") && old["immutable"] == true {
        for name in ["immutable", "data", "binaryData"] {
            let message = "field is immutable when `immutable` is set";
            causes.require(new[name] == old[name], "Forbidden", name, message);
        }
    }
}

/// The test for the names of a type's objects, and that rule in words.
fn name_rule(of: &Type) -> (fn(&str) -> bool, &'static str) {
    let is_lenient = match of.is_builtin {
        true => of.api.group().starts_with("rbac.") || of.api.plural() == "events",
        // This may be one of Kubernetes' own types, whose rule we do not know.
        false => of.api.group().ends_with(".k8s.io"),
    };
    match &*of.name {
        "namespaces" | "services" | "statefulsets.apps" => (
            |name| name.len() <= 63 && is_dns_label(name),
            "must be at most 63 lowercase letters, digits and inner '-'",
        ),
        _ if is_lenient => (is_path_segment, "may not be '.' or '..', or contain '/' or '%'"),
        _ => {
            (is_dns_subdomain, "must be at most 253 lowercase letters, digits and inner '-' or '.'")
        }
    }
}

pub(crate) fn is_path_segment(name: &str) -> bool {
    name != "." && name != ".." && !name.contains(['/', '%'])
}

/// Whether `text` is up to `limit` letters, digits and characters of `others`, and is not empty.
fn is_made_of(text: &str, limit: usize, others: &str) -> bool {
    (1..=limit).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn is_dns_label(text: &str) -> bool {
    is_made_of(text, 253, "-") && text.trim_matches('-') == text.to_ascii_lowercase()
}

fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_label_value(text: &str) -> bool {
    is_made_of(text, 63, "-_.") && text.trim_matches(['-', '_', '.']) == text
}

fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => is_dns_subdomain(domain) && is_label_value(name),
        None => is_label_value(text),
    }
}

fn not_qualified(name: &str) -> String {
    format!("{name:?} is not a name such as my-name or example.com/my-name")
}
