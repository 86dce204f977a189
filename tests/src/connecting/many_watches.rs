//! More watches than one HTTP/2 connection can carry.

use std::time::Duration;

use informer_http::{Informer, Kubeconfig, Resource};
use serde::de::IgnoredAny;
use serde_json::json;

use super::world::World;
use crate::rig::{Proxy, eventually};

#[tokio::test]
async fn hundreds_of_watches_run_at_once_and_their_connections_close_with_them() {
    const WATCHES: usize = 250;
    let world = &World::new().await;
    let (user, proxy) = (world.server.fresh_admin(), Proxy::start(&world.server).await);
    let factory =
        Kubeconfig::new().path(proxy.kubeconfig(&user)).load().unwrap().connect().await.unwrap();
    let named =
        |n| Resource::new("v1", "configmaps").namespace(&world.namespace).name(&format!("n{n}"));
    let informers: Vec<Informer<IgnoredAny>> =
        (0..WATCHES).map(|n| factory.informer(named(n))).collect();
    eventually("all watch", async || {
        tokio::time::sleep(Duration::from_millis(250)).await;
        world.server.open_watches(&user) == WATCHES
    })
    .await;
    let path = format!("/api/v1/namespaces/{}/configmaps", world.namespace);
    world.server.admin().create(&path, json!({"metadata": {"name": "n249"}})).await;
    eventually("the last one hears", async || informers[249].store().len() == 1).await;
    drop((factory, informers));
    eventually("the connections close", async || proxy.open_connections() == 0).await;
}
