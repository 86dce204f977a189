//! One informer on a real server, as a program uses it.

mod examples;
mod following;
mod list_modes;
mod queries;
mod reads;
mod sources;

use std::path::Path;
use std::time::Duration;

use informer_http::{Event, Events, Factory, Kubeconfig, ListMode, Resource, Settings, Store};
use serde_json::{Value, json};
use xtask::User;

use crate::rig::{Client, Namespace, Server, eventually};

/// Generous, since the machine may be loaded. Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn quick_retries() -> Settings {
    Settings::default().backoff(Duration::from_millis(50), Duration::from_millis(500))
}

/// A factory that retries quickly.
pub(crate) async fn connect(kubeconfig: &Path) -> Factory {
    let config = Kubeconfig::new().path(kubeconfig).load().unwrap();
    config.connect().await.unwrap().settings(quick_retries())
}

/// A namespace of ConfigMaps, and a factory with a user of its own.
pub(crate) struct Scene {
    pub(crate) server: Server,
    pub(crate) admin: Client,
    pub(crate) user: User,
    pub(crate) namespace: Namespace,
    pub(crate) factory: Factory,
}

impl Scene {
    pub(crate) async fn on(server: Server) -> Self {
        let (admin, user) = (server.admin(), server.fresh_admin());
        let namespace = admin.namespace().await;
        let factory = connect(&server.kubeconfig(&user)).await.namespace(&namespace.name);
        Self { server, admin, user, namespace, factory }
    }

    /// One for the paged list and one for the streaming list.
    async fn on_both() -> [Self; 2] {
        let mut streaming = Self::on(Server::uncached()).await;
        streaming.factory =
            streaming.factory.settings(quick_retries().list_mode(ListMode::Streaming));
        [Self::on(Server::cached()).await, streaming]
    }

    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace.name)
    }

    pub(crate) async fn create(&self, name: &str, value: &str, labels: Value) -> Value {
        let object = json!({"metadata": {"name": name, "labels": labels}, "data": {"v": value}});
        self.admin.create(&self.namespace.path("configmaps"), object).await
    }

    pub(crate) async fn patch(&self, name: &str, patch: Value) -> Value {
        self.admin.patch(&self.namespace.path(&format!("configmaps/{name}")), patch).await
    }

    async fn set(&self, name: &str, value: &str) -> Value {
        self.patch(name, json!({"data": {"v": value}})).await
    }

    async fn delete(&self, name: &str) {
        self.admin.delete(&self.namespace.path(&format!("configmaps/{name}"))).await;
    }
}

pub(crate) fn configmaps() -> Resource<Value> {
    Resource::new("v1", "configmaps")
}

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

fn value(object: &Value) -> &str {
    object["data"]["v"].as_str().or(object["spec"]["v"].as_str()).unwrap()
}

/// Each object as `name=value`.
fn contents(store: &Store<Value>) -> Vec<String> {
    store.list().iter().map(|object| format!("{}={}", object.key().name(), value(object))).collect()
}

/// A change as `+a=1 initial`, `~a=1>2 watch` or `-a=2 relist`, or `synced`.
fn show(event: &Event<Value>) -> Option<String> {
    let (name, cause) = (event.key().map(|key| key.name()), event.cause());
    let (sign, values) = match event {
        Event::Added { object, .. } => ('+', value(object).to_owned()),
        Event::Modified { old, new, .. } => ('~', format!("{}>{}", value(old), value(new))),
        Event::Deleted { last, .. } => ('-', value(last).to_owned()),
        Event::Synced => return Some("synced".to_owned()),
        _ => return None,
    };
    Some(format!("{sign}{}={values} {}", name?, cause?))
}

/// Asserts the next changes. Bookmarks and errors come when they will, and are passed over.
pub(crate) async fn expect(events: &mut Events<Value>, expected: &[&str]) {
    let mut heard = Vec::new();
    while heard.len() < expected.len() {
        let event = tokio::time::timeout(PATIENCE, events.recv()).await;
        let event = event.unwrap_or_else(|_| panic!("heard {heard:?}, wanted {expected:?}"));
        heard.extend(show(&event.unwrap()));
    }
    assert_eq!(heard, expected);
}
