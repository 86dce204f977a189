//! Several namespaces behind one store, and health.

use informer_http::{ErrorKind, Lookup, NamespaceSet, Phase, Unknown};

use super::*;
use crate::rig::Proxy;

#[tokio::test]
async fn namespaces_come_and_go_with_namespaced_rights_and_a_forbidden_one_stops_no_other() {
    let (one, two) = (Scene::on(Server::cached()).await, Scene::on(Server::cached()).await);
    one.create("a", "1", json!({})).await;
    two.create("b", "2", json!({})).await;
    let user = one.server.fresh_user();
    let allow = async |scene: &Scene| {
        scene.admin.grant(&user, Some(&scene.namespace), &["list", "watch"], "configmaps").await
    };
    allow(&one).await;
    let set = NamespaceSet::new([&one.namespace.name]);
    let informer =
        connect(&one.server.kubeconfig(&user)).await.informer(configmaps().namespace_set(&set));
    let (store, mut events) = (informer.store(), informer.events());
    expect(&mut events, &["+a=1 initial", "synced"]).await;

    set.insert(&two.namespace.name);
    let error = informer.synced().await.unwrap_err();
    let forbidden = format!("configmaps in {}", two.namespace.name);
    assert_eq!((error.code(), error.target()), (Some(403), Some(&*forbidden)));
    let status = informer.status();
    let unsynced = status.sources().iter().filter(|source| !source.is_synced());
    assert_eq!(unsynced.map(|source| source.name()).collect::<Vec<_>>(), [&forbidden]);
    assert!(matches!(store.lookup(two.key("b")), Lookup::Unknown(Unknown::NotSynced)));
    one.set("a", "3").await;
    expect(&mut events, &["~a=1>3 watch"]).await;

    allow(&two).await;
    expect(&mut events, &["+b=2 initial"]).await;
    informer.synced().await.unwrap();
    set.remove(&one.namespace.name);
    expect(&mut events, &["-a=3 unwatched"]).await;
    assert_eq!(contents(&store), ["b=2"]);
    assert!(matches!(store.lookup(one.key("a")), Lookup::Unknown(Unknown::NotWatched)));
}

#[tokio::test]
async fn the_status_tells_of_an_outage_and_of_its_end() {
    let scene = Scene::on(Server::cached()).await;
    let proxy = Proxy::start(&scene.server).await;
    let factory = connect(&proxy.kubeconfig(&scene.user)).await.namespace(&scene.namespace.name);
    let informer = factory.informer(configmaps());
    let live = async || {
        let live =
            informer.wait_for_status(|s| s.phase() == Phase::Watching && s.stale_for().is_none());
        tokio::time::timeout(PATIENCE, live).await.unwrap().unwrap()
    };
    assert_eq!(live().await.reconnects(), 0);
    informer.check_ready(Duration::ZERO).unwrap();

    proxy.disconnect().await;
    let failing = informer.wait_for_status(|status| status.last_error().is_some()).await.unwrap();
    assert!(failing.is_synced() && failing.stale_for().is_some());
    let error = informer.check_ready(Duration::ZERO).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Transport);
    assert!(error.message().contains("has been stale for"), "{error}");
    informer.check_ready(Duration::from_secs(3600)).unwrap();

    proxy.resume();
    let status = live().await;
    assert_eq!((status.reconnects(), status.relists()), (1, 0));
    informer.check_ready(Duration::ZERO).unwrap();
}
