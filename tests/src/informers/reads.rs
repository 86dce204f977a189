//! Recently deleted objects, and informers that stop when they are idle.

use informer_http::Cause;

use super::*;

#[tokio::test]
async fn a_deleted_object_is_kept_and_an_idle_informer_closes_its_watch_and_starts_again() {
    let scene = Scene::on(Server::cached()).await;
    let factory = scene.factory.clone().keep_deleted(PATIENCE, 10);
    let factory = factory.stop_when_idle(Duration::from_millis(300));
    let informer = factory.informer(configmaps());
    let by_value = informer.index(|object| [value(object).to_owned()]);
    informer.synced().await.unwrap();

    let first = scene.create("a", "x", json!({})).await;
    scene.delete("a").await;
    let second = scene.create("a", "x", json!({})).await;
    informer.store().wait_for_version(scene.key("a"), version(&second), PATIENCE).await.unwrap();
    let causes: Vec<_> = by_value.recent("x").iter().map(|it| it.deletion_cause()).collect();
    assert_eq!(causes, [None, Some(Cause::Watch)]);
    let by_uid = informer.store().recent_by_uid(first["metadata"]["uid"].as_str().unwrap());
    assert!(by_uid.unwrap().is_deleted() && by_value.get("x").len() == 1);

    let is_watching = || scene.server.requests(&scene.user).iter().any(|request| request.open);
    assert!(is_watching());
    drop((informer, by_value));
    eventually("the watch is closed", async || !is_watching()).await;
    assert!(factory.informers().is_empty());
    let again = factory.informer(configmaps());
    again.synced().await.unwrap();
    assert_eq!(contents(&again.store()), ["a=x"]);
}
