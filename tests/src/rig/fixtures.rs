//! Namespaces, custom resources and rights that belong to one test.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{Client, User, eventually};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const RBAC: &str = "rbac.authorization.k8s.io";

/// A name that starts with `prefix` and that no other test has.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A namespace that exists. It stays until the server goes.
#[derive(Clone, Debug)]
pub struct Namespace {
    /// Its name.
    pub name: String,
}

impl Namespace {
    /// The path of something of the core group in it: `configmaps` or `configmaps/a`.
    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.name)
    }
}

/// An installed custom resource: kind `Widget`, plural `widgets`, version `v1`, namespaced, with
/// any fields and a status subresource.
#[derive(Clone, Debug)]
pub struct Crd {
    /// Its group, which no other test has.
    pub group: String,
}

impl Crd {
    /// `GROUP/v1`.
    pub fn api_version(&self) -> String {
        format!("{}/v1", self.group)
    }

    /// The path of its collection in `namespace`.
    pub fn path(&self, namespace: &Namespace) -> String {
        format!("/apis/{}/v1/namespaces/{}/widgets", self.group, namespace.name)
    }

    /// The path of the definition itself.
    pub fn definition_path(&self) -> String {
        format!("{CRDS}/widgets.{}", self.group)
    }

    /// An object for [`Client::create`].
    pub fn object(&self, name: &str, spec: Value) -> Value {
        let version = self.api_version();
        json!({"apiVersion": version, "kind": "Widget", "metadata": {"name": name}, "spec": spec})
    }
}

/// Rights given by [`Client::grant`]. They stay until [`Client::revoke`].
#[derive(Debug)]
pub struct Grant {
    binding: String,
    reviews: Vec<Value>,
}

impl Client {
    /// Creates a namespace with a name of its own.
    pub async fn namespace(&self) -> Namespace {
        let name = unique("test");
        self.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
        Namespace { name }
    }

    /// Installs a [`Crd`] in a new group and waits until it is served.
    pub async fn crd(&self) -> Crd {
        let group = format!("{}.informer.test", unique("group"));
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        self.install_crd(json!({
            "metadata": {"name": format!("widgets.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{
                    "name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}},
                }],
            },
        }))
        .await;
        Crd { group }
    }

    /// Installs any definition, and waits until each served version is discovered and watchable.
    pub async fn install_crd(&self, definition: Value) {
        let spec = self.create(CRDS, definition).await["spec"].take();
        let (group, plural) = (text(&spec["group"]), text(&spec["names"]["plural"]));
        for version in spec["versions"].as_array().expect("versions") {
            if version["served"] == true {
                let root = format!("/apis/{group}/{}", text(&version["name"]));
                self.wait_for(&root, |body| body.contains(&format!(r#""name":"{plural}""#))).await;
                self.wait_for("/apis", |body| body.contains(&format!(r#""name":"{group}""#))).await;
                // From 1.31 this list is refused or sent to etcd until the watch cache is ready.
                self.wait_for(&format!("{root}/{plural}?resourceVersion=0"), |_| true).await;
            }
        }
    }

    /// Ends the watches on `crd` and makes every version seen so far too old (410), without
    /// touching other tests. The server must have a watch cache.
    pub async fn expire(&self, crd: &Crd) {
        let widgets = format!("/apis/{}/widgets", crd.api_version());
        let version = self.get(&widgets).await["metadata"]["resourceVersion"].take();
        // A change to the spec makes the server build a new cache, which has no history.
        let patch = json!({"spec": {"names": {"categories": [unique("expired")]}}});
        self.patch(&crd.definition_path(), patch).await;
        let watch =
            format!("{widgets}?watch=1&timeoutSeconds=1&resourceVersion={}", text(&version));
        self.wait_for(&watch, |body| body.contains(r#""code":410"#)).await;
    }

    /// Lets `user` use `verbs` on `resource` (`configmaps`, `deployments.apps`), in one namespace
    /// or everywhere, and waits until that is in force.
    pub async fn grant(
        &self,
        user: &User,
        namespace: Option<&Namespace>,
        verbs: &[&str],
        resource: &str,
    ) -> Grant {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let (name, namespace) = (unique("grant"), namespace.map(|namespace| &namespace.name));
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        let role = json!({"metadata": {"name": name}, "rules": [rule]});
        self.create(&format!("/apis/{RBAC}/v1/clusterroles"), role).await;
        let bindings = match namespace {
            Some(namespace) => format!("/apis/{RBAC}/v1/namespaces/{namespace}/rolebindings"),
            None => format!("/apis/{RBAC}/v1/clusterrolebindings"),
        };
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user.name}],
        });
        self.create(&bindings, binding).await;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = |verb| {
            json!({"spec": {"user": user.name, "resourceAttributes": {
                "namespace": namespace, "verb": verb, "group": group,
                "resource": resource, "subresource": subresource,
            }}})
        };
        let reviews = verbs.iter().map(review).collect();
        let grant = Grant { binding: format!("{bindings}/{name}"), reviews };
        self.wait_for_verdict(&grant, true).await;
        grant
    }

    /// Takes rights back and waits until they are refused, so no other grant may overlap them.
    /// Open watches keep running.
    pub async fn revoke(&self, grant: Grant) {
        self.delete(&grant.binding).await;
        self.wait_for_verdict(&grant, false).await;
    }

    async fn wait_for_verdict(&self, grant: &Grant, allowed: bool) {
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        for review in &grant.reviews {
            eventually(&format!("allowed is {allowed} for {review}"), async || {
                self.create(path, review.clone()).await["status"]["allowed"] == allowed
            })
            .await;
        }
    }

    async fn wait_for(&self, path: &str, accept: impl Fn(&str) -> bool) {
        eventually(&format!("{path} answers as expected"), async || {
            matches!(self.send("GET", path, None).await, Ok((200, body)) if accept(&body.to_string()))
        })
        .await;
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
