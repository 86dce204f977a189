//! A key waits until the caches show its writes, and no longer.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use informer_fake::{DeleteOptions, ErrorKind, Fault, OnConflict, Verb};
use tokio::time::{Instant, sleep};

use super::*;
use crate::{HoldReason, within_reconcile};

fn holds(controller: &Controller) -> Vec<String> {
    controller.status().holds().iter().map(|hold| format!("{:?} {hold}", hold.reason())).collect()
}

fn lists(cluster: &FakeCluster) -> usize {
    let requests = cluster.take_requests().into_iter();
    requests.filter(|request| matches!(request.verb(), Verb::List | Verb::Stream)).count()
}

#[tokio::test(start_paused = true)]
async fn a_key_is_held_until_the_cache_shows_its_create_and_other_keys_are_not() {
    for (waits, pods) in [(true, 2), (false, 3)] {
        let cluster = FakeCluster::new();
        let controller = one_pod_each(&cluster.factory(), |it| it.wait_for_own_writes(waits));
        cluster.settle().await;
        cluster.take_requests();
        cluster.hold_events_of("pods");
        cluster.put(object("ConfigMap", "a/one"));
        cluster.settle().await;
        controller.reconcile("a/one");
        cluster.put(object("ConfigMap", "a/two"));
        sleep(60 * SECOND).await;
        assert_eq!(cluster.keys("pods").len(), pods);
        if waits {
            let pod = &cluster.keys("pods")[0];
            let hold =
                format!("OwnWrite a/one: the cache does not show the write to pods {pod} yet");
            assert_eq!(holds(&controller), [hold]);
            let status = controller.status();
            assert_eq!(
                (status.held(), status.holds()[0].held_for()),
                (&["a/one".into()][..], 60 * SECOND)
            );
        }
        cluster.release_events();
        cluster.settle().await;
        assert_eq!((cluster.keys("pods").len(), controller.status().reconciles()), (pods, 3));
        assert_eq!((holds(&controller), lists(&cluster)), (vec![], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_with_an_unknown_outcome_is_made_exactly_once() {
    for fault in [Fault::cut(), Fault::stall(), Fault::hang(), Fault::status(500)] {
        // The reconcile is cancelled before the write's own timeout, or after it.
        for (timeout, is_lagging) in [(5, false), (300, false), (5, true), (300, true)] {
            let cluster = FakeCluster::new();
            let controller = one_pod_each(&cluster.factory(), |it| it.timeout(timeout * SECOND));
            cluster.settle().await;
            cluster.take_requests();
            if is_lagging {
                cluster.hold_events_of("pods");
            }
            cluster.fail(fault.clone().verb(Verb::Create).times(1));
            cluster.put(object("ConfigMap", "a/one"));
            cluster.settle().await;
            assert_eq!(cluster.keys("pods").len(), 1, "{fault:?}");
            assert!(controller.status().failures().is_empty() && holds(&controller).is_empty());
            assert_eq!(lists(&cluster), usize::from(is_lagging), "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn keys_with_unknown_outcomes_share_one_relist_and_wait_while_it_fails() {
    let cluster = FakeCluster::new();
    let controller = one_pod_each(&cluster.factory(), |it| it);
    cluster.settle().await;
    cluster.hold_events_of("pods");
    cluster.fail(Fault::cut().verb(Verb::Create).times(50));
    cluster.fail(Fault::status(500).verb(Verb::List));
    (0..50).for_each(|number| _ = cluster.put(object("ConfigMap", &format!("a/{number}"))));
    sleep(600 * SECOND).await;
    let hold = "UnknownOutcome a/0: it is not known whether the write to pods a/ was made";
    assert_eq!((holds(&controller).len(), &*holds(&controller)[0]), (50, hold));
    cluster.take_requests();
    cluster.heal();
    cluster.settle().await;
    assert_eq!((cluster.keys("pods").len(), holds(&controller).len(), lists(&cluster)), (50, 0, 1));
}

type Runs = Arc<Mutex<Vec<Instant>>>;
type Write = for<'a> fn(&'a FakeCluster, &'a Writer<Value>) -> BoxFuture<'a, Result<(), Error>>;

/// A cluster with the pod `a/p`, and a controller that has `input` as an input. Its key makes this
/// write, and is due again at once.
struct OneWrite {
    cluster: FakeCluster,
    controller: Controller,
    runs: Runs,
}

impl OneWrite {
    async fn start(input: Resource<Value>, write: Write) -> Self {
        let (cluster, factory, _) = with_pods(&["a/p"]);
        cluster.edit("pods", "a/p", |pod| pod["metadata"]["labels"] = json!({"in": "yes"}));
        let (writer, runs) = (factory.writer(resource("pods"), "test"), Runs::default());
        let reconcile = move |_, context: Arc<(FakeCluster, Writer<Value>, Runs)>| async move {
            let (cluster, writer, runs) = &*context;
            runs.lock().push(Instant::now());
            if runs.lock().len() > 1 {
                return Ok(Action::Done);
            }
            write(cluster, writer).await.map(|()| Action::RequeueAfter(Duration::ZERO))
        };
        let builder = Controller::builder(&factory, &factory.informer(resource("configmaps")));
        let context = Arc::new((cluster.clone(), writer, runs.clone()));
        let controller = builder.reads(&factory.informer(input)).spawn(reconcile, context);
        cluster.settle().await;
        cluster.take_requests();
        Self { cluster, controller, runs }
    }

    /// The time between the two runs, to a tenth of a second.
    async fn hold(&self) -> f64 {
        self.controller.reconcile("a/key");
        sleep(200 * SECOND).await;
        let runs = self.runs.lock();
        assert_eq!(runs.len(), 2);
        ((runs[1] - runs[0]).as_secs_f64() * 10.0).round() / 10.0
    }
}

fn label(value: &str) -> Value {
    json!({"kind": "Pod", "metadata": {"labels": {"in": value}}})
}

macro_rules! write {
    (|$cluster:pat_param, $pods:ident| $body:expr) => {
        |$cluster, $pods| async move { $body.map(drop) }.boxed()
    };
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_write_holds_its_key_while_its_event_is_held() {
    let writes: [Write; 9] = [
        write!(|_, pods| pods.create("a/q", &label("x")).await),
        write!(|_, pods| pods.update("a/p", &label("x")).await),
        write!(|_, pods| pods.apply("a/p", &label("x"), OnConflict::Force).await),
        write!(|_, pods| pods.merge_patch("a/p", &label("x")).await),
        write!(|_, pods| pods.merge_patch_status("a/p", &json!({"status": {"phase": "x"}})).await),
        write!(|_, pods| pods.add_finalizer(&pods.get("a/p").await?, "a.io/b").await),
        write!(|_, pods| pods.delete("a/p", DeleteOptions::new()).await),
        write!(|_, pods| {
            pods.create("a/q", &label("x")).await?;
            pods.delete("a/p", DeleteOptions::new()).await
        }),
        write!(|_, pods| {
            let pods = pods.clone();
            let task = async move { pods.merge_patch("a/p", &label("x")).await };
            tokio::spawn(within_reconcile(task)).await.unwrap()
        }),
    ];
    for (index, write) in writes.into_iter().enumerate() {
        let scene = OneWrite::start(resource("pods"), write).await;
        scene.cluster.hold_events();
        let release = async {
            sleep(60 * SECOND).await;
            assert_eq!(scene.controller.status().holds()[0].reason(), HoldReason::OwnWrite);
            scene.cluster.release_events();
        };
        assert_eq!(tokio::join!(scene.hold(), release).0, 60.0, "write {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_is_held_while_a_write_of_its_spawned_task_is_in_flight() {
    let write: Write = write!(|cluster, pods| {
        cluster.set_latency(10 * SECOND);
        let pods = pods.clone();
        tokio::spawn(within_reconcile(async move { pods.merge_patch("a/p", &label("x")).await }));
        sleep(SECOND).await;
        Ok::<_, Error>(())
    });
    let scene = OneWrite::start(resource("pods"), write).await;
    let look = async {
        sleep(5 * SECOND).await;
        assert_eq!(holds(&scene.controller), ["OwnWrite a/key: a write is in flight"]);
    };
    assert_eq!(tokio::join!(scene.hold(), look).0, 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_though_no_event_comes() {
    let (pods, create): (_, Write) =
        (|| resource("pods"), write!(|_, pods| pods.create("a/q", &label("no")).await));
    let other_shard = (0..2).map(|index| pods().shard(index, 2).unwrap());
    let mut other_shard = other_shard.skip(usize::from(
        informer_fake::Shard::by_namespace(0, 2)
            .unwrap()
            .contains(&informer_fake::Header::new("a/q")),
    ));
    let cases: [(&str, Resource<Value>, Write, f64); 7] = [
        ("hidden by a selector", pods().labels("in=yes"), create, 0.5),
        ("another namespace", pods().namespace("b"), create, 0.0),
        ("another shard", other_shard.next().unwrap(), create, 0.0),
        ("a type that no input watches", resource("secrets"), create, 0.0),
        ("no change", pods(), write!(|_, pods| pods.merge_patch("a/p", &label("yes")).await), 0.0),
        ("refused", pods(), write!(|_, pods| pods.create("a/p", &label("x")).await), 0.0),
        (
            "deleted at once",
            pods(),
            write!(|cluster, pods| {
                let created = pods.create("a/q", &label("x")).await;
                cluster.delete("pods", "a/q");
                created
            }),
            0.5,
        ),
    ];
    for (case, input, write, seconds) in cases {
        let scene = OneWrite::start(input, write).await;
        scene.cluster.hold_events();
        assert_eq!(scene.hold().await, seconds, "{case}");
        assert_eq!(lists(&scene.cluster), 0, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lookup_settles_an_unknown_outcome_of_a_named_write() {
    for fault in [Fault::cut(), Fault::status(504)] {
        let write: Write = write!(|_, pods| pods.merge_patch("a/p", &label("x")).await);
        let scene = OneWrite::start(resource("pods"), write).await;
        scene.cluster.fail(fault.verb(Verb::Patch).times(1));
        scene.controller.reconcile("a/key");
        scene.cluster.settle().await;
        assert_eq!(scene.cluster.requests(), ["patch pods a/p", "probe pods in a"]);
        assert_eq!(scene.runs.lock().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_event_never_comes_is_settled_by_a_catch_up() {
    let hung: Write = write!(|cluster, pods| {
        cluster.hang_watches();
        pods.merge_patch("a/p", &label("x")).await
    });
    let restored: Write = write!(|cluster, pods| {
        let backup = cluster.backup();
        cluster.hold_events();
        let written = pods.merge_patch("a/p", &label("x")).await;
        cluster.restore(&backup);
        written
    });
    for write in [hung, restored] {
        let seconds = OneWrite::start(resource("pods"), write).await.hold().await;
        assert!((90.0..95.0).contains(&seconds), "{seconds}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_to_another_cluster_holds_only_for_an_input_on_that_cluster() {
    let clusters = [FakeCluster::new(), FakeCluster::new()];
    let east = clusters[0].factory();
    let fleet =
        Factory::from_clusters([("east", east.clone()), ("west", clusters[1].factory())]).unwrap();
    let reconcile = |key: Key, writer: Arc<Writer<Value>>| async move {
        let pod = json!({"kind": "Pod", "metadata": {"generateName": "p-"}});
        writer.create(format!("{}|a/", key.name()), &pod).await.map(|_| Action::Done)
    };
    let builder = Controller::builder(&east, &east.informer(resource("pods")));
    let controller = builder.spawn(reconcile, Arc::new(fleet.writer(resource("pods"), "test")));
    clusters[0].settle().await;
    clusters.iter().for_each(FakeCluster::hold_events);
    for _ in 0..2 {
        ["a/east", "a/west"].into_iter().for_each(|key| controller.reconcile(key));
        sleep(10 * SECOND).await;
    }
    assert_eq!(clusters.map(|cluster| cluster.keys("pods").len()), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_reconciles_a_held_key_whose_write_shows_in_time() {
    for (lag, runs) in [(2, 2), (60, 1)] {
        let write: Write = write!(|_, pods| pods.merge_patch("a/p", &label("x")).await);
        let scene = OneWrite::start(resource("pods"), write).await;
        scene.cluster.hold_events();
        scene.controller.reconcile("a/key");
        sleep(SECOND).await;
        let (cluster, start) = (scene.cluster.clone(), Instant::now());
        tokio::spawn(sleep(lag * SECOND).map(move |()| cluster.release_events()));
        scene.controller.shutdown().await.unwrap();
        assert!(start.elapsed() < 5 * SECOND);
        assert_eq!(scene.runs.lock().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn seen_by_answers_at_once_for_a_store_that_could_never_show_the_write() {
    let (cluster, factory, _) = with_pods(&[]);
    let stores = [resource("secrets"), resource("pods").namespace("b")]
        .map(|it| factory.informer(it).store());
    let shards =
        [0, 1].map(|index| factory.informer(resource("pods").shard(index, 2).unwrap()).store());
    cluster.settle().await;
    cluster.hold_events();
    let other_shard = shards.iter().find(|store| store.lookup("a/p").known().is_err()).unwrap();
    let pods = factory.writer(resource("pods"), "test");
    let created = pods.create("a/p", &label("x")).await.unwrap();
    let (deleted, start) =
        (pods.delete("a/p", DeleteOptions::new()).await.unwrap(), Instant::now());
    for written in [created, deleted] {
        for store in &stores {
            assert_eq!(
                written.seen_by(store, SECOND).await.unwrap_err().kind(),
                ErrorKind::Invalid
            );
        }
        written.seen_by(other_shard, SECOND).await.unwrap();
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
}
