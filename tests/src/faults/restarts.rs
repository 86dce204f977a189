//! Real servers that are killed, compacted and restored. A start is costly, so each server goes
//! through several faults.

use informer_http::Resync;
use serde_json::json;

use super::oracle::{CAST, RELISTED, RESUMED};
use super::served::{Served, config};
use super::*;
use crate::rig::{Options, PrivateServer, Proxy, unique};

#[tokio::test]
async fn a_server_with_a_watch_cache_is_followed_through_kills_and_a_restore() {
    let server = PrivateServer::start(Options::default()).await;
    // The cache starts empty, so it cannot serve the changes from before the restart.
    the_apiserver_is_killed(&server, RELISTED).await;
    etcd_is_killed(&server).await;
    etcd_is_restored(&server).await;
}

#[tokio::test]
async fn a_server_without_a_watch_cache_is_followed_through_kills_compaction_and_a_restore() {
    let server = PrivateServer::start(Options::uncached()).await;
    the_apiserver_is_killed(&server, RESUMED).await;
    a_page_token_expires(&server).await;
    a_corrupt_object_is_deleted(&server).await;
    etcd_is_killed(&server).await;
    etcd_is_restored(&server).await;
}

/// ConfigMaps that hold [`CAST`], and an informer that watches them through the proxy.
async fn watched(server: &PrivateServer) -> (Served, Proxy, Oracle) {
    let (maps, proxy) = (Served::config_maps(server).await, Proxy::start(server).await);
    maps.fill(CAST).await;
    let informer = maps.informer(config(server, proxy.url(), &server.fresh_admin()), brisk()).await;
    let oracle = Oracle::settled(informer, &maps).await;
    (maps, proxy, oracle)
}

async fn the_apiserver_is_killed(server: &PrivateServer, missed: [&str; 5]) {
    let (maps, proxy, mut away) = watched(server).await;
    // A server that is half started refuses this user, and knows no custom resource.
    let (widgets, user) = (Served::widgets(server).await, server.fresh_user());
    let resource = format!("widgets.{}", widgets.crd.as_ref().unwrap().group);
    widgets.admin.grant(&user, None, &["list", "watch"], &resource).await;
    widgets.fill("a").await;
    let eager = brisk().backoff(10 * MILLI, 40 * MILLI);
    let direct = |user| config(server, server.access().url(), user);
    let admin = server.fresh_admin();
    let mut riders = Vec::new();
    for user in [&user, &admin] {
        riders.push(
            Oracle::settled(widgets.informer(direct(user), eager.clone()).await, &widgets).await,
        );
    }

    proxy.disconnect().await;
    maps.stir().await;
    server.kill_apiserver().await;
    let mut newcomer = Oracle::new(widgets.informer(direct(&admin), eager).await);
    assert_error(&newcomer.error().await, ErrorKind::Transport, "cannot connect");
    let (synced, ()) = tokio::join!(newcomer.informer.synced(), server.restart_apiserver());
    synced.unwrap();
    assert_eq!(newcomer.verdict(&widgets).await, ["Added a (initial)"]);
    for mut rider in riders {
        assert_eq!(rider.verdict(&widgets).await, NOTHING);
    }
    proxy.resume();
    assert_eq!(away.verdict(&maps).await, missed);
}

async fn etcd_is_killed(server: &PrivateServer) {
    let (maps, proxy, mut reconnecting) = watched(server).await;
    let direct = config(server, server.access().url(), &server.fresh_admin());
    let mut connected = Oracle::settled(maps.informer(direct, brisk()).await, &maps).await;
    server.kill_etcd().await;
    proxy.cut().await;
    reconnecting.error().await;
    server.restart_etcd().await;
    maps.stir().await;
    for oracle in [&mut connected, &mut reconnecting] {
        assert_eq!(oracle.verdict(&maps).await, RESUMED);
    }
}

async fn a_page_token_expires(server: &PrivateServer) {
    let (maps, proxy) = (Served::config_maps(server).await, Proxy::start(server).await);
    for name in ["a", "b", "c", "d"] {
        maps.put(name, json!(noise(100_000))).await;
    }
    proxy.stall_after(150_000);
    let config = config(server, proxy.url(), &server.fresh_admin()).without_compression();
    let informer = maps.informer(config.with_pings(HOUR, HOUR), paged().page_size(2)).await;
    let mut oracle = Oracle::new(informer);
    oracle.until("half of page 1 is in", |status| status.sources()[0].listed() == 1).await;
    maps.delete("a").await;
    server.compact().await;
    proxy.flow();
    assert_error(&oracle.error().await, ErrorKind::Expired, "cannot list");
    let added = ["Added b (initial)", "Added c (initial)", "Added d (initial)"];
    assert_eq!(oracle.verdict(&maps).await, added);
}

async fn a_corrupt_object_is_deleted(server: &PrivateServer) {
    let (maps, proxy, mut oracle) = watched(server).await;
    proxy.disconnect().await;
    server.corrupt_and_delete(&format!("/registry/configmaps/{}/bad", maps.namespace.name)).await;
    maps.stir().await;
    proxy.resume();
    let heard = oracle.verdict(&maps).await;
    // An older server may send the events that follow the corrupt one before it ends the watch.
    // Kubernetes mended that in 1.33 (pull request 131020).
    if heard == RESUMED && server.minor_version().await < 33 {
        return;
    }
    assert_eq!(heard, RELISTED);
    assert_eq!(oracle.errors().iter().filter(|error| error.code() == Some(500)).count(), 3);
}

async fn etcd_is_restored(server: &PrivateServer) {
    let (maps, proxy, mut prompt) = watched(server).await;
    let (late_maps, late_proxy, mut late) = watched(server).await;
    let snapshot = server.snapshot().await;
    // A server writes to etcd as it starts, and must still be behind afterwards.
    let elsewhere = Served::config_maps(server).await;
    let tick = || elsewhere.put("tick", json!(unique("tick")));
    for _ in 0..100 {
        tick().await;
    }
    for (maps, oracle) in [(&maps, &mut prompt), (&late_maps, &mut late)] {
        maps.stir().await;
        assert_eq!(oracle.verdict(maps).await, RESUMED);
    }
    let ours: u64 = late.informer.resource_version().unwrap().parse().unwrap();

    late_proxy.disconnect().await;
    server.restore(&snapshot).await;
    let mut undone = [
        "Deleted new (relist)",
        "Modified changed (relist)",
        "Added gone (relist)",
        "Deleted reborn (relist)",
        "Added reborn (relist)",
    ]
    .to_vec();
    assert_eq!(prompt.verdict(&maps).await, undone);
    let mut kinds: Vec<_> = prompt.errors().iter().map(Error::kind).collect();
    kinds.retain(|kind| matches!(kind, ErrorKind::VersionTooNew | ErrorKind::Expired));
    assert_eq!((kinds, prompt.informer.status().relists()), (vec![ErrorKind::VersionTooNew], 1));
    drop(proxy);

    // Once the server has passed our version, nothing shows the restore but a resync.
    eventually("the server has caught up", async || {
        let written = maps
            .admin
            .patch(&format!("{}/same", maps.path), json!({"data": {"k": unique("tick")}}))
            .await;
        written["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap() > ours
    })
    .await;
    late_proxy.resume();
    late.until("it is watching", |status| status.stale_for().is_none()).await;
    assert_eq!(late.changes(), NOTHING);
    late.informer.resync(Resync::FromServer).await.unwrap();
    undone.push("Modified same (resync)");
    assert_eq!(late.verdict(&late_maps).await, undone);
}
