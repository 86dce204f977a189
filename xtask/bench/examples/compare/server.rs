//! The real server under the comparison: seeding it, and changing its pods.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::*;
use informer_bench::peer::MARKER;
use informer_bench::pods::{NAMESPACES, Pods, time};
use reqwest::Method;
use serde_json::{Value, json};
use xtask::{Assets, Cluster, Options};

/// etcd takes at most 128 writes and 1.5 MiB in one transaction.
const PODS_PER_TRANSACTION: usize = 100;
/// Changes come one at a time, as in a cluster, so that no program gains from batching.
const EVENT_GAP: Duration = Duration::from_millis(10);

pub(crate) struct Server {
    cluster: Cluster,
    http: reqwest::Client,
    pods: Pods,
    count: u64,
    patches: u64,
}

impl Server {
    /// Writes the pods straight into etcd, which is some fifty times quicker than the API.
    pub(crate) async fn seeded(pods: Pods, count: u64) -> Result<Self> {
        let mut cluster = Cluster::start(&Assets::obtain(None)?, Options::default())?;
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(cluster.access().tls()?)
            .no_proxy()
            .build()?;
        cluster.kill_apiserver();
        for first in (0..count).step_by(PODS_PER_TRANSACTION) {
            let puts = (first..count).take(PODS_PER_TRANSACTION).map(|number| {
                let pod = pods.pod(number);
                let key =
                    format!("/registry/pods/{}/{}", field(&pod, "namespace"), field(&pod, "name"));
                let [key, value] = [key, pod.to_string()].map(|text| BASE64_STANDARD.encode(text));
                json!({"requestPut": {"key": key, "value": value}})
            });
            let transaction = json!({"success": puts.collect::<Vec<_>>()}).to_string();
            http.post(format!("{}/v3/kv/txn", cluster.etcd_url()))
                .body(transaction)
                .send()
                .await?
                .error_for_status()?;
        }
        let mut server = Self { cluster, http, pods, count, patches: 0 };
        server.restart().await?;
        let namespaces =
            (0..NAMESPACES as u64).map(|number| field(&pods.pod(number), "namespace").to_owned());
        for name in namespaces.collect::<BTreeSet<_>>() {
            server.send(Method::POST, "namespaces", json!({"metadata": {"name": name}})).await?;
        }
        Ok(server)
    }

    pub(crate) fn kubeconfig(&self) -> Result<PathBuf> {
        let access = self.cluster.access();
        access.write_kubeconfig(&access.url(), &access.admin().token)
    }

    /// Changes the status of this many pods, as a kubelet would.
    pub(crate) async fn patch(&mut self, events: u64) -> Result<()> {
        for _ in 0..events {
            self.patches += 1;
            let mut pod = self.pods.pod(self.patches * 7919 % self.count);
            let path = format!(
                "namespaces/{}/pods/{}/status",
                field(&pod, "namespace"),
                field(&pod, "name")
            );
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
            "namespaces/default/configmaps",
            json!({"metadata": {"name": MARKER}}),
        )
        .await?;
        self.restart().await?;
        let spec = json!({"containers": [{"name": "c", "image": "i"}]});
        self.send(
            Method::POST,
            "namespaces/default/pods",
            json!({"metadata": {"name": MARKER}, "spec": spec}),
        )
        .await
    }

    /// Returns once the watch cache has all pods.
    async fn restart(&mut self) -> Result<()> {
        self.cluster.restart_apiserver()?;
        let watch = "namespaces/default/pods?watch=1&resourceVersion=0&timeoutSeconds=1";
        for _ in 0..600 {
            if self.send(Method::GET, watch, Value::Null).await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        anyhow::bail!("the server's watch cache did not fill")
    }

    async fn send(&self, method: Method, path: &str, body: Value) -> Result<()> {
        let access = self.cluster.access();
        let content = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self.http.request(method, format!("{}/api/v1/{path}", access.url()));
        let request = request.bearer_auth(access.admin().token).header("user-agent", "kubelet");
        let response =
            request.header("content-type", content).body(body.to_string()).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{path}: {status}: {text}");
        Ok(())
    }
}

fn field<'a>(pod: &'a Value, name: &str) -> &'a str {
    pod["metadata"][name].as_str().unwrap_or_default()
}
