//! Tests of the fakes, and of the whole informer through them.

mod fleet;
mod properties;
mod settling;

use std::time::Duration;

use crate::{FakeCluster, Informer, Key, Resource, Value, json};

const SECOND: Duration = Duration::from_secs(1);
const NOTHING: [&str; 0] = [];

fn pod(key: &str) -> Value {
    let key = Key::from(key);
    let annotations = key.cluster().map(|name| json!({"kcp.io/cluster": name}));
    let metadata =
        json!({"name": key.name(), "namespace": key.namespace(), "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
}

fn pods() -> Resource<Value> {
    Resource::new("v1", "pods")
}

/// A cluster with these pods, an informer that has caught up, and an empty log.
async fn running(keys: &[&str]) -> (FakeCluster, Informer<Value>) {
    let cluster = FakeCluster::new();
    keys.iter().for_each(|key| _ = cluster.put(pod(key)));
    let informer = cluster.factory().informer(pods());
    cluster.settle().await;
    cluster.take_requests();
    (cluster, informer)
}
