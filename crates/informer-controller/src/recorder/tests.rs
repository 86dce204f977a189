//! The recorder on a fake cluster.

use std::time::Duration;

use informer_fake::{FakeCluster, Fault, Header, Value, Verb};
use tokio::time::sleep;

use super::backlog::WAITING_LIMIT;
use super::*;

fn pods() -> Resource<Value> {
    Resource::new("v1", "pods").kind("Pod")
}

fn pod(name: &str) -> Object<()> {
    Object::new(Header::new(format!("a/{name}")).with_uid(name), ())
}

fn start() -> (FakeCluster, EventRecorder) {
    let cluster = FakeCluster::new();
    let recorder = EventRecorder::new(&cluster.factory(), pods(), "test").unwrap();
    (cluster, recorder)
}

#[tokio::test(start_paused = true)]
async fn repeats_are_counted_through_a_restart_and_start_again_after_the_event_expires() {
    let (cluster, recorder) = start();
    for _ in 0..2 {
        recorder.normal(&pod("p"), "Seen", "one");
        recorder.warning(&pod("p"), "Seen", "one");
        recorder.normal(&pod("p"), "Seen", "one");
        cluster.settle().await;
    }
    assert_eq!(cluster.take_writes().len(), 4);
    let restarted = EventRecorder::new(&cluster.factory(), pods(), "test").unwrap();
    restarted.normal(&pod("p"), "Seen", "one");
    restarted.flush().await;
    let expected = ["Normal Seen Pod a/p: one (x5)", "Warning Seen Pod a/p: one (x2)"];
    assert_eq!(cluster.recorded_events(), expected);

    cluster.keys("events").iter().for_each(|key| cluster.delete("events", key));
    recorder.normal(&pod("p"), "Seen", "one");
    drop(recorder);
    cluster.settle().await;
    assert_eq!(cluster.recorded_events(), ["Normal Seen Pod a/p: one"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_message_is_cut_between_characters() {
    let (cluster, recorder) = start();
    recorder.normal(&pod("p"), "Long", "é".repeat(9999));
    cluster.settle().await;
    assert_eq!(cluster.recorded_events(), [format!("Normal Long Pod a/p: {}...", "é".repeat(510))]);
}

#[tokio::test(start_paused = true)]
async fn a_noisy_object_is_limited_loses_no_repeat_and_delays_no_other() {
    let (cluster, recorder) = start();
    for number in 0..6000 {
        recorder.normal(&pod("same"), "Same", "");
        recorder.normal(&pod("varied"), "Varied", number.to_string());
        sleep(Duration::from_millis(10)).await;
    }
    recorder.normal(&pod("quiet"), "Quiet", "");
    cluster.settle().await;
    assert_eq!(cluster.recorded_events().last().unwrap(), "Normal Quiet Pod a/quiet: ");
    assert_eq!(cluster.take_writes().len(), 2 * 27 + 1);
    sleep(Duration::from_secs(3600)).await;
    let events = cluster.recorded_events();
    assert_eq!((&*events[0], events.len()), ("Normal Same Pod a/same:  (x6000)", 2 + 25 + 11));
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_bounded_in_number_and_in_rate() {
    let (cluster, recorder) = start();
    (0..5000).for_each(|number| recorder.normal(&pod(&number.to_string()), "Seen", ""));
    sleep(Duration::from_millis(10_050)).await;
    assert_eq!(cluster.keys("events").len(), 200);
    recorder.flush().await;
    assert_eq!(cluster.keys("events").len(), WAITING_LIMIT);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_outlasted_and_a_refusal_is_not_retried() {
    let cases = [(Fault::status(503), 3, 1), (Fault::hang(), 3, 1), (Fault::forbidden(), 1, 0)];
    for (fault, times, events) in cases {
        let (cluster, recorder) = start();
        cluster.fail(fault.verb(Verb::Create).times(times));
        recorder.normal(&pod("p"), "Seen", "");
        sleep(Duration::from_secs(600)).await;
        assert_eq!(cluster.recorded_events().len(), events);
        assert_eq!(cluster.take_writes().len(), times as usize + events);
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_goes_to_its_objects_cluster_and_never_names_the_wrong_kind() {
    let clusters = [FakeCluster::new(), FakeCluster::new()];
    clusters[1].put(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}));
    let fleet = [("east", clusters[0].factory()), ("west", clusters[1].factory())];
    let (fleet, nodes) =
        (Factory::from_clusters(fleet).unwrap(), Resource::<Value>::new("v1", "nodes"));
    assert_eq!(
        EventRecorder::new(&fleet, nodes.clone(), "test").unwrap_err().kind(),
        ErrorKind::Invalid
    );
    let node = &fleet.list(nodes.clone()).all().await.unwrap()[0];
    for resource in [pods(), nodes.kind("Node")] {
        EventRecorder::new(&fleet, resource, "test").unwrap().normal(node, "Seen", "");
    }
    clusters[1].settle().await;
    assert_eq!(clusters[1].keys("events")[0].namespace(), Some("default"));
    assert_eq!(clusters.map(|it| it.recorded_events()), [&[][..], &["Normal Seen Node n: "]]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_does_not_answer_holds_up_the_others_for_one_timeout() {
    let (down, up) = (FakeCluster::new(), FakeCluster::new());
    down.fail(Fault::hang());
    let fleet = Factory::from_clusters([("down", down.factory()), ("up", up.factory())]).unwrap();
    let recorder = EventRecorder::new(&fleet, pods(), "test").unwrap();
    for key in (0..30).map(|number| format!("down|a/{number}")).chain(["up|a/p".to_owned()]) {
        recorder.normal(&Object::new(Header::new(key).with_uid("1"), ()), "Seen", "");
    }
    sleep(Duration::from_secs(11)).await;
    assert_eq!(up.recorded_events(), ["Normal Seen Pod a/p: "]);
}
