//! Uses every library once. `cargo xtask package` builds it outside the workspace.

use std::sync::Arc;

use informer_controller::{Action, Controller};
use informer_disk::SaveTo;
use informer_fake::{FakeCluster, Value, json};
use informer_http::{Config, Error, Key, Resource, Writer};

async fn label(key: Key, pods: Arc<Writer<Value>>) -> Result<Action, Error> {
    pods.merge_patch(key, &json!({"metadata": {"labels": {"seen": "yes"}}})).await?;
    Ok(Action::Done)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Error> {
    // This sets up the client and makes no request and no file.
    let config = Config::new("https://127.0.0.1:6443").with_insecure_skip_tls_verify();
    let _factory = config.connect().await?.save_to("cache");

    let cluster = FakeCluster::new();
    cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}));
    let (factory, resource) = (cluster.factory(), Resource::<Value>::new("v1", "pods"));
    let pods = factory.informer(resource.clone());
    Controller::builder(&factory, &pods).spawn(label, Arc::new(factory.writer(resource, "test")));
    cluster.settle().await;
    assert_eq!(pods.store().matching(&"seen=yes".parse()?).len(), 1);
    Ok(())
}
