//! Answers discovery requests from the registry.

use serde_json::{Value, json};

use super::registry::Registry;
use super::types::Type;

/// The document at a path such as `/apis/apps/v1`. Every logical cluster has the same types.
pub(crate) fn document(registry: &Registry, path: &str) -> Option<Value> {
    let types = registry.0.iter().map(|each| &**each);
    match path.splitn(3, '/').collect::<Vec<_>>()[1..] {
        [_, name] => resource_list(types.filter(|of| of.api.api_version() == name).collect()),
        ["api"] => Some(aggregated(types.filter(|of| of.api.group().is_empty()))),
        _ => Some(aggregated(types.filter(|of| !of.api.group().is_empty()))),
    }
}

/// Groups types by a name, in the order in which each name first appears.
fn grouped<'a>(
    types: impl IntoIterator<Item = &'a Type>,
    name: impl Fn(&'a Type) -> &'a str,
) -> Vec<(&'a str, Vec<&'a Type>)> {
    let mut groups: Vec<(&str, Vec<&Type>)> = Vec::new();
    for of in types {
        match groups.iter_mut().find(|(group, _)| *group == name(of)) {
            Some((_, members)) => members.push(of),
            None => groups.push((name(of), vec![of])),
        }
    }
    groups
}

fn aggregated<'a>(types: impl Iterator<Item = &'a Type>) -> Value {
    let resource = |of: &Type| {
        let api = &of.api;
        json!({
            "resource": api.plural(), "singularResource": api.singular(),
            "responseKind": {"group": api.group(), "version": api.version(), "kind": api.kind()},
            "scope": if of.is_namespaced() { "Namespaced" } else { "Cluster" },
            "shortNames": api.short_names(), "verbs": api.verbs(),
            "categories": api.categories(),
        })
    };
    let version = |(version, types): (&str, Vec<&Type>)| {
        let resources: Vec<_> = types.into_iter().map(resource).collect();
        json!({"version": version, "resources": resources, "freshness": "Current"})
    };
    let group = |(name, types): (&str, Vec<&Type>)| {
        let versions = grouped(types, |of| of.api.version());
        let versions: Vec<_> = versions.into_iter().map(version).collect();
        json!({"metadata": {"name": name}, "versions": versions})
    };
    let items: Vec<_> = grouped(types, |of| of.api.group()).into_iter().map(group).collect();
    json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "items": items})
}

fn resource_list(types: Vec<&Type>) -> Option<Value> {
    let resource = |of: &&Type| {
        let api = &of.api;
        json!({
            "name": api.plural(), "singularName": api.singular(), "kind": api.kind(),
            "namespaced": of.is_namespaced(), "shortNames": api.short_names(), "verbs": api.verbs(),
            "categories": api.categories(),
        })
    };
    let (api_version, resources) = (types.first()?.api.api_version(), types.iter().map(resource));
    let resources: Vec<_> = resources.collect();
    Some(json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}))
}
