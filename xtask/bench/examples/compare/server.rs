//! The real server under the comparison: seeding it, and changing its pods.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use informer_bench::peer::{CUSTOM_GROUP, MARKER};
use informer_bench::pods::{NAMESPACES, Pods, time};
use informer_bench::process::Meter;
use reqwest::Method;
use serde_json::{Value, json};
use xtask::{Assets, Cluster, Options};

use crate::link::Link;

/// etcd takes at most 128 writes and 1.5 MiB in one transaction.
const PODS_PER_TRANSACTION: usize = 100;
/// Changes come one at a time, as in a cluster, so that no program gains from batching.
const EVENT_GAP: Duration = Duration::from_millis(10);

pub(crate) struct Server {
    cluster: Cluster,
    http: reqwest::Client,
    pods: Pods,
    count: u64,
    /// The objects are custom resources with the content of pods.
    custom: bool,
    patches: u64,
}

impl Server {
    /// Writes the objects straight into etcd, which is some fifty times quicker than the API.
    pub(crate) async fn seeded(pods: Pods, count: u64, custom: bool) -> Result<Self> {
        let cluster = Cluster::start(&Assets::obtain(None)?, Options::default())?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(cluster.access().tls()?)
            .no_proxy()
            .build()?;
        let mut server = Self { cluster, http, pods, count, custom, patches: 0 };
        if custom {
            let path = "apis/apiextensions.k8s.io/v1/customresourcedefinitions";
            server.send(Method::POST, path, definition()).await?;
        }
        server.cluster.kill_apiserver();
        let folder = if custom { format!("{CUSTOM_GROUP}/pods") } else { "pods".to_owned() };
        for first in (0..count).step_by(PODS_PER_TRANSACTION) {
            let puts = (first..count).take(PODS_PER_TRANSACTION).map(|number| {
                let pod = pods.pod(number);
                let (namespace, name) = (field(&pod, "namespace"), field(&pod, "name"));
                let key = format!("/registry/{folder}/{namespace}/{name}");
                let [key, value] =
                    [key, server.in_own_group(&pod)].map(|it| BASE64_STANDARD.encode(it));
                json!({"requestPut": {"key": key, "value": value}})
            });
            let transaction = json!({"success": puts.collect::<Vec<_>>()}).to_string();
            let request = server.http.post(format!("{}/v3/kv/txn", server.cluster.etcd_url()));
            request.body(transaction).send().await?.error_for_status()?;
        }
        server.restart().await?;
        let namespaces =
            (0..NAMESPACES as u64).map(|number| field(&pods.pod(number), "namespace").to_owned());
        for name in namespaces.collect::<BTreeSet<_>>() {
            let namespace = json!({"metadata": {"name": name}});
            server.send(Method::POST, "api/v1/namespaces", namespace).await?;
        }
        Ok(server)
    }

    /// The pod's JSON. As a custom resource, it and its `managedFields` have another `apiVersion`.
    fn in_own_group(&self, pod: &Value) -> String {
        let group = if self.custom { format!("{CUSTOM_GROUP}/") } else { String::new() };
        let member = |group| format!(r#""apiVersion":"{group}v1""#);
        pod.to_string().replace(&member(""), &member(&group))
    }

    fn pods_in(&self, namespace: &str) -> String {
        let api = if self.custom { format!("apis/{CUSTOM_GROUP}") } else { "api".to_owned() };
        format!("{api}/v1/namespaces/{namespace}/pods")
    }

    pub(crate) fn kubeconfig(&self, link: Option<Link>) -> Result<PathBuf> {
        let access = self.cluster.access();
        let mut address = access.url().trim_start_matches("https://").to_owned();
        if let Some(link) = link {
            address = link.relay(address)?;
        }
        access.write_kubeconfig(&format!("https://{address}"), &access.admin().token)
    }

    /// The CPU time of kube-apiserver and etcd together.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        self.cluster.process_ids().map(|id| Meter(id).cpu()).sum()
    }

    /// The MiB that kube-apiserver has allocated in all.
    pub(crate) async fn allocated(&self) -> Result<f64> {
        let metrics = self.send(Method::GET, "metrics", Value::Null).await?;
        let bytes =
            metrics.lines().find_map(|it| it.strip_prefix("go_memstats_alloc_bytes_total "));
        Ok(bytes.context("the server reports no allocations")?.parse::<f64>()? / 1048576.0)
    }

    /// Has kube-apiserver collect its garbage, so that no program pays for that of the one before.
    pub(crate) async fn collect_garbage(&self) -> Result<()> {
        self.send(Method::GET, "debug/pprof/heap?gc=1", Value::Null).await?;
        tokio::time::sleep(Duration::from_millis(300)).await;
        Ok(())
    }

    /// Changes the status of this many pods, as a kubelet would.
    pub(crate) async fn patch(&mut self, events: u64) -> Result<()> {
        for _ in 0..events {
            self.patches += 1;
            let mut pod = self.pods.pod(self.patches * 7919 % self.count);
            let pods = self.pods_in(field(&pod, "namespace"));
            let path = format!("{pods}/{}/status", field(&pod, "name"));
            let mut conditions = pod["status"]["conditions"].take();
            conditions[4]["lastProbeTime"] = time(self.patches).into();
            let patch =
                self.send(Method::PATCH, &path, json!({"status": {"conditions": conditions}}));
            tokio::join!(patch, tokio::time::sleep(EVENT_GAP)).0?;
        }
        Ok(())
    }

    /// Makes every version that a client has seen too old, and then adds the marker pod.
    pub(crate) async fn expire(&mut self) -> Result<()> {
        // A restarted server has no history, so one revision behind is too old.
        self.send(
            Method::POST,
            "api/v1/namespaces/default/configmaps",
            json!({"metadata": {"name": MARKER}}),
        )
        .await?;
        self.restart().await?;
        let spec = json!({"containers": [{"name": "c", "image": "i"}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": MARKER}, "spec": spec});
        let pod = serde_json::from_str(&self.in_own_group(&pod))?;
        self.send(Method::POST, &self.pods_in("default"), pod).await.map(drop)
    }

    /// Returns once the watch cache has all pods.
    async fn restart(&mut self) -> Result<()> {
        self.cluster.restart_apiserver()?;
        let watch = self.pods_in("default") + "?watch=1&resourceVersion=0&timeoutSeconds=1";
        for _ in 0..600 {
            if self.send(Method::GET, &watch, Value::Null).await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        anyhow::bail!("the server's watch cache did not fill")
    }

    async fn send(&self, method: Method, path: &str, body: Value) -> Result<String> {
        let access = self.cluster.access();
        let content = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self.http.request(method, format!("{}/{path}", access.url()));
        let request = request.bearer_auth(access.admin().token).header("user-agent", "kubelet");
        let response =
            request.header("content-type", content).body(body.to_string()).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{path}: {status}: {text}");
        Ok(text)
    }
}

fn field<'a>(pod: &'a Value, name: &str) -> &'a str {
    pod["metadata"][name].as_str().unwrap_or_default()
}

fn definition() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "metadata": {"name": format!("pods.{CUSTOM_GROUP}")},
        "spec": {
            "group": CUSTOM_GROUP,
            "scope": "Namespaced",
            "names": {"plural": "pods", "kind": "Pod"},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}
