//! What the server adds to objects, and how they end.

use serde_json::json;

use super::{Side, version};

on_both! {
    versions_grow_and_a_uid_lasts_as_long_as_its_object: cached,
    a_write_that_changes_nothing_makes_no_version_and_no_event: cached,
    generations_count_changes_outside_metadata_and_status: cached,
    finalizers_hold_a_deleted_object_until_the_last_is_gone: cached,
}

async fn versions_grow_and_a_uid_lasts_as_long_as_its_object(side: Side) {
    let maps = side.configmaps();
    let first = side.create(&maps, "a", json!({"metadata": {"uid": "mine"}})).await;
    let changed = side.edit(&maps, "a", |map| map["data"] = json!({"k": "v"})).await;
    side.delete(&maps, "a").await;
    let second = side.create(&maps, "a", json!({})).await;
    assert!(version(&first) < version(&changed) && version(&changed) + 1 < version(&second));
    let [first, changed, second] = [first, changed, second].map(|mut map| map["metadata"].take());
    assert_eq!(first["uid"].as_str().unwrap().len(), 36);
    assert_eq!(first["uid"], changed["uid"]);
    assert_ne!(first["uid"], second["uid"]);
    assert!(first["creationTimestamp"].is_string());
    assert_eq!(first["creationTimestamp"], changed["creationTimestamp"]);
    assert_eq!(changed.get("generation"), None);
}

async fn a_write_that_changes_nothing_makes_no_version_and_no_event(side: Side) {
    let maps = side.configmaps();
    let made = side.create(&maps, "a", json!({"data": {"k": "v"}})).await;
    let mut watch = side.watch(&maps, &format!("resourceVersion={}", version(&made))).await;
    assert_eq!(side.edit(&maps, "a", |_| {}).await, made);
    assert_eq!(side.edit(&maps, "a", |map| map["metadata"]["labels"] = json!({})).await, made);
    side.delete(&maps, "a").await;
    watch.expect("DELETED").await;
}

async fn generations_count_changes_outside_metadata_and_status(side: Side) {
    let widgets = side.widgets().await;
    let states = [
        side.create(&widgets, "a", json!({"spec": {"n": 1}})).await,
        side.edit(&widgets, "a", |it| it["metadata"]["labels"] = json!({"k": "v"})).await,
        side.edit(&widgets, "a", |it| it["status"] = json!({"n": 1})).await,
        side.edit(&widgets, "a", |it| it["spec"]["n"] = json!(2)).await,
        side.edit(&widgets, "a", |it| it["other"] = json!(1)).await,
    ];
    assert!(states.is_sorted_by(|a, b| version(a) < version(b)));
    assert_eq!(states.map(|mut it| it["metadata"]["generation"].take()), [1, 1, 1, 2, 3]);
}

async fn finalizers_hold_a_deleted_object_until_the_last_is_gone(side: Side) {
    let widgets = side.widgets().await;
    let finalizers = json!({"metadata": {"finalizers": ["ex.io/a", "ex.io/b"]}});
    let made = side.create(&widgets, "a", finalizers).await;
    let mut watch = side.watch(&widgets, &format!("resourceVersion={}", version(&made))).await;
    side.delete(&widgets, "a").await;
    let marked = &watch.expect("MODIFIED").await["metadata"];
    assert!(marked["deletionTimestamp"].is_string());
    assert_eq!([&marked["generation"], &marked["deletionGracePeriodSeconds"]], [2, 0]);

    side.delete(&widgets, "a").await;
    side.edit(&widgets, "a", |it| it["metadata"]["finalizers"] = json!(["ex.io/b"])).await;
    assert_eq!(watch.expect("MODIFIED").await["metadata"]["finalizers"], json!(["ex.io/b"]));
    side.edit(&widgets, "a", |it| it["metadata"]["finalizers"] = json!([])).await;
    assert_eq!(watch.expect("DELETED").await["metadata"]["finalizers"], json!(["ex.io/b"]));
}
