//! What agents and dashboards read: deleted objects, sorted pages, polled sources and JSON.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::*;
use crate::{Cause, Change, Conformance, Cursor, ErrorKind, Factory, Fault, Header, Metadata};
use crate::{Object, Owner, Page, Polling};

fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap()
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn pod_with(key: &str, spec: Value) -> Value {
    let mut pod = pod(key);
    pod["spec"] = spec;
    pod
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_lived_for_a_moment_or_went_during_an_outage_is_kept_until_its_time_is_up() {
    let (cluster, start) = (FakeCluster::new(), SystemTime::now());
    let (factory, on_node) = (cluster.factory(), json!({"nodeName": "n1"}));
    cluster.put(pod_with("a/old", on_node.clone()));
    let informer = factory.informer(pods());
    let by_node = informer.index(|pod| pod["spec"]["nodeName"].as_str().map(str::to_owned));
    cluster.settle().await;
    // The informer is shared, and is running already.
    let store = factory.keep_deleted(60 * SECOND, 100).informer(pods()).store();

    let brief = cluster.put(pod_with("a/brief", on_node.clone()));
    cluster.delete("pods", "a/brief");
    cluster.settle().await;
    cluster.hold_events();
    cluster.delete("pods", "a/old");
    cluster.put(pod_with("a/old", on_node));
    cluster.expire_history();
    cluster.drop_watches();
    cluster.release_events();
    cluster.settle().await;

    let found = by_node.recent("n1");
    let found: Vec<_> = found.iter().map(|pod| (pod.key().name(), pod.deletion_cause())).collect();
    assert_eq!(found, [("old", None), ("old", Some(Cause::Relist)), ("brief", Some(Cause::Watch))]);
    let brief = store.recent_by_uid(brief["metadata"]["uid"].as_str().unwrap()).unwrap();
    assert!(brief.deleted_at() >= Some(start));
    let json = to_json(&brief);
    assert!(json["deletionCause"] == "watch" && json["deletedAt"].as_f64() > Some(1e9));
    assert_eq!(json["value"]["spec"]["nodeName"], "n1");
    sleep(61 * SECOND).await;
    assert!(store.recently_deleted().is_empty() && by_node.recent("n1").len() == 1);
}

#[tokio::test(start_paused = true)]
async fn pages_of_a_fleet_and_of_one_cluster_follow_a_cursor_that_went_through_json() {
    let (east, west) = (FakeCluster::new(), FakeCluster::new());
    for (cluster, name, priority) in
        [(&east, "a", 1), (&west, "a", 1), (&east, "b", 7), (&west, "c", 4)]
    {
        cluster.put(pod_with(&format!("ns/{name}"), json!({"priority": priority})));
    }
    let fleet = Factory::from_clusters([("east", east.factory()), ("west", west.factory())]);
    let informer = fleet.unwrap().informer(pods());
    let index = informer.ordered_index(|pod| pod["spec"]["priority"].as_i64());
    informer.synced().await.unwrap();
    let keys = |page: &Page<Value, i64>| page.objects.iter().map(Key::from).collect::<Vec<_>>();

    let first = through_json(&index.all().descending().page(None, 2));
    assert_eq!(keys(&first), ["east|ns/b", "west|ns/c"]);
    assert_eq!(to_json(&first.next), json!({"indexKey": 4, "key": "west|ns/c"}));
    west.delete("pods", "ns/c");
    west.settle().await;
    let rest = index.all().descending().page(first.next.as_ref(), 2);
    assert_eq!(keys(&rest), ["west|ns/a", "east|ns/a"]);
    assert_eq!((&to_json(&rest)["next"], &to_json(&rest)["total"]), (&Value::Null, &json!(3)));
    let of_east = index.cluster("east").all().descending().page(first.next.as_ref(), 2);
    assert_eq!(keys(&of_east), ["east|ns/a"]);
    assert!(serde_json::from_value::<Cursor<i64>>(json!({"indexKey": "4", "key": "a"})).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_polled_source_passes_the_conformance_check() {
    let files = Arc::new(Mutex::new(BTreeMap::<Key, u32>::new()));
    let listed = files.clone();
    let polling = Polling::new(SECOND, move || std::future::ready(Ok(listed.lock().clone())));
    let check = Conformance::new(polling).check(async |change| match change {
        Change::Put { key, value } => _ = files.lock().insert(key, value),
        Change::Delete { key } => _ = files.lock().remove(&key),
    });
    check.await.unwrap();
}

#[test]
fn an_object_has_its_header_and_its_value_in_json_and_comes_back_equal() {
    let header = Header::new(Key::namespaced("shop", "web").in_cluster("east"))
        .with_uid("u")
        .with_resource_version("7")
        .with_generation(2)
        .with_labels([("app", "web")])
        .with_owners([Owner::new("apps/v1", "ReplicaSet", "web", "o").controlling()])
        .with_finalizers(["hold"])
        .with_fingerprint(255)
        .with_deletion_mark();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "o", "controller": true});
    let expected = json!({
        "key": "east|shop/web", "cluster": "east", "namespace": "shop", "name": "web",
        "uid": "u", "resourceVersion": "7", "generation": 2, "labels": {"app": "web"},
        "owners": [owner], "finalizers": ["hold"], "deleting": true, "fingerprint": "00000000000000ff",
    });
    let object = Object::new(header, 3);
    assert_eq!(to_json(&object), json!({"header": expected, "value": 3}));
    assert_eq!(through_json(&object), object);
    let checkpoint =
        crate::Checkpoint::new(std::time::UNIX_EPOCH).with_resume("9", object.header().clone());
    assert_eq!(through_json(&checkpoint), checkpoint);
    assert_eq!(through_json(&checkpoint).resume().unwrap().1.fingerprint(), Some(255));
    assert_eq!(through_json(&Header::new(Key::new("a|b/c"))).key().name(), "a|b/c");
    assert_eq!(
        serde_json::from_value::<Header>(json!({"key": "a/b"})).unwrap(),
        Header::new("a/b")
    );
}

#[tokio::test(start_paused = true)]
async fn events_metadata_packed_objects_and_the_status_go_into_json() {
    let (cluster, mut web) = (FakeCluster::new(), pod("a/web"));
    web["metadata"]["annotations"] = json!({"team": "shop"});
    let web = cluster.put(web);
    let factory = cluster.factory();
    let (informer, packed) =
        (factory.informer(pods().metadata_only()), factory.informer(pods().packed()));
    let mut events = informer.subscribe().name("page").events();
    cluster.settle().await;
    assert_eq!(to_json(&packed.store().get("a/web"))["value"], web);
    let metadata = Metadata::clone(&informer.store().get("a/web").unwrap());
    assert_eq!(to_json(&metadata)["metadata"]["annotations"], json!({"team": "shop"}));
    assert_eq!(through_json(&metadata), metadata);

    cluster.edit("pods", "a/web", |pod| pod["metadata"]["labels"] = json!({"a": "b"}));
    cluster.delete("pods", "a/web");
    cluster.send_bookmarks();
    cluster.settle().await;
    cluster.fail(Fault::forbidden());
    cluster.drop_watches();
    sleep(10 * SECOND).await;
    let events = events.drain();
    let types: Vec<_> = events.iter().map(|event| to_json(event)["type"].clone()).collect();
    assert_eq!(types[..6], ["added", "synced", "modified", "deleted", "bookmark", "error"]);
    events[..5].iter().for_each(|event| assert_eq!(to_json(&through_json(event)), to_json(event)));
    assert_eq!(to_json(&events[3])["last"]["header"]["labels"], json!({"a": "b"}));
    let Event::Error(error) = through_json(events.last().unwrap()) else { panic!("{events:?}") };
    assert_eq!((error.kind(), error.code()), (ErrorKind::Refused, Some(403)));

    let status = to_json(&informer.status());
    assert!(status["phase"] == "backing_off" && status["synced"] == true, "{status}");
    assert_eq!(status["staleForSeconds"], 10.0);
    assert_eq!(status["lastError"]["text"], informer.status().last_error().unwrap().to_string());
    assert_eq!(status["sources"][0]["refusal"]["kind"], "refused");
    assert_eq!(status["subscribers"][0]["name"], "page");
}

#[tokio::test(start_paused = true)]
async fn a_writer_refuses_an_object_with_its_header_as_a_body() {
    let (cluster, informer) = running(&["a/web"]).await;
    let (writer, web) =
        (cluster.factory().writer(pods(), "test"), informer.store().get("a/web").unwrap());
    let error = writer.update(&web, &web).await.unwrap_err();
    assert!(error.message().contains("`&*object`") && cluster.requests().is_empty(), "{error}");
    writer.update(&web, &*web).await.unwrap();
}
