//! Tests of factories: shared informers, types that come and go, and many clusters.

mod cluster_set;
mod clusters;
mod discovering;
mod factory;
mod fallback;
mod freeing;
mod idle;
mod logical;
mod resource_sources;
mod subscribers;

use std::time::Duration;

use super::{NOTHING, SECOND, pod, pods};
use crate::*;

const MINUTE: Duration = Duration::from_secs(60);

fn object(api_version: &str, kind: &str, key: &str) -> Value {
    let mut object = pod(key);
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object
}

fn widget(version: &str, key: &str) -> Value {
    object(&format!("example.com/{version}"), "Widget", key)
}

fn widgets(version: &str) -> ApiResource {
    ApiResource::new(
        &format!("example.com/{version}"),
        "widgets",
        "Widget",
        ResourceScope::Namespaced,
    )
}

/// The CRD of widgets, serving these versions.
fn definition(versions: &[&str]) -> Value {
    let name = "widgets.example.com";
    let mut crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name);
    let versions: Vec<_> =
        versions.iter().map(|name| json!({"name": name, "served": true})).collect();
    let names = json!({"plural": "widgets", "kind": "Widget", "shortNames": ["wg"]});
    crd["spec"] = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions});
    crd
}

/// Sets up a discovering factory for everything in `example.com`.
fn custom(factory: &Factory) -> DiscoveringBuilder {
    factory.discovering().only(|resource| resource.group() == "example.com")
}

/// The queued events, without bookmarks, and with `widgets.example.com` cut to `widgets`.
fn heard<T>(events: &mut ResourceEvents<T>) -> Vec<String> {
    let lines =
        events.drain().into_iter().map(|event| event.to_string().replacen(".example.com:", ":", 1));
    lines.filter(|line| !line.contains("Bookmark")).collect()
}

/// The queued additions, modifications and deletions.
fn changes<T>(events: &mut ResourceEvents<T>) -> Vec<String> {
    let mut lines = heard(events);
    lines.retain(|line| {
        [": Added ", ": Modified ", ": Deleted "].iter().any(|word| line.contains(word))
    });
    lines
}

fn watches(cluster: &FakeCluster) -> Vec<String> {
    let mut open: Vec<_> = cluster.open_watches().iter().map(ToString::to_string).collect();
    open.sort();
    open
}

fn keys<T>(objects: &[Object<T>]) -> Vec<&str> {
    objects.iter().map(|object| object.key().as_str()).collect()
}

fn names<T: Send + Sync + 'static>(all: &DiscoveringFactory<T>) -> Vec<String> {
    let name =
        |(resource, _): (ApiResource, _)| format!("{} {}", resource.plural(), resource.version());
    all.informers().into_iter().map(name).collect()
}

async fn pass(cluster: &FakeCluster, time: Duration) {
    tokio::time::sleep(time).await;
    cluster.settle().await;
}
