//! Controllers on a fake cluster.

mod cluster_set;
mod derived;
mod failover;
mod failure_hook;
mod inputs;
mod leading;
mod own_writes;
mod properties;
mod running;
mod settling;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use informer_fake::{
    Error, Factory, FakeCluster, Informer, Key, Resource, Store, Value, Writer, json,
};
use parking_lot::Mutex;

use crate::{Action, Controller, ControllerBuilder};

const SECOND: Duration = Duration::from_secs(1);
const NOTHING: [&str; 0] = [];

fn resource(plural: &str) -> Resource<Value> {
    Resource::new("v1", plural)
}

fn object(kind: &str, key: &str) -> Value {
    let key = Key::from(key);
    let annotations = key.cluster().map(|name| json!({"kcp.io/cluster": name}));
    let metadata =
        json!({"name": key.name(), "namespace": key.namespace(), "annotations": annotations});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

/// A cluster with these pods, and an informer on them.
fn with_pods(keys: &[&str]) -> (FakeCluster, Factory, Informer<Value>) {
    let cluster = FakeCluster::new();
    keys.iter().for_each(|key| _ = cluster.put(object("Pod", key)));
    let factory = cluster.factory();
    let pods = factory.informer(resource("pods"));
    (cluster, factory, pods)
}

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn push(&self, line: impl ToString) {
        self.0.lock().push(line.to_string());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    async fn settled(&self, cluster: &FakeCluster) -> Vec<String> {
        cluster.settle().await;
        self.take()
    }
}

/// Starts a controller that only notes its keys.
fn logging(builder: ControllerBuilder<Value>) -> (Controller, Arc<Log>) {
    let log = Arc::new(Log::default());
    let reconcile = |key, log: Arc<Log>| {
        log.push(key);
        ready(Ok::<_, Error>(Action::Done))
    };
    (builder.workers(1).spawn(reconcile, log.clone()), log)
}

/// What a reconciler needs to make one pod for each ConfigMap.
struct Children {
    pods: Store<Value>,
    writer: Writer<Value>,
}

/// Starts a controller that creates a pod with `generateName` for each ConfigMap, unless its cache
/// has one. It takes no care of lag or of failures.
fn one_pod_each(
    factory: &Factory,
    set_up: impl FnOnce(ControllerBuilder<Value>) -> ControllerBuilder<Value>,
) -> Controller {
    async fn reconcile(key: Key, children: Arc<Children>) -> Result<Action, Error> {
        let prefix = format!("{}-", key.name());
        if !children.pods.keys().iter().any(|pod| pod.name().starts_with(&prefix)) {
            let pod = json!({"kind": "Pod", "metadata": {"generateName": prefix}});
            children.writer.create("a/", &pod).await?;
        }
        Ok(Action::Done)
    }
    let pods = factory.informer(resource("pods"));
    let children =
        Children { pods: pods.store(), writer: factory.writer(resource("pods"), "test") };
    let builder = Controller::builder(factory, &factory.informer(resource("configmaps")));
    set_up(builder.reads(&pods)).spawn(reconcile, Arc::new(children))
}
