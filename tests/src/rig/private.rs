//! A server that one test owns, and may therefore break.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use serde_json::json;
use xtask::{Assets, Cluster, vars};

use super::{Client, Options, Server, Snapshot, User, from_xtask};

/// A [`Server`] of the test's own. Dropping it stops the server. A start costs several seconds.
///
/// The test's other tasks keep running while a method waits.
#[derive(Debug)]
pub struct PrivateServer {
    server: Server,
    cluster: Arc<Mutex<Cluster>>,
}

impl Deref for PrivateServer {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl PrivateServer {
    /// Starts etcd and kube-apiserver and waits until they are ready.
    pub async fn start(options: Options) -> Self {
        let assets = Assets::at(Path::new(&from_xtask(vars::ASSETS))).expect("the binaries");
        let cluster = blocking(move || Cluster::start(&assets, options)).await.expect("a server");
        let server = Server { access: cluster.access().clone() };
        Self { server, cluster: Arc::new(Mutex::new(cluster)) }
    }

    /// Sends SIGKILL to kube-apiserver.
    pub async fn kill_apiserver(&self) {
        self.with(Cluster::kill_apiserver).await;
    }

    /// Sends SIGKILL to etcd.
    pub async fn kill_etcd(&self) {
        self.with(Cluster::kill_etcd).await;
    }

    /// Kills kube-apiserver if it runs, starts it on the same port and waits until it is ready.
    pub async fn restart_apiserver(&self) {
        self.with(Cluster::restart_apiserver).await.expect("a restarted kube-apiserver");
    }

    /// Kills etcd if it runs, starts it on the same data and waits until all is ready.
    pub async fn restart_etcd(&self) {
        self.with(Cluster::restart_etcd).await.expect("a restarted etcd");
    }

    /// Copies etcd's data. No connection breaks.
    pub async fn snapshot(&self) -> Snapshot {
        self.with(|cluster| cluster.snapshot()).await.expect("a snapshot")
    }

    /// Restarts both servers on the snapshot's data, so that versions go back.
    pub async fn restore(&self, snapshot: &Snapshot) {
        let snapshot = snapshot.clone();
        self.with(move |cluster| cluster.restore(&snapshot)).await.expect("a restored etcd");
    }

    /// Drops etcd's history. With [`Options::uncached`], every version and page token seen so far
    /// then gives 410. A watch that is open and up to date goes on.
    pub async fn compact(&self) {
        let etcd = self.etcd().await;
        // A watch from version N needs N + 1 onward, so the history must start at N + 2.
        let put = || etcd.create("/v3/kv/put", json!({"key": "AA=="}));
        put().await;
        let revision = put().await["header"]["revision"].take();
        etcd.create("/v3/kv/compaction", json!({"revision": revision, "physical": true})).await;
    }

    /// Writes bytes that are no object under this etcd key, and deletes them again.
    pub async fn corrupt_and_delete(&self, key: &str) {
        let (etcd, key) = (self.etcd().await, BASE64_STANDARD.encode(key));
        etcd.create("/v3/kv/put", json!({"key": key, "value": "AA=="})).await;
        etcd.create("/v3/kv/deleterange", json!({"key": key})).await;
    }

    async fn etcd(&self) -> Client {
        let url = self.with(|cluster| cluster.etcd_url()).await;
        let nobody = User { name: String::new(), token: String::new() };
        Client::new(self.access(), url, &nobody)
    }

    async fn with<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Cluster) -> T + Send + 'static,
    ) -> T {
        let cluster = self.cluster.clone();
        blocking(move || action(&mut cluster.lock())).await
    }
}

async fn blocking<T: Send + 'static>(action: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(action).await.expect("no panic")
}
