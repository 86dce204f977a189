//! A collection of a real server, and informers on it.

use informer_http::{Config, Resource, Settings};
use serde_json::{Value, json};

use super::{Thing, Truth};
use crate::rig::{Client, Crd, Namespace, Server, User};

/// ConfigMaps or custom resources, in a namespace of their own.
pub(super) struct Served {
    pub(super) admin: Client,
    pub(super) namespace: Namespace,
    pub(super) crd: Option<Crd>,
    pub(super) path: String,
}

impl Served {
    pub(super) async fn config_maps(server: &Server) -> Self {
        let namespace = server.admin().namespace().await;
        Self { admin: server.admin(), path: namespace.path("configmaps"), namespace, crd: None }
    }

    pub(super) async fn widgets(server: &Server) -> Self {
        let (crd, maps) = (server.admin().crd().await, Self::config_maps(server).await);
        Self { path: crd.path(&maps.namespace), crd: Some(crd), ..maps }
    }

    pub(super) fn resource(&self) -> Resource<Thing> {
        let resource = match &self.crd {
            Some(crd) => Resource::new(&crd.api_version(), "widgets"),
            None => Resource::new("v1", "configmaps"),
        };
        resource.namespace(&self.namespace.name)
    }

    pub(super) async fn informer(
        &self,
        config: Config,
        settings: Settings,
    ) -> informer_http::Informer<Thing> {
        config.connect().await.unwrap().settings(settings).informer(self.resource())
    }
}

/// Reaches `server` at `url`, which may be a proxy's.
pub(super) fn config(server: &Server, url: String, user: &User) -> Config {
    Config::new(url).with_ca_file(server.access().ca_file()).with_token(&user.token)
}

impl Truth for Served {
    async fn objects(&self) -> Vec<Value> {
        self.admin.list(&self.path).await
    }

    async fn put(&self, name: &str, value: Value) {
        let mut object = self.crd.as_ref().map_or(json!({}), |crd| crd.object(name, json!({})));
        (object["metadata"], object["data"]) = (json!({"name": name}), json!({"k": value}));
        let path = format!("{}/{name}", self.path);
        match self.admin.send("PATCH", &path, Some(object.clone())).await.unwrap() {
            (200, _) => {}
            (404, _) => _ = self.admin.create(&self.path, object).await,
            (code, body) => panic!("PATCH {path} gave {code}: {body}"),
        }
    }

    async fn delete(&self, name: &str) {
        self.admin.delete(&format!("{}/{name}", self.path)).await;
    }
}
