//! What watches send, and how they end.

use serde_json::json;

use super::{Side, name, version};

on_both! {
    a_watch_has_each_change_after_its_version: cached,
    leaving_a_selector_is_a_deletion_with_the_old_content: cached,
    a_watch_with_no_version_starts_with_the_current_objects: uncached,
    a_streaming_list_marks_its_end_and_goes_on: uncached,
    a_quiet_watch_has_only_nameless_bookmarks_and_ends_at_its_timeout: cached,
    a_watch_from_the_future_is_silent_to_its_end: cached,
    an_expired_version_is_one_error_event_and_the_end: cached,
}

async fn a_watch_has_each_change_after_its_version(side: Side) {
    let maps = side.configmaps();
    let start = version(&side.create(&maps, "a", json!({})).await);
    let made = side.create(&maps, "b", json!({})).await;
    let changed = side.edit(&maps, "a", |map| map["data"] = json!({"k": "v"})).await;
    let mut watch = side.watch(&maps, &format!("resourceVersion={start}")).await;
    side.delete(&maps, "a").await;
    assert_eq!(watch.expect("ADDED").await, made);
    assert_eq!(watch.expect("MODIFIED").await, changed);
    let mut last = watch.expect("DELETED").await;
    assert!(version(&last) > version(&changed));
    last["metadata"]["resourceVersion"] = changed["metadata"]["resourceVersion"].clone();
    assert_eq!(last, changed);
}

async fn leaving_a_selector_is_a_deletion_with_the_old_content(side: Side) {
    let maps = side.configmaps();
    let made = side.create(&maps, "a", json!({"metadata": {"labels": {"app": "web"}}})).await;
    let query = format!("labelSelector=app%3Dweb&resourceVersion={}", version(&made));
    let mut watch = side.watch(&maps, &query).await;
    let label = async |app| {
        side.edit(&maps, "a", |map| map["metadata"]["labels"]["app"] = json!(app)).await
    };
    let (left, _unseen, back) = (label("db").await, label("mail").await, label("web").await);
    let last = watch.expect("DELETED").await;
    assert_eq!(
        (version(&last), &last["metadata"]["labels"]["app"]),
        (version(&left), &json!("web"))
    );
    assert_eq!(watch.expect("ADDED").await, back);
}

async fn a_watch_with_no_version_starts_with_the_current_objects(side: Side) {
    let maps = side.configmaps();
    let (b, a) =
        (side.create(&maps, "b", json!({})).await, side.create(&maps, "a", json!({})).await);
    let mut watch = side.watch(&maps, "").await;
    assert_eq!([watch.expect("ADDED").await, watch.expect("ADDED").await], [a, b]);
}

async fn a_streaming_list_marks_its_end_and_goes_on(side: Side) {
    let maps = side.configmaps();
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    if !matches!(side.minor_version, 32 | 34..) {
        return assert_eq!(side.get(&format!("{}?watch=1&{query}", maps.path)).await, Err(422));
    }
    let made = side.create(&maps, "a", json!({})).await;
    let mut watch = side.watch(&maps, query).await;
    assert_eq!(watch.expect("ADDED").await, made);
    let end = watch.expect("BOOKMARK").await;
    assert_eq!(end["metadata"]["annotations"], json!({"k8s.io/initial-events-end": "true"}));
    assert!(version(&end) >= version(&made));
    side.create(&maps, "b", json!({})).await;
    assert_eq!(name(&watch.expect("ADDED").await), "b");
}

async fn a_quiet_watch_has_only_nameless_bookmarks_and_ends_at_its_timeout(side: Side) {
    let maps = side.configmaps();
    let start = version(&side.create(&maps, "a", json!({})).await);
    let query = format!("allowWatchBookmarks=true&timeoutSeconds=4&resourceVersion={start}");
    let mut watch = side.watch(&maps, &query).await;
    // The real server's bookmarks are a courtesy, which a loaded one may skip.
    while let Some(event) = watch.next().await {
        let object = &event["object"];
        assert_eq!([&event["type"], &object["kind"]], ["BOOKMARK", "ConfigMap"]);
        assert!(version(object) >= start && object["metadata"].get("name").is_none(), "{event}");
    }
}

async fn a_watch_from_the_future_is_silent_to_its_end(side: Side) {
    let maps = side.configmaps();
    let mut watch = side.watch(&maps, "timeoutSeconds=1&resourceVersion=999999999").await;
    side.create(&maps, "a", json!({})).await;
    assert_eq!(watch.next().await, None);
}

async fn an_expired_version_is_one_error_event_and_the_end(side: Side) {
    let widgets = side.widgets().await;
    let start = version(&side.create(&widgets, "a", json!({})).await);
    side.expire(&widgets).await;
    let mut watch = side.watch(&widgets, &format!("resourceVersion={start}")).await;
    let status = watch.expect("ERROR").await;
    assert_eq!(
        json!([status["kind"], status["reason"], status["code"]]),
        json!(["Status", "Expired", 410])
    );
    let words = format!("too old resource version: {start} (");
    assert!(status["message"].as_str().unwrap().starts_with(&words), "{status}");
    assert_eq!(watch.next().await, None);
}
