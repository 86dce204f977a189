//! Shards, and a lease beside many watches.

use std::time::Duration;

use informer_controller::Election;
use informer_http::{Key, Resource};
use serde_json::{Value, json};

use crate::informers::{PATIENCE, connect};
use crate::rig::{Server, eventually};

#[tokio::test]
async fn three_shards_together_hold_each_object_exactly_once() {
    for server in [Server::cached(), Server::uncached()] {
        let (admin, factory) =
            (server.admin(), connect(&server.kubeconfig(&server.fresh_admin())).await);
        let maps = || Resource::<Value>::new("v1", "configmaps").labels("test=shards");
        let mut keys = Vec::new();
        let mut create = async |name: &str| {
            // These fall in all three shards.
            for namespace in ["a-shard", "b-shard", "c-shard", "d-shard", "e-shard", "f-shard"] {
                let body = json!({"metadata": {"name": namespace}});
                admin.send("POST", "/api/v1/namespaces", Some(body)).await.unwrap();
                let map = json!({"metadata": {"name": name, "labels": {"test": "shards"}}});
                admin.create(&format!("/api/v1/namespaces/{namespace}/configmaps"), map).await;
                keys.push(Key::namespaced(namespace, name));
            }
        };
        create("listed").await;
        let by_namespace = [0, 1, 2].map(|i| factory.informer(maps().shard(i, 3).unwrap()));
        let by_uid = [0, 1, 2].map(|i| factory.informer(maps().shard_by_uid(i, 3).unwrap()));
        factory.synced().await.unwrap();
        create("watched").await;
        keys.sort();

        let last = admin.get("/api/v1/namespaces/f-shard/configmaps/watched").await;
        let version = last["metadata"]["resourceVersion"].as_str().unwrap();
        for shards in [&by_namespace, &by_uid] {
            let mut held = Vec::new();
            for store in shards.iter().map(|shard| shard.store()) {
                store.wait_for_version("f-shard/watched", version, PATIENCE).await.unwrap();
                held.extend(store.keys());
            }
            held.sort();
            assert_eq!(held, keys);
        }
        assert!(by_namespace.iter().all(|shard| !shard.store().is_empty()));
    }
}

#[tokio::test]
async fn more_watches_than_a_connection_carries_do_not_starve_the_lease() {
    const WATCHES: usize = 120;
    let server = Server::cached();
    let (user, namespace) = (server.fresh_admin(), server.admin().namespace().await.name);
    let factory = connect(&server.kubeconfig(&user)).await;
    let everywhere = (0..WATCHES).map(|n| format!("{namespace}-{n}"));
    factory.informer(Resource::<Value>::new("v1", "configmaps").namespaces(everywhere));
    eventually("all watch", async || {
        tokio::time::sleep(Duration::from_millis(250)).await;
        server.open_watches(&user) == WATCHES
    })
    .await;

    let election = Election::builder(&factory, Key::namespaced(&namespace, "lease"));
    let election = election.retry_period(Duration::from_millis(100)).spawn().unwrap();
    let term = tokio::time::timeout(PATIENCE, election.term()).await.unwrap();
    eventually("it renews", async || {
        let requests = server.requests(&user);
        requests.iter().filter(|each| each.verb == "update" && each.code == Some(200)).count() > 3
    })
    .await;
    assert!(!term.is_over());
}
