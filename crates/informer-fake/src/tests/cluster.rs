//! What only the fake can do. What a real server does too is in the parity suite in `tests/`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::time::sleep;

use super::*;
use crate::{ApiResource, Error, Fault, ListMode, ResourceScope, Settings, Verb};

fn goose(version: &str) -> ApiResource {
    ApiResource::new(&format!("ex.io/{version}"), "geese", "Goose", ResourceScope::Cluster)
}

#[tokio::test(start_paused = true)]
async fn a_mistake_in_a_test_is_named() {
    let (cluster, _) = running(&["a/x"]).await;
    cluster.install(ApiResource::new("ex.io/v1", "jobs", "Job", ResourceScope::Cluster));
    let mistakes: [(&dyn Fn(), &str); 6] = [
        (&|| cluster.delete("pods", "x"), r#"pods has no object "x"; it has ["a/x"]"#),
        (&|| cluster.delete("pod", "a/x"), r#"there is no resource "pod"; name it by its plural"#),
        (&|| cluster.uninstall("jobs"), r#""jobs" may be jobs.batch or jobs.ex.io"#),
        (
            &|| _ = cluster.put(json!({"apiVersion": "v1", "kind": "Goose"})),
            r#"no type has kind "Goose""#,
        ),
        (&|| _ = cluster.put(json!({"apiVersion": "v1", "kind": "Pod"})), "metadata.name or"),
        (
            &|| _ = cluster.edit("pods", "a/x", |pod| pod["metadata"]["name"] = "y".into()),
            "an edit cannot move a/x to a/y",
        ),
    ];
    for (mistake, words) in mistakes {
        let panic = catch_unwind(AssertUnwindSafe(mistake)).unwrap_err();
        let message = Error::from_panic("it", &*panic).to_string();
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(cluster.keys("pods"), ["a/x"]);
}

#[tokio::test(start_paused = true)]
async fn the_log_tells_pages_watches_and_version_checks_apart() {
    let cluster = FakeCluster::new();
    cluster.disable_streaming_lists();
    ["a/x", "a/y", "a/z"].iter().for_each(|key| _ = cluster.put(pod(key)));
    let factory = cluster.factory().settings(Settings::default().page_size(2));
    let _informer = factory.informer(pods().namespace("a"));
    cluster.settle().await;
    let start =
        ["stream pods in a", "list pods in a", "list pods in a (next page)", "watch pods in a"];
    assert_eq!(cluster.take_requests(), start);
    cluster.close_watches();
    cluster.settle().await;
    let requests = cluster.requests();
    assert_eq!(requests, ["probe pods in a", "watch pods in a"]);
    assert_eq!(requests[1].watch().unwrap().resource_version(), cluster.resource_version());
}

#[tokio::test(start_paused = true)]
async fn a_fault_hits_only_what_it_is_aimed_at_as_often_as_it_says() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::status(503).resource("secrets").namespace("a").verb(Verb::Watch).times(2));
    let factory = cluster.factory().namespaces(["a", "b"]);
    let factory = factory.settings(Settings::default().list_mode(ListMode::Paged));
    let mut all = ["pods", "secrets"]
        .map(|name| factory.informer(Resource::<Value>::new("v1", name)).events());
    cluster.settle().await;
    let failure = "Error: cannot watch secrets in a: injected fault (HTTP 503)";
    assert_eq!(all[0].drain(), ["Synced"]);
    let errors: Vec<_> = all[1].drain().into_iter().filter(|event| *event != "Synced").collect();
    assert_eq!(errors, [failure, failure]);
}

#[tokio::test(start_paused = true)]
async fn one_resource_can_be_held_while_the_others_flow() {
    let (cluster, informer) = running(&[]).await;
    let nodes = cluster.factory().informer(Resource::<Value>::new("v1", "nodes"));
    cluster.settle().await;
    cluster.hold_events_of("pods");
    cluster.put(pod("a/x"));
    cluster.put(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}));
    sleep(600 * SECOND).await;
    assert_eq!((informer.store().len(), nodes.store().len()), (0, 1));
    cluster.release_events();
    cluster.settle().await;
    assert_eq!(informer.store().keys(), ["a/x"]);
}

