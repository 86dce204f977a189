//! Which keys are reconciled, and which are not.

use futures_util::stream;
use informer_fake::{ErrorKind, Fault, NamespaceSet, Settings};
use tokio::time::sleep;

use super::*;
use crate::{ControllerPhase, Input};

fn controlled_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": "v1", "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_until_every_input_is_synced() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    cluster.fail(Fault::status(500).resource("secrets"));
    let secrets = factory.informer(resource("secrets"));
    let (controller, log) = logging(Controller::builder(&factory, &pods).reads(&secrets));
    assert_eq!(log.settled(&cluster).await, NOTHING);
    assert_eq!(controller.status().phase(), ControllerPhase::Syncing);
    cluster.heal();
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_or_stopped_input_ends_the_controller_with_the_cause() {
    let (cluster, factory, pods) = with_pods(&[]);
    cluster.fail(Fault::forbidden().resource("secrets"));
    let secrets = factory.informer(resource("secrets"));
    let (refused, _) = logging(Controller::builder(&factory, &pods).owns(&secrets));
    let error = refused.stopped().await.unwrap_err();
    // The message has the cause, so a printed chain of errors would repeat a `source`.
    assert!(std::error::Error::source(&error).is_none());
    assert_eq!(
        error.to_string(),
        "cannot run the controller pods: cannot list secrets: forbidden (HTTP 403)"
    );
    let (orphaned, _) = logging(Controller::builder(&factory, &pods));
    cluster.settle().await;
    pods.stop();
    assert_eq!(orphaned.stopped().await.unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_came_and_went_in_a_flood_is_reconciled() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory().settings(Settings::default().backlog_limit(1));
    let pods = factory.informer(resource("pods"));
    let (_, log) = logging(Controller::builder(&factory, &pods));
    cluster.settle().await;
    for key in ["a/1", "a/2", "a/3"] {
        cluster.put(object("Pod", key));
        cluster.delete("pods", key);
    }
    assert_eq!(log.settled(&cluster).await, ["a/1", "a/2", "a/3"]);
}

#[tokio::test(start_paused = true)]
async fn an_owned_object_wakes_its_old_and_new_controller_in_its_own_cluster() {
    let cluster = FakeCluster::new();
    let [one, two, _] =
        ["east|n1", "east|n2", "west|n1"].map(|key| cluster.put(object("Node", key)));
    let factory = cluster.factory().across_logical_clusters().unwrap();
    let [nodes, pods] = ["nodes", "pods"].map(|plural| factory.informer(resource(plural)));
    let (_, log) = logging(Controller::builder(&factory, &nodes).owns(&pods));
    assert_eq!(log.settled(&cluster).await, ["east|n1", "east|n2", "west|n1"]);

    let own = |owners: Value| {
        let mut pod = object("Pod", "east|a/pod");
        pod["metadata"]["ownerReferences"] = owners;
        cluster.put(pod);
    };
    let (mut stranger, mut plain) = (controlled_by(&one), controlled_by(&one));
    (stranger[0]["uid"], plain[0]["controller"]) = ("other".into(), false.into());
    own(stranger);
    own(plain);
    assert_eq!(log.settled(&cluster).await, NOTHING);
    own(controlled_by(&one));
    assert_eq!(log.settled(&cluster).await, ["east|n1"]);
    own(controlled_by(&two));
    assert_eq!(log.settled(&cluster).await, ["east|n1", "east|n2"]);

    cluster.delete("nodes", "east|n2");
    cluster.put(object("Node", "east|n2"));
    assert_eq!(log.settled(&cluster).await, ["east|n2"]);
    cluster.delete("pods", "east|a/pod");
    assert_eq!(log.settled(&cluster).await, ["east|n2"]);
}

#[tokio::test(start_paused = true)]
async fn a_mapper_sees_old_and_new_and_a_stream_gives_keys() {
    let (cluster, factory, pods) = with_pods(&[]);
    let maps = factory.informer(resource("configmaps"));
    let builder = Controller::builder(&factory, &pods)
        .watches(&maps, |map| map["data"]["for"].as_str().map(Key::from))
        .triggered_by(stream::iter([Key::from("a/streamed")]));
    let (_, log) = logging(builder);
    cluster.put(object("ConfigMap", "a/map"));
    assert_eq!(log.settled(&cluster).await, ["a/streamed"]);
    for (target, expected) in [("a/1", &["a/1"][..]), ("a/2", &["a/1", "a/2"])] {
        cluster.edit("configmaps", "a/map", |map| map["data"] = json!({"for": target}));
        assert_eq!(log.settled(&cluster).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_generation_predicate_passes_spec_changes_and_deletions_only() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    let input = Input::new(&pods).when_generation_changes();
    let (_, log) = logging(Controller::builder(&factory, input));
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
    cluster.edit("pods", "a/1", |pod| pod["status"] = json!({"phase": "Running"}));
    assert_eq!(log.settled(&cluster).await, NOTHING);
    cluster.edit("pods", "a/1", |pod| pod["spec"] = json!({"nodeName": "n"}));
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
    cluster.delete("pods", "a/1");
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_key_waits_until_it_is_known_whatever_the_predicate_says() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    let (controller, log) =
        logging(Controller::builder(&factory, Input::new(&pods).when(|_, _| false)));
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
    cluster.corrupt("pods", "a/1");
    cluster.settle().await;
    assert_eq!(controller.status().held(), ["a/1"]);
    controller.reconcile("a/1");
    sleep(60 * SECOND).await;
    assert_eq!(log.take(), NOTHING);
    assert_eq!(controller.status().held(), ["a/1"]);
    cluster.edit("pods", "a/1", |_| {});
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_joins_waits_for_every_input_and_one_that_leaves_is_no_deletion() {
    let (cluster, set) = (FakeCluster::new(), NamespaceSet::new(["a"]));
    let factory = cluster.factory().namespace_set(&set);
    let [pods, secrets] = ["pods", "secrets"].map(|plural| factory.informer(resource(plural)));
    let (_, log) = logging(Controller::builder(&factory, &pods).owns(&secrets));
    cluster.put(object("Pod", "b/1"));
    cluster.settle().await;

    cluster.fail(Fault::status(500).resource("secrets"));
    set.insert("b");
    cluster.put(object("Pod", "a/1"));
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
    cluster.heal();
    assert_eq!(log.settled(&cluster).await, ["b/1"]);
    set.remove("b");
    assert_eq!(log.settled(&cluster).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn another_shards_key_is_no_deletion() {
    let (cluster, factory, _) = with_pods(&["a/1", "foobar/1"]);
    let shard = |index| factory.informer(resource("pods").shard(index, 10).unwrap());
    let (controller, log) = logging(Controller::builder(&factory, &shard(6)));
    let (_, other_log) = logging(Controller::builder(&factory, &shard(5)));
    assert_eq!(log.settled(&cluster).await, ["a/1"]);
    assert_eq!(other_log.take(), ["foobar/1"]);
    controller.reconcile("foobar/1");
    controller.reconcile("a/never");
    assert_eq!(log.settled(&cluster).await, ["a/never"]);
}

#[tokio::test(start_paused = true)]
async fn the_timer_reconciles_everything_with_no_request() {
    let (cluster, factory, pods) = with_pods(&["a/1", "a/2"]);
    let (_, timed) = logging(Controller::builder(&factory, &pods));
    let (untimed, log) =
        logging(Controller::builder(&factory, &pods).reconcile_all_every(Duration::ZERO));
    cluster.settle().await;
    (_, _, _) = (timed.take(), log.take(), cluster.take_requests());
    sleep(535 * SECOND).await;
    assert_eq!(timed.take(), NOTHING);
    sleep(130 * SECOND).await;
    assert_eq!(timed.take(), ["a/1", "a/2"]);
    assert_eq!(log.take(), NOTHING);
    untimed.reconcile_all();
    assert_eq!(log.settled(&cluster).await, ["a/1", "a/2"]);
    let is_list = |line: String| line.starts_with("list") || line.starts_with("stream");
    assert!(!cluster.requests().iter().map(ToString::to_string).any(is_list));
}

#[tokio::test(start_paused = true)]
async fn a_controller_needs_no_factory_and_a_mapper_may_give_objects() {
    let (cluster, factory, pods) = with_pods(&["a/1", "b/2"]);
    let (store, secrets) = (pods.store(), factory.informer(resource("secrets")));
    let neighbours = move |secret: &informer_fake::Object<Value>| {
        store.in_namespace(secret.key().namespace().unwrap())
    };
    let (_, log) =
        logging(Controller::builder_without_factory(&pods).watches(&secrets, neighbours));
    sleep(SECOND).await;
    assert_eq!(log.take(), ["a/1", "b/2"]);
    cluster.put(object("Secret", "b/key"));
    sleep(SECOND).await;
    assert_eq!(log.take(), ["b/2"]);
}
