//! The types that are served, and their coming and going.

use informer_fake::FakeCluster;
use serde_json::{Value, json};

use super::{Side, name, version};
use crate::rig::eventually;

on_both! {
    the_built_in_types_have_the_same_names_and_scopes: cached,
    a_type_that_goes_deletes_its_objects_ends_its_watches_and_is_not_found: cached,
}

async fn the_built_in_types_have_the_same_names_and_scopes(side: Side) {
    let catalog = FakeCluster::new().factory().discovery().catalog().await.unwrap();
    let built_in = catalog.preferred_resources();
    let mut count = 0;
    for wanted in built_in {
        let root = if wanted.group().is_empty() { "api" } else { "apis" };
        let served = side.get(&format!("/{root}/{}", wanted.api_version())).await.unwrap();
        let mut served = served["resources"].as_array().unwrap().iter();
        let found = served.find(|each| each["name"] == wanted.plural());
        let found = found.unwrap_or_else(|| panic!("{wanted} is not served"));
        let short_names = found.get("shortNames").cloned().unwrap_or(json!([]));
        let categories = found.get("categories").cloned().unwrap_or(json!([]));
        let is_namespaced = wanted.scope() == informer_fake::ResourceScope::Namespaced;
        assert_eq!(
            json!([found["kind"], found["namespaced"], short_names, categories]),
            json!([wanted.kind(), is_namespaced, wanted.short_names(), wanted.categories()]),
        );
        count += 1;
    }
    assert!(count > 30, "only {count} types");
}

async fn a_type_that_goes_deletes_its_objects_ends_its_watches_and_is_not_found(side: Side) {
    let widgets = side.widgets().await;
    let discovery = format!("/apis/{}", widgets.api_version);
    let resources = side.get(&discovery).await.unwrap()["resources"].take();
    let is_widgets = |each: &Value| each["name"] == "widgets" && each["kind"] == "Widget";
    assert!(resources.as_array().unwrap().iter().any(is_widgets), "{resources}");

    let made = side.create(&widgets, "a", json!({})).await;
    let mut watch = side.watch(&widgets, &format!("resourceVersion={}", version(&made))).await;
    side.uninstall(&widgets).await;
    assert_eq!(name(&watch.expect("DELETED").await), "a");
    assert_eq!(watch.next().await, None);
    for target in [&widgets.path, &discovery] {
        eventually("the type is not found", async || side.get(target).await == Err(404)).await;
    }
}