#[tokio::test(start_paused = true)]
async fn bookmarks_come_each_minute_and_keep_a_quiet_watch_from_expiring() {
    let (cluster, informer) = running(&[]).await;
    let mut events = informer.events();
    cluster.expire_history();
    sleep(61 * SECOND).await;
    assert_eq!(events.drain(), ["Synced", "Bookmark 2"]);
    sleep(120 * SECOND).await;
    assert_eq!(cluster.requests(), ["watch pods"]);
}

#[tokio::test(start_paused = true)]
async fn history_that_is_too_long_expires_by_itself() {
    let (cluster, informer) = running(&["a/x"]).await;
    cluster.drop_watches();
    for count in 0..10_001 {
        cluster.edit("pods", "a/x", |pod| pod["spec"] = count.into());
    }
    cluster.settle().await;
    assert_eq!(cluster.requests(), ["probe pods", "watch pods", "stream pods"]);
    assert_eq!(informer.store().get("a/x").unwrap()["spec"], 10_000);
}

#[tokio::test(start_paused = true)]
async fn equal_names_in_logical_clusters_are_different_objects() {
    let (cluster, plain) = running(&["a/x", "east|a/x", "west|a/x"]).await;
    let all = cluster.factory().across_logical_clusters().unwrap().informer(pods());
    cluster.settle().await;
    assert_eq!(all.store().keys(), ["east|a/x", "west|a/x"]);
    cluster.delete("pods", "east|a/x");
    cluster.settle().await;
    assert_eq!(all.store().keys(), ["west|a/x"]);
    assert_eq!(plain.store().keys(), ["a/x"]);
}

#[tokio::test(start_paused = true)]
async fn versions_of_a_resource_share_its_objects() {
    let cluster = FakeCluster::new();
    ["v1", "v2"].into_iter().for_each(|version| cluster.install(goose(version)));
    cluster.put(
        json!({"apiVersion": "ex.io/v1", "kind": "Goose", "metadata": {"generateName": "g-"}}),
    );
    cluster.uninstall_version("geese", "v1");
    let [old, new] =
        ["v1", "v2"].map(|v| cluster.factory().informer(Resource::<Value>::from(&goose(v))));
    cluster.settle().await;
    assert_eq!(old.status().phase(), crate::Phase::Absent);
    assert_eq!(new.store().get("g-00001").unwrap()["apiVersion"], "ex.io/v2");
}

#[tokio::test(start_paused = true)]
async fn a_404_is_not_settled_until_discovery_has_had_its_say() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::status(500).verb(Verb::Discover).times(2));
    let geese = cluster.factory().informer(Resource::<Value>::from(&goose("v1")).optional());
    cluster.settle().await;
    assert!(geese.is_synced());
}

#[tokio::test(start_paused = true)]
async fn a_restore_between_the_version_check_and_the_watch_is_found_after_the_silence() {
    let (cluster, informer) = running(&[]).await;
    let backup = cluster.backup();
    cluster.put(pod("a/x"));
    cluster.settle().await;
    cluster.set_latency(5 * SECOND);
    cluster.drop_watches();
    sleep(8 * SECOND).await;
    assert_eq!(cluster.take_requests(), ["probe pods", "watch pods"]);
    cluster.restore(&backup);
    cluster.settle().await;
    assert_eq!(cluster.requests(), ["probe pods", "stream pods"]);
    assert_eq!(informer.store().keys(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn the_same_test_has_the_same_timing_whatever_its_settings() {
    let mut runs = Vec::new();
    for _ in 0..2 {
        let (cluster, start) = (FakeCluster::new(), tokio::time::Instant::now());
        cluster.fail(Fault::unreachable().times(5));
        let _informer =
            cluster.factory().settings(Settings::default().page_size(1)).informer(pods());
        cluster.settle().await;
        runs.push(
            cluster.requests().iter().map(|request| request.at() - start).collect::<Vec<_>>(),
        );
    }
    assert_eq!((runs[0].len(), &runs[0]), (7, &runs[1]));
}
