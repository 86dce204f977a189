//! Programs that start again from a saved cache, against real servers.

use std::path::{Path, PathBuf};

use informer_disk::SaveTo;
use informer_http::{Cause, Event, Factory, Resource, WireFormat, builtin};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::informers::{Scene, connect};
use crate::rig::{Options, PrivateServer, Proxy, Server};

/// A program that reads the ConfigMaps of one namespace through a proxy.
struct Agent {
    scene: Scene,
    proxy: Proxy,
    dir: PathBuf,
}

impl Agent {
    /// The namespace has the ConfigMaps `a` to `d`.
    async fn on(server: Server) -> Self {
        let (proxy, dir) = (Proxy::start(&server).await, server.scratch_dir());
        let scene = Scene::on(server).await;
        for name in ["a", "b", "c", "d"] {
            scene.create(name, "0", json!({})).await;
        }
        Self { scene, proxy, dir }
    }

    async fn factory(&self) -> Factory {
        let factory = connect(&self.proxy.kubeconfig(&self.scene.user)).await;
        factory.namespace(&self.scene.namespace.name).save_to(&self.dir)
    }

    /// Runs until the sync. Returns the changes after the saved or the first objects.
    async fn run(&self) -> Vec<String> {
        let factory = self.factory().await;
        let maps = factory.informer(builtin!(ConfigMap));
        let mut events = maps.events();
        maps.synced().await.unwrap();
        let on_server = self.scene.admin.list(&self.scene.namespace.path("configmaps")).await;
        let held: Vec<_> = maps.store().list().iter().map(|map| json!(map.data)).collect();
        assert_eq!(held, on_server.iter().map(|map| map["data"].clone()).collect::<Vec<_>>());
        let is_change = |event: &Event<_>| event.cause().is_some_and(|it| it != Cause::Initial);
        let line = |event: Event<_>| event.to_string().replace(&self.scene.key(""), "");
        let heard = events.drain().into_iter().filter(is_change).map(line).collect();
        factory.shutdown().await;
        heard
    }

    async fn set(&self, name: &str, value: u32) {
        self.scene.patch(name, json!({"data": {"v": value.to_string()}})).await;
    }

    async fn delete(&self, name: &str) {
        self.scene.admin.delete(&self.scene.namespace.path(&format!("configmaps/{name}"))).await;
    }
}

fn contains(dir: &Path, text: &str) -> bool {
    let mut files = std::fs::read_dir(dir.join("informer-cache")).unwrap();
    files.any(|file| {
        String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(text)
    })
}

#[tokio::test]
async fn a_saved_cache_answers_while_the_server_is_away_and_only_for_its_user() {
    let agent = Agent::on(Server::cached()).await;
    let factory = agent.factory().await;
    let found = factory.discovery().resolve("cm").await.unwrap();
    let live = factory.informer(Resource::<Value>::from(&found).packed());
    live.synced().await.unwrap();
    assert_eq!(live.status().sources()[0].format(), Some(WireFormat::Protobuf));
    factory.shutdown().await;
    assert!(contains(&agent.dir, "configmaps") && !contains(&agent.dir, &agent.scene.user.token));

    agent.proxy.black_hole();
    let factory = agent.factory().await;
    let found = factory.discovery().resolve("cm").await.unwrap();
    let packed = factory.informer(Resource::<Value>::from(&found).packed());
    let typed = factory.informer(builtin!(ConfigMap));
    tokio::try_join!(packed.readable(), typed.readable()).unwrap();
    assert!(!packed.is_synced() && packed.status().saved_age().is_some());
    assert_eq!((packed.store().len(), typed.store().len()), (4, 4));
    for before in live.store().list() {
        let (packed, typed) = (packed.store().get(&before).unwrap(), typed.store().get(&before));
        assert_eq!(
            (packed.header(), packed.json().unwrap()),
            (before.header(), before.json().unwrap())
        );
        assert_eq!(*typed.unwrap(), before.decode_as::<ConfigMap>().unwrap());
    }

    agent.proxy.refuse();
    let other = connect(&agent.proxy.kubeconfig(&agent.scene.server.fresh_admin())).await;
    let other = other.namespace(&agent.scene.namespace.name).save_to(&agent.dir);
    let other = other.informer(builtin!(ConfigMap));
    let status = other.wait_for_status(|status| status.last_error().is_some()).await.unwrap();
    assert_eq!(status.objects(), 0);
}

#[tokio::test]
async fn a_saved_cache_is_resumed_where_that_is_safe_on_a_server_with_a_watch_cache() {
    let server = PrivateServer::start(Options::default()).await;
    let agent = is_resumed(&server).await;
    server.restart_apiserver().await;
    agent.delete("e").await;
    assert_eq!(agent.run().await, ["Deleted e (relist)"]);

    // The backup has the last change that the agent saves, but not the deletion after it.
    let agent = Agent::on(Server::clone(&server)).await;
    let backup = server.snapshot().await;
    agent.delete("a").await;
    agent.run().await;
    server.restore(&backup).await;
    pass_versions(&server).await;
    assert_eq!(agent.run().await, ["Added a (relist)"]);
    a_restore_is_noticed(&server).await;
}

#[tokio::test]
async fn a_saved_cache_is_resumed_where_that_is_safe_on_a_server_without_one() {
    let server = PrivateServer::start(Options::uncached()).await;
    let agent = is_resumed(&server).await;
    agent.delete("e").await;
    server.compact().await;
    assert_eq!(agent.run().await, ["Deleted e (relist)"]);
    a_restore_is_noticed(&server).await;
}

async fn is_resumed(server: &PrivateServer) -> Agent {
    let agent = Agent::on(Server::clone(server)).await;
    // The list has neither of these two changes.
    agent.scene.create("brief", "0", json!({})).await;
    agent.delete("brief").await;
    agent.run().await;
    agent.set("b", 1).await;
    agent.delete("c").await;
    agent.delete("d").await;
    for name in ["d", "e"] {
        agent.scene.create(name, "0", json!({})).await;
    }
    let expected = [
        "Modified b (watch)",
        "Deleted c (watch)",
        "Deleted d (watch)",
        "Added d (watch)",
        "Added e (watch)",
    ];
    assert_eq!(agent.run().await, expected);
    assert!(agent.run().await.is_empty());
    agent
}

/// The restored server passes the saved version before the agent starts.
async fn a_restore_is_noticed(server: &PrivateServer) {
    let agent = Agent::on(Server::clone(server)).await;
    let backup = server.snapshot().await;
    agent.set("a", 1).await;
    agent.scene.create("e", "0", json!({})).await;
    agent.run().await;
    server.restore(&backup).await;
    agent.set("b", 2).await;
    pass_versions(server).await;
    let expected = ["Deleted e (relist)", "Modified a (relist)", "Modified b (relist)"];
    assert_eq!(agent.run().await, expected);
}

async fn pass_versions(server: &PrivateServer) {
    let elsewhere = Scene::on(Server::clone(server)).await;
    for number in 0..50 {
        elsewhere.create(&format!("n{number}"), "0", json!({})).await;
    }
}
