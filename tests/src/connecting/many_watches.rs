//! More watches than one HTTP/2 connection can carry.

use informer_http::{Informer, Kubeconfig, Phase, Resource};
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
        |n| Resource::new("v1", "configmaps").namespace(&world.namespace).name(format!("n{n}"));
    let informers: Vec<Informer<IgnoredAny>> =
        (0..WATCHES).map(|n| factory.informer(named(n))).collect();
    // Reading the audit log blocks the informers' thread, so it waits until they are done.
    for informer in &informers {
        eventually("it watches", async || informer.status().phase() == Phase::Watching).await;
    }
    eventually("all watch at once", async || world.server.open_watches(&user) == WATCHES).await;
    let path = format!("/api/v1/namespaces/{}/configmaps", world.namespace);
    world.server.admin().create(&path, json!({"metadata": {"name": "n249"}})).await;
    eventually("the last one hears", async || informers[249].store().len() == 1).await;
    drop((factory, informers));
    eventually("the connections close", async || proxy.open_connections() == 0).await;
}
