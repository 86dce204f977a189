//! The fake cluster and the real server behind the same calls.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use informer_fake::{Factory, FakeCluster};
use informer_http::Kubeconfig;
use serde_json::{Value, json};

use crate::loopback::server::answer;
use crate::rig::{Client, Crd, PATIENCE, Server, unique};

/// A cluster, and a namespace in it that belongs to one test.
pub(super) struct Side {
    pub(super) namespace: String,
    /// For behaviours that go through the library, its writer included.
    pub(super) factory: Factory,
    /// The Kubernetes version that it is or imitates.
    pub(super) minor_version: u32,
    cluster: Cluster,
}

enum Cluster {
    Fake(FakeCluster),
    Real(Client),
}

/// A resource in the test's namespace.
pub(super) struct Kind {
    pub(super) api_version: String,
    pub(super) plural: &'static str,
    pub(super) path: String,
    kind: &'static str,
}

impl Side {
    pub(super) fn fake() -> Self {
        let cluster = FakeCluster::new();
        let (namespace, factory) = (unique("test"), cluster.factory());
        Self { namespace, factory, minor_version: 34, cluster: Cluster::Fake(cluster) }
    }

    pub(super) async fn real(server: Server) -> Self {
        let kubeconfig = server.kubeconfig(&server.access().admin());
        let config = Kubeconfig::new().path(kubeconfig).load().unwrap();
        Self {
            namespace: server.admin().namespace().await.name,
            factory: config.connect().await.unwrap(),
            minor_version: server.minor_version().await,
            cluster: Cluster::Real(server.admin()),
        }
    }

    pub(super) fn kind(&self, api_version: &str, plural: &'static str, kind: &'static str) -> Kind {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let path = format!("/{root}/{api_version}/namespaces/{}/{plural}", self.namespace);
        Kind { api_version: api_version.to_owned(), plural, path, kind }
    }

    pub(super) fn configmaps(&self) -> Kind {
        self.kind("v1", "configmaps", "ConfigMap")
    }

    /// Installs a custom resource with a status subresource, by its definition.
    pub(super) async fn widgets(&self) -> Kind {
        let group = format!("{}.informer.test", unique("group"));
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("widgets.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{
                    "name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}},
                }],
            },
        });
        match &self.cluster {
            Cluster::Fake(cluster) => _ = cluster.put(definition),
            Cluster::Real(admin) => admin.install_crd(definition).await,
        }
        self.kind(&format!("{group}/v1"), "widgets", "Widget")
    }

    pub(super) async fn uninstall(&self, widgets: &Kind) {
        let crd = widgets.crd();
        match &self.cluster {
            Cluster::Fake(cluster) => {
                cluster.delete("customresourcedefinitions", format!("widgets.{}", crd.group));
            }
            Cluster::Real(admin) => _ = admin.delete(&crd.definition_path()).await,
        }
    }

    pub(super) async fn expire(&self, widgets: &Kind) {
        match &self.cluster {
            Cluster::Fake(cluster) => cluster.expire_history(),
            Cluster::Real(admin) => admin.expire(&widgets.crd()).await,
        }
    }

    /// Creates `object`, given its type, namespace and name.
    pub(super) async fn create(&self, of: &Kind, name: &str, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"]) = (json!(of.api_version), json!(of.kind));
        object["metadata"]["name"] = json!(name);
        object["metadata"]["namespace"] = json!(self.namespace);
        match &self.cluster {
            Cluster::Fake(cluster) => cluster.put(object),
            Cluster::Real(admin) => admin.create(&of.path, object).await,
        }
    }

    /// Replaces an object with an edit of it, through the subresource if that is of its status.
    pub(super) async fn edit(&self, of: &Kind, name: &str, edit: impl FnOnce(&mut Value)) -> Value {
        let admin = match &self.cluster {
            Cluster::Fake(cluster) => return cluster.edit(of.plural, self.key(name), edit),
            Cluster::Real(admin) => admin,
        };
        let mut path = format!("{}/{name}", of.path);
        let mut object = admin.get(&path).await;
        let status = object["status"].clone();
        edit(&mut object);
        path.extend((object["status"] != status).then_some("/status"));
        let (code, stored) = admin.send("PUT", &path, Some(object)).await.unwrap();
        assert_eq!(code, 200, "{stored}");
        stored
    }

    pub(super) async fn delete(&self, of: &Kind, name: &str) {
        match &self.cluster {
            Cluster::Fake(cluster) => cluster.delete(of.plural, self.key(name)),
            Cluster::Real(admin) => _ = admin.delete(&format!("{}/{name}", of.path)).await,
        }
    }

    pub(super) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    /// The body of a successful GET, or else its status code.
    pub(super) async fn get(&self, target: &str) -> Result<Value, u16> {
        match &self.cluster {
            Cluster::Fake(cluster) => {
                let body = answer(cluster, target, "").await.unwrap();
                if body.status() != 200 {
                    return Err(body.status());
                }
                let chunks: Vec<_> = body.try_collect().await.unwrap();
                Ok(serde_json::from_slice(&chunks.concat()).unwrap())
            }
            Cluster::Real(admin) => match admin.send("GET", target, None).await.unwrap() {
                (200, body) => Ok(body),
                (code, _) => Err(code),
            },
        }
    }

    pub(super) async fn list(&self, of: &Kind, query: &str) -> Value {
        self.get(&format!("{}?{query}", of.path)).await.unwrap()
    }

    pub(super) async fn watch(&self, of: &Kind, query: &str) -> Lines {
        let target = format!("{}?watch=1&{query}", of.path);
        Lines(match &self.cluster {
            Cluster::Fake(cluster) => {
                let body = answer(cluster, &target, "").await.unwrap();
                body.map(|line| serde_json::from_slice(&line.unwrap()).unwrap()).boxed()
            }
            Cluster::Real(admin) => {
                stream::unfold(admin.watch(&target).await, async |mut watch| {
                    Some((watch.next().await.unwrap()?, watch))
                })
                .boxed()
            }
        })
    }
}

impl Kind {
    fn crd(&self) -> Crd {
        Crd { group: self.api_version.trim_end_matches("/v1").to_owned() }
    }
}

/// The events of a watch.
pub(super) struct Lines(BoxStream<'static, Value>);

impl Lines {
    /// The next event, or `None` at a clean end.
    pub(super) async fn next(&mut self) -> Option<Value> {
        tokio::time::timeout(PATIENCE, self.0.next()).await.expect("an event or the end")
    }

    /// The object of the next event, which must be of this type.
    pub(super) async fn expect(&mut self, change: &str) -> Value {
        let mut event = self.next().await.expect("an event");
        assert_eq!(event["type"], change, "{event}");
        event["object"].take()
    }
}
