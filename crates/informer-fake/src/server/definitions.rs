//! What a `CustomResourceDefinition` means to the cluster.

use std::sync::Arc;

use informer_api::{ApiResource, ResourceScope};
use informer_core::Error;
use serde_json::{Value, json};

use super::json::{list, text};
use super::schema::with_metadata;
use super::status::failure;
use super::types::Type;

pub(crate) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// Validates a CRD, and marks it as established at once unless it has conditions of its own.
pub(crate) fn admit(definition: &mut Value) -> Result<(), Error> {
    let (spec, name) = (&definition["spec"], text(&definition["metadata"]["name"]));
    let (group, names) = (text(&spec["group"]), spec["names"].clone());
    if name != format!("{}.{group}", text(&names["plural"])) || text(&names["kind"]).is_empty() {
        let rule = "needs spec.names.kind, and the name spec.names.plural + \".\" + spec.group";
        return Err(failure(422, &format!("the CustomResourceDefinition {name:?} {rule}")));
    }
    if !definition["status"].is_object() {
        definition["status"] = json!({});
    }
    let status = &mut definition["status"];
    status["acceptedNames"] = names;
    if list(&status["conditions"]).is_empty() {
        let holds = |name| json!({"type": name, "status": "True"});
        status["conditions"] = json!([holds("NamesAccepted"), holds("Established")]);
    }
    Ok(())
}

/// The versions that a definition serves, the preferred one first.
pub(crate) fn served(definition: &Value) -> Vec<Arc<Type>> {
    let is_established = list(&definition["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == "Established" && condition["status"] == "True");
    let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
    let scope =
        if spec["scope"] == "Cluster" { ResourceScope::Cluster } else { ResourceScope::Namespaced };
    let mut versions: Vec<&Value> = list(&spec["versions"]).iter().collect();
    versions.retain(|version| is_established && version["served"] == true);
    versions.sort_by_key(|version| std::cmp::Reverse(priority(text(&version["name"]))));
    let describe = |version: &Value| {
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let api =
            ApiResource::new(&api_version, text(&names["plural"]), text(&names["kind"]), scope)
                .with_singular(text(&names["singular"]))
                .with_short_names(list(&names["shortNames"]).iter().map(text))
                .with_categories(list(&names["categories"]).iter().map(text));
        let fields = list(&version["selectableFields"]).iter();
        Arc::new(Type {
            has_status: version["subresources"]["status"].is_object(),
            scale: version["subresources"].get("scale").map(|scale| {
                ["specReplicasPath", "statusReplicasPath"]
                    .map(|it| text(&scale[it]).replace('.', "/"))
            }),
            fields: fields.map(|f| text(&f["jsonPath"]).trim_start_matches('.').into()).collect(),
            schema: with_metadata(version["schema"]["openAPIV3Schema"].clone()),
            ..Type::custom(api)
        })
    };
    versions.into_iter().map(describe).collect()
}

/// Ranks a version name: stable above beta above alpha, then by its numbers. Other names rank last.
fn priority(version: &str) -> Option<(u8, u32, u32)> {
    let version = version.strip_prefix('v')?;
    for (stage, word) in [(0, "alpha"), (1, "beta")] {
        if let Some((major, minor)) = version.split_once(word) {
            return Some((stage, major.parse().ok()?, minor.parse().ok()?));
        }
    }
    Some((2, version.parse().ok()?, 0))
}
