//! Indexes, lookups, waits and shaping.

use informer_http::{ErrorKind, Lookup, Object, Unknown};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::*;

fn names<T>(objects: &[Object<T>]) -> Vec<&str> {
    objects.iter().map(|object| object.key().name()).collect()
}

#[tokio::test]
async fn indexes_owners_selectors_and_snapshots_agree_with_the_server() {
    let scene = Scene::on(Server::cached()).await;
    let owner = scene.create("owner", "x", json!({"tier": "1"})).await;
    scene.create("a", "x", json!({"tier": "2"})).await;
    let store = scene.factory.informer(configmaps()).store();
    store.wait_present(scene.key("a"), PATIENCE).await.unwrap();
    let by_value = store.index(|object| [value(object).to_owned()]);
    let before = store.snapshot();

    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    scene
        .patch("a", json!({"metadata": {"ownerReferences": [reference]}, "data": {"v": "y"}}))
        .await;
    let a = store.wait_for(scene.key("a"), PATIENCE, |a| value(a) == "y").await.unwrap();

    assert_eq!(names(&by_value.get("x")), ["owner"]);
    assert_eq!(names(&by_value.get("y")), ["a"]);
    assert_eq!(names(&before.by_index(&by_value, "x")), ["a", "owner"]);
    assert_eq!(names(&store.owned_by(&store.get(scene.key("owner")).unwrap())), ["a"]);
    assert_eq!(names(&store.owners_of(&a)), ["owner"]);
    assert_eq!(names(&store.in_namespace(&scene.namespace.name)), ["a", "owner"]);
    assert_eq!(names(&store.matching(&"tier>1".parse().unwrap())), ["a"]);

    scene.delete("a").await;
    store.wait_gone(&a, PATIENCE).await.unwrap();
    assert!(by_value.get("y").is_empty());
}

#[tokio::test]
async fn a_write_is_read_back_and_a_hidden_one_is_answered_with_none() {
    for scene in Scene::on_both().await {
        let informer = scene.factory.informer(configmaps().labels("app=web"));
        informer.synced().await.unwrap();
        let store = informer.store();
        let read_back = async |name: &str, written: Value| {
            // Shorter than the gap between bookmarks, which would also settle a hidden write.
            let patience = Duration::from_secs(40);
            let found = store.wait_for_version(scene.key(name), version(&written), patience).await;
            found.unwrap().map(|object| value(&object).to_owned())
        };
        assert_eq!(
            read_back("a", scene.create("a", "1", json!({"app": "web"})).await).await.unwrap(),
            "1"
        );
        assert_eq!(read_back("a", scene.set("a", "2").await).await.unwrap(), "2");
        assert_eq!(read_back("b", scene.create("b", "1", json!({})).await).await, None);

        let error =
            store.wait_present(scene.key("b"), Duration::from_millis(10)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}

#[tokio::test]
async fn a_metadata_only_informer_gets_nothing_else() {
    for scene in Scene::on_both().await {
        scene.create("a", "1", json!({"app": "web"})).await;
        let metadata = scene.factory.informer(configmaps().metadata_only()).store();
        let raw = scene.factory.informer(configmaps().metadata_only().decode_as::<Value>()).store();
        scene.factory.synced().await.unwrap();
        assert_eq!(raw.get(scene.key("a")).unwrap().get("data"), None);

        let written = scene.patch("a", json!({"metadata": {"annotations": {"note": "hi"}}})).await;
        let a = metadata
            .wait_for_version(scene.key("a"), version(&written), PATIENCE)
            .await
            .unwrap()
            .unwrap();
        assert_eq!((a.header().label("app"), a.annotation("note")), (Some("web"), Some("hi")));
        let a = raw
            .wait_for_version(scene.key("a"), version(&written), PATIENCE)
            .await
            .unwrap()
            .unwrap();
        assert_eq!((&a["kind"], a.get("data")), (&json!("PartialObjectMetadata"), None));
    }
}

#[tokio::test]
async fn a_transform_changes_the_type_and_one_bad_object_is_one_error() {
    #[derive(Deserialize)]
    struct Slim {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        v: String,
    }
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "four", json!({})).await;
    scene.create("bad", "", json!({})).await;
    scene.patch("bad", json!({"data": null})).await;
    let informer = scene
        .factory
        .informer(configmaps().decode_as::<Slim>().transform(|slim| slim.data.v.len()));
    informer.synced().await.unwrap();

    let store = informer.store();
    assert_eq!(store.list().iter().map(|length| **length).collect::<Vec<usize>>(), [4]);
    assert_eq!(informer.status().undecodable(), [scene.key("bad").as_str()]);
    assert!(matches!(store.lookup(scene.key("bad")), Lookup::Unknown(Unknown::Undecodable(_))));
    scene.delete("bad").await;
    store.wait_gone(scene.key("bad"), PATIENCE).await.unwrap();
}

#[tokio::test]
async fn each_subscriber_has_its_own_filter_projection_period_and_sync() {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let informer = scene.factory.informer(configmaps());
    let mut filtered = informer.subscribe().filter(|object| value(object) == "2").events();
    let mut projected = informer.subscribe().changes_of(|object| value(object).to_owned()).events();
    static GATE: Semaphore = Semaphore::const_new(0);
    let held = informer.on_event_async(|_| async { drop(GATE.acquire().await) });
    informer.synced().await.unwrap();
    assert!(!held.is_synced());
    GATE.add_permits(1);
    held.synced().await.unwrap();

    let mut periodic = informer.subscribe().resync_every(Duration::from_millis(20)).events();
    expect(&mut periodic, &["+a=1 initial", "synced", "~a=1>1 resync"]).await;

    scene.set("a", "2").await;
    scene.patch("a", json!({"data": {"other": "x"}})).await;
    scene.set("a", "3").await;
    expect(&mut filtered, &["synced", "+a=2 watch", "~a=2>2 watch", "-a=2 watch"]).await;
    expect(&mut projected, &["+a=1 initial", "synced", "~a=1>2 watch", "~a=2>3 watch"]).await;
}
