//! Queries, waits, shaping and health, through the whole informer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::{Instant, sleep};

use super::*;
use crate::{ErrorKind, Fault, Lookup, NamespaceSet, Object, Phase, Unknown};

fn names<T>(objects: &[Object<T>]) -> Vec<&str> {
    objects.iter().map(|object| object.key().name()).collect()
}

fn label(cluster: &FakeCluster, key: &str, app: &str) -> Value {
    cluster.edit("pods", key, |pod| pod["metadata"]["labels"] = json!({"app": app}))
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_keeps_its_answers_while_the_store_moves_on() {
    let (cluster, informer) = running(&["blog/c", "shop/a", "shop/b"]).await;
    let (store, web) = (informer.store(), "app=web".parse().unwrap());
    let before = store.snapshot();
    label(&cluster, "shop/b", "web");
    cluster.delete("pods", "shop/a");
    cluster.settle().await;
    assert_eq!(names(&store.matching(&web)), ["b"]);
    assert_eq!(names(&store.in_namespace("shop")), ["b"]);
    assert_eq!(names(&before.matching(&web)), NOTHING);
    assert_eq!(names(&before.in_namespace("shop")), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn waits_time_out_on_a_stale_cache_and_end_when_it_catches_up() {
    let (cluster, informer) = running(&["shop/old"]).await;
    let store = informer.store();
    cluster.hold_events();
    cluster.put(pod("shop/new"));
    cluster.delete("pods", "shop/old");
    let errors = [
        store.wait_present("shop/new", SECOND).await.unwrap_err(),
        store.wait_gone("shop/old", SECOND).await.unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::TimedOut; 2]);

    cluster.release_events();
    store.wait_gone("shop/old", SECOND).await.unwrap();
    label(&cluster, "shop/new", "web");
    let labelled = store.wait_for("shop/new", SECOND, |pod| pod.header().label("app").is_some());
    assert_eq!(labelled.await.unwrap()["metadata"]["labels"]["app"], "web");
}

#[tokio::test(start_paused = true)]
async fn a_write_is_read_back_a_hidden_one_is_none_and_a_late_one_is_not_taken_for_hidden() {
    let (cluster, _) = running(&["shop/a", "shop/b"]).await;
    let store = cluster.factory().informer(pods().labels("app=web")).store();
    cluster.settle().await;
    let read_back = async |key: &str, app: &str| {
        let written = label(&cluster, key, app);
        let version = written["metadata"]["resourceVersion"].as_str().unwrap();
        let found = store.wait_for_version(key, version, 5 * SECOND).await;
        found.map(|pod| pod.map(|pod| *pod == written)).map_err(|error| error.kind())
    };
    assert_eq!(read_back("shop/a", "web").await, Ok(Some(true)));
    assert_eq!(read_back("shop/b", "db").await, Ok(None));
    cluster.hold_events();
    assert_eq!(read_back("shop/b", "web").await, Err(ErrorKind::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn a_filter_and_a_period_shape_one_subscriber_alone() {
    let (cluster, informer) = running(&["shop/a"]).await;
    let mut web =
        informer.subscribe().filter(|pod| pod.header().label("app") == Some("web")).events();
    let mut periodic = informer.subscribe().resync_every(10 * SECOND).events();
    sleep(11 * SECOND).await;
    assert_eq!(changes(periodic.drain()), ["Added shop/a (initial)", "Modified shop/a (resync)"]);
    for app in ["web", "db"] {
        label(&cluster, "shop/a", app);
    }
    cluster.settle().await;
    assert_eq!(changes(web.drain()), ["Added shop/a (watch)", "Deleted shop/a (watch)"]);
    assert_eq!(cluster.requests(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_namespace_shows_in_the_status_until_it_is_removed() {
    let (cluster, _) = running(&["shop/a", "vault/b"]).await;
    cluster.fail(Fault::forbidden().namespace("vault"));
    let set = NamespaceSet::new(["shop", "vault"]);
    let informer = cluster.factory().informer(pods().namespace_set(&set));
    let (mut events, start) = (informer.events(), Instant::now());
    let status = informer.wait_for_status(|status| status.last_error().is_some()).await.unwrap();
    assert_eq!((status.phase(), start.elapsed()), (Phase::BackingOff, Duration::ZERO));
    assert_eq!(informer.synced().await.unwrap_err().target(), Some("pods in vault"));
    assert_eq!(informer.check_ready(SECOND).unwrap_err().kind(), ErrorKind::Refused);
    assert!(matches!(informer.store().lookup("vault/b"), Lookup::Unknown(Unknown::NotSynced)));

    set.remove("vault");
    informer.check_ready(SECOND).unwrap();
    set.remove("shop");
    assert_eq!(changes(events.drain()), ["Added shop/a (initial)", "Deleted shop/a (unwatched)"]);
}

#[tokio::test(start_paused = true)]
async fn packed_objects_are_indexed_and_a_relist_decodes_only_what_changed() {
    let (cluster, _) = running(&["shop/a", "shop/b", "shop/c"]).await;
    let decoded = Arc::new(AtomicUsize::new(0));
    let count = decoded.clone();
    let informer = cluster.factory().informer(pods().packed().transform(move |pod| {
        count.fetch_add(1, Ordering::Relaxed);
        pod
    }));
    let by_app = informer.index(|pod| {
        pod.decode().unwrap()["metadata"]["labels"]["app"].as_str().map(str::to_owned)
    });
    cluster.settle().await;
    let (store, untouched) = (informer.store(), informer.store().get("shop/a").unwrap());

    let written = label(&cluster, "shop/b", "web");
    cluster.expire_history();
    cluster.settle().await;
    assert_eq!((informer.status().relists(), decoded.load(Ordering::Relaxed)), (1, 4));
    assert!(Object::ptr_eq(&untouched, &store.get("shop/a").unwrap()));
    assert_eq!(by_app.get("web")[0].decode().unwrap(), written);
}
