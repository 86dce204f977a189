//! A manager on a fake cluster.

use std::future::{pending, ready};
use std::time::Duration;

use informer_fake::{FakeCluster, Fault, Informer, Key, Value, Verb, json};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::*;
use crate::{Action, Election};

const SECOND: Duration = Duration::from_secs(1);

type Log = Arc<Mutex<Vec<String>>>;

fn replica(cluster: &FakeCluster, name: &str) -> (Manager, Election) {
    let factory = cluster.factory();
    let election = Election::builder(&factory, "a/lease").identity(name).spawn().unwrap();
    (Manager::builder(&factory).leader_election(election.clone()).spawn().unwrap(), election)
}

fn informer(manager: &Manager, plural: &str) -> Informer<Value> {
    manager.factory().informer(Resource::new("v1", plural))
}

fn idle_controller(manager: &Manager, plural: &str) -> Controller {
    let done = |_, _| ready(Ok::<_, Error>(Action::Done));
    manager.controller(&informer(manager, plural)).spawn(done, Arc::new(()))
}

fn holder(cluster: &FakeCluster) -> Value {
    cluster.get("leases", "a/lease").unwrap_or_default()["spec"]["holderIdentity"].clone()
}

fn why(check: Result<(), Error>) -> String {
    check.unwrap_err().to_string()
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drains_then_releases_the_lease_then_stops_the_factory() {
    let (cluster, log) = (FakeCluster::new(), Log::default());
    cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}));
    let (manager, _kept_election) = replica(&cluster, "one");
    let pods = informer(&manager, "pods");
    let events =
        manager.event_recorder(Resource::<()>::new("v1", "pods").kind("Pod"), "test").unwrap();
    let note = Arc::new({
        let (cluster, log, pods) = (cluster.clone(), log.clone(), pods.clone());
        move |what: &str| {
            log.lock().push(format!("{what} {} {}", holder(&cluster), pods.is_stopped()))
        }
    });
    let context = Arc::new((note.clone(), pods.store(), events));
    manager.controller(&pods).spawn(
        async |key: Key, context| {
            sleep(5 * SECOND).await;
            context.2.normal(&context.1.get(key).unwrap(), "Last", "words");
            (context.0)("reconciled");
            Ok::<_, Error>(Action::Done)
        },
        context,
    );
    manager.task("tidy", RunOn::Leader, move |stop| {
        let note = note.clone();
        async move {
            stop.requested().await;
            sleep(7 * SECOND).await;
            note("tidied");
            Ok::<_, Error>(())
        }
    });
    manager.task("endless", RunOn::EveryReplica, |_| pending::<Result<(), Error>>());
    sleep(SECOND).await;

    let (start, probes) = (Instant::now(), async {
        sleep(SECOND).await;
        (manager.check_live().is_ok(), why(manager.check_ready()))
    });
    let (ended, probes) = tokio::join!(manager.shutdown(), probes);
    assert_eq!((ended.is_ok(), start.elapsed().as_secs()), (true, 7));
    assert_eq!(probes, (true, "the manager is shutting down".into()));
    assert_eq!(*log.lock(), [r#"reconciled "one" false"#, r#"tidied "one" false"#]);
    assert_eq!((holder(&cluster), pods.is_stopped()), ("".into(), true));
    assert_eq!(cluster.recorded_events(), ["Normal Last Pod default/p: words"]);
    assert_eq!(why(manager.check_live()), "the manager has stopped");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_ignores_its_signal_is_cancelled_after_the_drain_timeout() {
    let factory = FakeCluster::new().factory();
    let manager = Manager::builder(&factory).drain_timeout(3 * SECOND).spawn().unwrap();
    manager.task("deaf", RunOn::Leader, async |_stop| pending::<Result<(), Error>>().await);
    manager.task("short", RunOn::EveryReplica, async |_| Ok::<_, Error>(()));
    let start = Instant::now();
    manager.run_until(sleep(10 * SECOND)).await.unwrap();
    assert_eq!(start.elapsed(), 13 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_part_that_fails_for_good_stops_the_others_and_is_named() {
    type Break = fn(&FakeCluster, &Manager);
    let cases: [(Break, &str); 4] = [
        (
            |_, manager| manager.task("sweep", RunOn::Leader, async |_| Err::<(), _>("disk full")),
            "cannot run the task sweep: disk full",
        ),
        (
            |_, manager| {
                manager.task(
                    "sweep",
                    RunOn::EveryReplica,
                    |_| -> std::future::Ready<Result<(), Error>> { panic!("oh") },
                )
            },
            "cannot run the task sweep: it panicked: oh",
        ),
        (
            |cluster, manager| {
                cluster.fail(Fault::forbidden().resource("secrets"));
                idle_controller(manager, "secrets");
            },
            "cannot run the controller secrets: ",
        ),
        (
            |_, manager| informer(manager, "pods").stop(),
            "cannot run the controller pods: the informer for pods has been stopped",
        ),
    ];
    for (cause, expected) in cases {
        let cluster = FakeCluster::new();
        let (manager, _) = replica(&cluster, "one");
        let other = idle_controller(&manager, "pods");
        cluster.settle().await;
        assert_eq!((holder(&cluster), other.name()), ("one".into(), "pods"));
        cause(&cluster, &manager);
        let error = why(manager.run_until(pending::<()>()).await);
        assert!(error.starts_with(expected), "{error}");
        assert_eq!((why(manager.check_live()), holder(&cluster)), (error, "".into()));
        assert_eq!(other.status().phase(), crate::ControllerPhase::Stopped);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leaders_task_runs_once_in_each_term_and_any_other_on_every_replica() {
    let (cluster, log) = (FakeCluster::new(), Log::default());
    let start = |name: &'static str| {
        let (manager, _) = replica(&cluster, name);
        for run_on in [RunOn::EveryReplica, RunOn::Leader] {
            let log = log.clone();
            manager.task("note", run_on, move |_| {
                log.lock().push(format!("{name} {run_on:?}"));
                ready(Ok::<_, Error>(()))
            });
        }
        manager
    };
    let first = start("one");
    sleep(SECOND).await;
    cluster.fail(Fault::status(500).verb(Verb::Update));
    sleep(12 * SECOND).await;
    cluster.heal();
    sleep(20 * SECOND).await;
    let _second = start("two");
    sleep(60 * SECOND).await;
    assert_eq!(*log.lock(), ["one EveryReplica", "one Leader", "one Leader", "two EveryReplica"]);
    first.shutdown().await.unwrap();
    sleep(3 * SECOND).await;
    assert_eq!(log.lock()[4..], ["two Leader"]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_is_no_candidate_until_all_its_controllers_have_synced() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::status(500).resource("secrets"));
    let (manager, _) = replica(&cluster, "one");
    assert_eq!(why(manager.check_ready()), "the manager has no controller or task yet");
    manager.task("lead", RunOn::Leader, |_| pending::<Result<(), Error>>());
    ["pods", "secrets"].iter().for_each(|plural| _ = idle_controller(&manager, plural));
    cluster.settle().await;
    assert_eq!(holder(&cluster), Value::Null);
    assert!(why(manager.check_ready()).contains("secrets is not synced"));
    cluster.heal();
    cluster.settle().await;
    assert_eq!(holder(&cluster), "one");
}

#[tokio::test(start_paused = true)]
async fn a_standby_is_ready_and_an_outage_fails_only_the_readiness() {
    let cluster = FakeCluster::new();
    let managers = ["one", "two"].map(|name| replica(&cluster, name).0);
    managers.iter().for_each(|manager| _ = idle_controller(manager, "pods"));
    cluster.settle().await;
    let probes =
        || managers.each_ref().map(|it| (it.check_live().is_ok(), it.check_ready().is_ok()));
    assert_eq!(probes(), [(true, true); 2]);
    cluster.fail(Fault::unreachable());
    cluster.drop_watches();
    sleep(20 * SECOND).await;
    assert_eq!(probes(), [(true, true); 2]);
    sleep(600 * SECOND).await;
    assert_eq!(probes(), [(true, false); 2]);
    assert!(why(managers[0].check_ready()).contains("pods has been stale for"));
    cluster.heal();
    sleep(60 * SECOND).await;
    assert_eq!(probes(), [(true, true); 2]);
}

#[tokio::test(start_paused = true)]
async fn the_metrics_cover_informers_queues_reconciles_holds_and_the_leader() {
    // The recorder is that of this thread, which runs all of the test's tasks.
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let (handle, _guard) = (recorder.handle(), metrics::set_default_local_recorder(&recorder));
    let cluster = FakeCluster::new();
    cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}));
    let factory = cluster.factory();
    let manager = Manager::builder(&factory).metrics_from(move || handle.render());
    let election = Election::builder(&factory, "a/lease").spawn().unwrap();
    let manager = manager.leader_election(election).spawn().unwrap();
    let writer = Arc::new(factory.writer(Resource::<Value>::new("v1", "pods"), "test"));
    let controller = manager.controller(&informer(&manager, "pods")).name("c").spawn(
        async |key: Key, writer| {
            sleep(2 * SECOND).await;
            let patch = json!({"metadata": {"labels": {"a": "b"}}});
            writer.merge_patch(key, &patch).await.map(|_| Action::Done)
        },
        writer,
    );
    sleep(SECOND).await;
    cluster.hold_events();
    controller.reconcile_all();
    sleep(4 * SECOND).await;
    let has = |lines: &[&str]| {
        let text = manager.metrics().unwrap();
        lines.iter().for_each(|line| assert!(text.lines().any(|it| it == *line), "{line}: {text}"));
    };
    has(&[
        r#"informer_objects{informer="pods"} 1"#,
        r#"informer_queue_depth{queue="c"} 0"#,
        r#"informer_reconciles_total{controller="c",result="ok"} 1"#,
        r#"informer_reconciles_total{controller="c",result="error"} 0"#,
        r#"informer_reconcile_duration_seconds_sum{controller="c"} 2"#,
        r#"informer_held_keys{controller="c",reason="own_write"} 1"#,
        r#"informer_leader{lease="a/lease"} 1"#,
    ]);
    cluster.release_events();
    cluster.settle().await;
    manager.shutdown().await.unwrap();
    has(&[
        r#"informer_held_keys{controller="c",reason="own_write"} 0"#,
        r#"informer_hold_duration_seconds_count{controller="c"} 1"#,
        r#"informer_leader{lease="a/lease"} 0"#,
    ]);
}
