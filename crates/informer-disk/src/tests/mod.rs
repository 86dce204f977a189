//! Restarts on a fake cluster, with real files.

mod controllers;
mod crashes;
mod damage;
mod files;
mod first_format;
mod kinds;
mod restarts;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use informer_fake::*;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::sleep;
use tracing::Dispatch;
use tracing::subscriber::DefaultGuard;

use crate::{Folder, SaveTo};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
const NOTHING: [&str; 0] = [];

/// A cluster, and a folder in which programs save.
struct Scene {
    cluster: FakeCluster,
    dir: TempDir,
}

impl Scene {
    /// The cluster has a ConfigMap for each of these keys, whose value is 0.
    fn with(keys: &[&str]) -> Self {
        let scene = Self { cluster: FakeCluster::new(), dir: TempDir::new().unwrap() };
        scene
            .cluster
            .put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "first"}}));
        keys.iter().for_each(|key| scene.put(key, 0));
        scene
    }

    /// Like [`with`](Self::with), after one run that has saved the ConfigMaps.
    async fn saved(keys: &[&str]) -> Self {
        let scene = Self::with(keys);
        scene.run_once(scene.factory(), maps()).await;
        scene
    }

    fn put(&self, key: &str, value: u32) {
        put(&self.cluster, key, value);
    }

    /// The factory of a program that has just started.
    fn factory(&self) -> Factory {
        self.cluster.factory().save_to(self.dir.path())
    }

    async fn run_once<T: Send + Sync + 'static>(&self, factory: Factory, resource: Resource<T>) {
        factory.informer(resource).synced().await.unwrap();
        factory.shutdown().await;
        self.cluster.take_requests();
    }

    /// The values that a new program has while the server is down.
    async fn offline(&self, factory: Factory, resource: Resource<Value>) -> Vec<String> {
        self.cluster.fail(Fault::unreachable());
        let informer = factory.informer(resource);
        sleep(SECOND).await;
        factory.shutdown().await;
        self.cluster.heal();
        values(&informer)
    }

    fn subfolder(&self) -> PathBuf {
        self.dir.path().join("informer-cache")
    }

    fn files(&self) -> Vec<PathBuf> {
        cache_files(self.dir.path())
    }

    #[track_caller]
    fn file(&self) -> PathBuf {
        <[PathBuf; 1]>::try_from(self.files()).map(|[only]| only).unwrap()
    }
}

fn cache_files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir.join("informer-cache")).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| !path.ends_with("lock"));
    files.sort();
    files
}

fn put(cluster: &FakeCluster, key: &str, value: u32) {
    let key = Key::from(key);
    let metadata = json!({"namespace": key.namespace(), "name": key.name()});
    let data = json!({"v": value.to_string()});
    cluster
        .put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
}

fn maps() -> Resource<Value> {
    Resource::new("v1", "configmaps")
}

/// Each object as `key=value`.
fn values(informer: &Informer<Value>) -> Vec<String> {
    let line = |it: &Object<Value>| format!("{}={}", it.key(), it["data"]["v"].as_str().unwrap());
    informer.store().snapshot().iter().map(line).collect()
}

/// The queued changes and `Synced`.
fn changes<T>(events: &mut Events<T>) -> Vec<Event<T>> {
    let mut events = events.drain();
    events.retain(|event| event.object().is_some() || matches!(event, Event::Synced));
    events
}

/// A transport to a fake cluster that claims to be the server at some address, as some user.
struct At(FakeCluster, Option<&'static str>);

#[async_trait]
impl Transport for At {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        self.0.send(request).await
    }

    fn identity(&self) -> Option<String> {
        self.1.map(str::to_owned)
    }
}

/// The warnings that this thread logs.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn start() -> (Self, DefaultGuard) {
        // With only one subscriber, tracing lets a thread that has none disable a message for all.
        static SECOND: LazyLock<Dispatch> =
            LazyLock::new(|| Dispatch::new(tracing_subscriber::registry()));
        LazyLock::force(&SECOND);
        let (log, format) = (Self::default(), tracing_subscriber::fmt().without_time());
        let writer = log.clone();
        let format =
            format.with_max_level(tracing::Level::WARN).with_writer(move || writer.clone());
        (log, tracing::subscriber::set_default(format.finish()))
    }

    /// Takes the lines that are about a saved cache.
    fn take(&self) -> Vec<String> {
        let text = String::from_utf8(std::mem::take(&mut self.0.lock())).unwrap();
        text.lines().filter(|line| line.contains("saved")).map(str::to_owned).collect()
    }
}

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
