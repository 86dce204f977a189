//! Checks a connection by listing its namespace's ConfigMaps, as `kubectl get cm -o name` does.
//!
//! `cargo run --example connect -- [KUBECONFIG [CONTEXT [NAMESPACE]]]`. An empty argument is unset.

use std::time::Duration;

use informer_http::{Error, Kubeconfig, Resource};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let argument = |n| std::env::args().nth(n).unwrap_or_default();
    let loader = Kubeconfig::new().path(argument(1)).context(argument(2)).namespace(argument(3));
    let config = loader.load()?;
    let resource =
        Resource::<serde_json::Value>::new("v1", "configmaps").namespace(config.namespace());
    let config_maps = config.connect().await?.informer(resource);
    config_maps.synced_within(Duration::from_secs(60)).await?;
    for key in config_maps.store().keys() {
        println!("configmap/{}", key.name());
    }
    Ok(())
}
