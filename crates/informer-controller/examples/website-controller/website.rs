//! The `Website` type and its definition.

use std::time::Duration;

use informer_controller::Condition;
use informer_http::{Error, Factory, OnConflict, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const MANAGER: &str = "website-controller";
const DEFINITION: &str = "websites.example.com";

#[derive(Deserialize, Serialize)]
pub(crate) struct Website {
    pub(crate) spec: Spec,
    #[serde(default)]
    pub(crate) status: Status,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Spec {
    pub(crate) image: String,
    pub(crate) replicas: Option<i32>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) observed_generation: Option<i64>,
    pub(crate) conditions: Vec<Condition>,
}

pub(crate) fn websites() -> Resource<Website> {
    Resource::new("example.com/v1", "websites").kind("Website")
}

/// Applies the definition and waits until the server serves it.
pub(crate) async fn install(factory: &Factory) -> Result<(), Error> {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let condition = json!({"type": "object", "required": ["type", "status"], "properties": {
        "type": text, "status": text, "reason": text, "message": text,
        "observedGeneration": number, "lastTransitionTime": text,
    }});
    let schema = json!({"type": "object", "required": ["spec"], "properties": {
        "spec": {"type": "object", "required": ["image"], "properties": {
            "image": {"type": "string", "minLength": 1},
            "replicas": {"type": "integer", "format": "int32", "minimum": 0},
        }},
        "status": {"type": "object", "properties": {
            "observedGeneration": number,
            "conditions": {"type": "array", "items": condition},
        }},
    }});
    let definition = json!({"kind": "CustomResourceDefinition", "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Website", "plural": "websites"},
        "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": schema},
            "subresources": {"status": {}},
        }],
    }});
    let resource = Resource::<Value>::new("apiextensions.k8s.io/v1", "customresourcedefinitions")
        .cluster_scoped()
        .name(DEFINITION);
    let definitions = factory.writer(resource.clone(), MANAGER);
    definitions.apply(DEFINITION, &definition, OnConflict::Force).await?;

    let store = factory.informer(resource.clone()).store();
    let established = store.wait_for(DEFINITION, Duration::from_secs(60), |definition| {
        let mut conditions = definition["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|each| each["type"] == "Established" && each["status"] == "True")
    });
    established.await?;
    factory.remove(&resource);
    Ok(())
}
