//! Factories on real servers: discovery, types that come and go, and several clusters.

mod discovery;
mod kcp;
mod life_cycle;
mod many_types;
mod two_servers;

use informer_http::{Event, Factory, Kubeconfig, ResourceEvent, ResourceEvents};
use serde_json::{Value, json};

use crate::rig::{Client, PATIENCE, Server, User, eventually, unique};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A factory with the default settings.
async fn connect(server: &Server, user: &User) -> Factory {
    Kubeconfig::new().path(server.kubeconfig(user)).load().unwrap().connect().await.unwrap()
}

fn fresh_group() -> String {
    format!("{}.informer.test", unique("group"))
}

/// The versions of a CRD that serves these and stores the first.
fn versions(served: &[&str]) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == served[0], "schema": schema});
    served.iter().map(version).collect()
}

/// The CRD of a type that is in no namespace. Its plural is `kind` in lower case, and an `s`.
fn definition(group: &str, kind: &str, served: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let names = json!({"kind": kind, "plural": plural});
    let spec =
        json!({"group": group, "scope": "Cluster", "names": names, "versions": versions(served)});
    json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec})
}

/// Creates an object of such a type, as soon as the type is served.
async fn create(admin: &Client, api_version: &str, kind: &str, name: &str) {
    let path = format!("/apis/{api_version}/{}s", kind.to_lowercase());
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    eventually(&format!("{name} is in {path}"), async || {
        matches!(admin.send("POST", &path, Some(object.clone())).await, Ok((201 | 409, _)))
    })
    .await;
}

/// Asserts the next changes, each as `+plural key`, `~plural key` or `-plural key`. Which list or
/// watch finds a change is a race, and so is an error of a type that is starting or going.
async fn expect<T>(events: &mut ResourceEvents<T>, expected: &[&str]) {
    let mut heard = Vec::new();
    while heard.len() < expected.len() {
        let event = tokio::time::timeout(PATIENCE, events.recv()).await;
        let event = event.unwrap_or_else(|_| panic!("heard {heard:?}, wanted {expected:?}"));
        heard.extend(change(&event.unwrap()));
    }
    assert_eq!(heard, expected);
}

fn change<T>(event: &ResourceEvent<T>) -> Option<String> {
    let ResourceEvent::Of { resource, event, .. } = event else { return None };
    let sign = match event {
        Event::Added { .. } => '+',
        Event::Modified { .. } => '~',
        Event::Deleted { .. } => '-',
        _ => return None,
    };
    Some(format!("{sign}{} {}", resource.plural(), event.key()?))
}
