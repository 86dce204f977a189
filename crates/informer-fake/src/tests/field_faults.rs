//! Faults that users of other informers have met, from the server's JSON to the subscriber.

use serde::Deserialize;
use tokio::time::sleep;

use super::*;
use crate::{ErrorKind, Fault, ListMode, Lookup, Settings, Unknown, Verb};

fn paged(cluster: &FakeCluster) -> Informer<Value> {
    let settings = Settings::default().list_mode(ListMode::Paged).page_size(1);
    cluster.factory().settings(settings).informer(pods())
}

fn with_pods(keys: &[&str]) -> FakeCluster {
    let cluster = FakeCluster::new();
    keys.iter().for_each(|key| _ = cluster.put(pod(key)));
    cluster
}

#[tokio::test(start_paused = true)]
async fn silence_before_the_headers_in_a_list_or_in_a_watch_meets_a_deadline() {
    for fault in [Fault::hang(), Fault::stall()] {
        for verb in [Verb::List, Verb::Watch] {
            let cluster = with_pods(&["a/x"]);
            cluster.fail(fault.clone().verb(verb).times(1));
            let informer = paged(&cluster);
            cluster.settle().await;
            cluster.put(pod("a/y"));
            cluster.settle().await;
            assert_eq!(informer.store().keys(), ["a/x", "a/y"]);
            assert_eq!(informer.status().last_error().unwrap().kind(), ErrorKind::TimedOut);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_without_its_end_is_dropped_and_pages_follow() {
    for fault in [Fault::stall(), Fault::close_early(), Fault::cut()] {
        let cluster = with_pods(&["a/x", "a/y", "a/z"]);
        cluster.fail(fault.verb(Verb::Stream));
        let mut events = cluster.factory().informer(pods()).events();
        sleep(SECOND / 10).await;
        cluster.delete("pods", "a/x");
        cluster.settle().await;
        assert_eq!(changes(events.drain()), ["Added a/y (initial)", "Added a/z (initial)"]);
        assert_eq!(cluster.requests(), ["stream pods", "list pods", "watch pods"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_token_that_expires_restarts_the_list_and_nothing_is_inferred() {
    let cluster = with_pods(&["a/x", "a/y", "a/z"]);
    cluster.set_latency(2 * SECOND);
    let mut events = paged(&cluster).events();
    sleep(3 * SECOND).await;
    cluster.delete("pods", "a/x");
    cluster.expire_history();
    cluster.settle().await;
    assert_eq!(changes(events.drain()), ["Added a/y (initial)", "Added a/z (initial)"]);
    let (first, next) = ("list pods", "list pods (next page)");
    assert_eq!(cluster.requests(), [first, next, first, next, "watch pods"]);
}

#[tokio::test(start_paused = true)]
async fn a_minute_of_any_failure_costs_a_few_requests_and_ends_in_recovery() {
    let throttle = Fault::throttle(20 * SECOND);
    let faults = [Fault::status(500), Fault::forbidden(), Fault::close_early(), Fault::status(410)];
    for (fault, most) in faults.into_iter().map(|fault| (fault, 9)).chain([(throttle, 3)]) {
        let (cluster, informer) = running(&["a/x"]).await;
        cluster.fail(fault);
        cluster.drop_watches();
        cluster.put(pod("a/y"));
        sleep(60 * SECOND).await;
        assert!((3..=most).contains(&cluster.requests().len()), "{:?}", cluster.requests());
        assert_eq!(informer.store().keys(), ["a/x"]);
        cluster.heal();
        cluster.settle().await;
        assert_eq!(informer.store().keys(), ["a/x", "a/y"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restored_server_is_noticed_and_a_reused_version_hides_no_change() {
    let (cluster, informer) = running(&["a/x"]).await;
    let backup = cluster.backup();
    let lost = cluster.edit("pods", "a/x", |pod| pod["spec"] = "lost".into());
    cluster.put(pod("a/y"));
    cluster.settle().await;
    let mut events = informer.events();
    events.drain();
    cluster.restore(&backup);
    let kept = cluster.edit("pods", "a/x", |pod| pod["spec"] = "kept".into());
    assert_eq!(kept["metadata"], lost["metadata"]);
    cluster.settle().await;
    assert_eq!(changes(events.drain()), ["Deleted a/y (relist)", "Modified a/x (relist)"]);
    assert_eq!(informer.store().get("a/x").unwrap()["spec"], "kept");
}

#[tokio::test(start_paused = true)]
async fn one_object_in_a_hundred_that_does_not_fit_is_one_error_and_its_deletion_evicts() {
    #[derive(Debug, Deserialize)]
    struct Slim {
        spec: Option<u32>,
    }
    let cluster = FakeCluster::new();
    (0..100).for_each(|number| _ = cluster.put(pod(&format!("a/{number}"))));
    cluster.edit("pods", "a/7", |pod| pod["spec"] = "text".into());
    let informer = cluster.factory().informer(pods().decode_as::<Slim>());
    let mut events = informer.events();
    let mut errors = || {
        let errors = events.drain().into_iter().filter(|event| event.object().is_none());
        errors.filter_map(|event| event.key().cloned()).collect::<Vec<_>>()
    };
    cluster.settle().await;
    assert_eq!((informer.store().len(), errors()), (99, vec!["a/7".into()]));

    cluster.corrupt("pods", "a/8");
    cluster.settle().await;
    assert_eq!(errors(), ["a/8"]);
    assert!(matches!(informer.store().lookup("a/8"), Lookup::Unknown(Unknown::Undecodable(_))));
    assert_eq!(informer.store().get("a/8").unwrap().spec, None);

    cluster.delete("pods", "a/8");
    cluster.settle().await;
    assert!(matches!(informer.store().lookup("a/8"), Lookup::Absent));
    assert_eq!(errors(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn what_was_changed_or_made_again_during_an_outage_is_told_apart() {
    let (cluster, informer) = running(&["a/again", "a/changed", "a/same"]).await;
    let mut events = informer.events();
    events.drain();
    cluster.drop_watches();
    cluster.delete("pods", "a/again");
    cluster.put(pod("a/again"));
    cluster.edit("pods", "a/changed", |pod| pod["spec"] = 1.into());
    cluster.expire_history();
    cluster.settle().await;
    let wanted =
        ["Deleted a/again (relist)", "Added a/again (relist)", "Modified a/changed (relist)"];
    assert_eq!(changes(events.drain()), wanted);
}

#[tokio::test(start_paused = true)]
async fn one_forbidden_informer_of_three_is_named_and_recovers_when_allowed() {
    let cluster = with_pods(&["a/x"]);
    cluster.fail(Fault::forbidden().resource("secrets"));
    let factory = cluster.factory();
    let all = ["pods", "secrets", "nodes"]
        .map(|name| factory.informer(Resource::<Value>::new("v1", name)));
    let refusal = factory.synced().await.unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "not every informer synced: cannot list secrets: forbidden (HTTP 403)"
    );
    assert_eq!(all.each_ref().map(Informer::is_synced), [true, false, true]);
    cluster.heal();
    cluster.settle().await;
    factory.synced().await.unwrap();
}
