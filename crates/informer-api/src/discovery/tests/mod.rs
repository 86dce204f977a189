//! A scripted server and the documents that it serves.

mod fetching;
mod names;
mod serving;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use informer_core::{Error, ErrorKind};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::time::{Instant, sleep};

use super::*;
use crate::{Factory, RawRequest, RawResponse, Transport};

const LATENCY: Duration = Duration::from_millis(10);
/// As a status code: no answer ever comes.
const SILENCE: u16 = 0;

/// Answers by path, with what was set when the request arrived, or else with a 404.
#[derive(Default)]
struct Script {
    answers: Mutex<HashMap<String, (u16, String)>>,
    asked: Mutex<Vec<String>>,
}

#[async_trait]
impl Transport for Script {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let path = request.path_and_query();
        let answer = self.answers.lock().get(&path).cloned();
        self.asked.lock().push(path);
        sleep(LATENCY).await;
        match answer.unwrap_or((404, "404 page not found".to_owned())) {
            (SILENCE, _) => std::future::pending().await,
            (code, body) => Ok(RawResponse::new(code, body)),
        }
    }
}

impl Script {
    fn set(&self, path: &str, body: impl ToString) {
        self.answers.lock().insert(path.to_owned(), (200, body.to_string()));
    }

    fn fail(&self, path: &str, code: u16) {
        self.answers.lock().insert(path.to_owned(), (code, "no".to_owned()));
    }

    fn take_asked(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock())
    }
}

/// A server with aggregated discovery: pods, and these groups.
fn aggregated(groups: &[Value]) -> (Arc<Script>, Discovery) {
    let script = Arc::new(Script::default());
    let core = json!({"metadata": {}, "versions": [version("v1", &["Pod"])]});
    script.set("/api", group_list(&[core]));
    script.set("/apis", group_list(groups));
    (script.clone(), Factory::from_transport(script).discovery())
}

/// A server with legacy discovery: pods, and version `v1` of these groups, each with widgets.
fn legacy(groups: &[&str]) -> (Arc<Script>, Discovery) {
    let script = Arc::new(Script::default());
    script.set("/api", json!({"kind": "APIVersions", "versions": ["v1"]}));
    script.set("/api/v1", resource_list(&["Pod"]));
    let groups = groups.iter().map(|name| {
        script.set(&format!("/apis/{name}/v1"), resource_list(&["Widget"]));
        json!({"name": name, "versions": [{"version": "v1"}]})
    });
    script.set("/apis", json!({"kind": "APIGroupList", "groups": groups.collect::<Value>()}));
    (script.clone(), Factory::from_transport(script).discovery())
}

fn group_list(groups: &[Value]) -> Value {
    json!({"kind": "APIGroupDiscoveryList", "items": groups})
}

fn group(name: &str, versions: &[Value]) -> Value {
    json!({"metadata": {"name": name}, "versions": versions})
}

fn version(name: &str, kinds: &[&str]) -> Value {
    let resources = kinds.iter().map(|kind| {
        json!({"resource": plural(kind), "responseKind": {"kind": kind}, "scope": "Namespaced"})
    });
    json!({"version": name, "freshness": "Current", "resources": resources.collect::<Value>()})
}

fn stale(name: &str) -> Value {
    json!({"version": name, "freshness": "Stale"})
}

fn resource_list(kinds: &[&str]) -> Value {
    let resources =
        kinds.iter().map(|kind| json!({"name": plural(kind), "kind": kind, "namespaced": true}));
    json!({"kind": "APIResourceList", "resources": resources.collect::<Value>()})
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

fn path_of(resource: &ApiResource) -> String {
    format!("{}/{}", resource.api_version(), resource.plural())
}

fn paths(resources: Vec<&ApiResource>) -> Vec<String> {
    resources.into_iter().map(path_of).collect()
}

fn failures(catalog: &Catalog) -> Vec<(&str, ErrorKind)> {
    catalog.failures().into_iter().map(|(version, error)| (version, error.kind())).collect()
}
