//! A new leader with inputs that are large, absent or failing.

use informer_fake::{ErrorKind, Fault, RawRequest, RawResponse, Transport, Verb, async_trait};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::*;
use crate::{ControllerPhase, Election, within_reconcile};

fn election(factory: &Factory, name: &str) -> Election {
    Election::builder(factory, "a/lease").identity(name).spawn().unwrap()
}

/// A replica that holds the Lease until it is closed.
async fn first_leader(cluster: &FakeCluster) -> Election {
    let leader = election(&cluster.factory(), "first");
    leader.term().await;
    leader
}

fn holder(cluster: &FakeCluster) -> Value {
    cluster.get("leases", "a/lease").unwrap()["spec"]["holderIdentity"].take()
}

/// A replica's way to the cluster. While the flag is set, its requests for pods are forbidden.
#[derive(Clone)]
struct Rights(FakeCluster, Arc<Mutex<bool>>);

#[async_trait]
impl Transport for Rights {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if *self.1.lock() && request.to_string().ends_with("/pods") {
            return Ok(RawResponse::new(403, ""));
        }
        self.0.send(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn with_one_cluster_down_the_keys_of_the_others_run_and_the_rest_are_held() {
    let (east, west) = (with_pods(&["a/1"]).0, with_pods(&["a/2"]).0);
    let leader = first_leader(&east).await;
    let fleet =
        Factory::from_clusters([("east", east.factory()), ("west", west.factory())]).unwrap();
    let builder = Controller::builder(&fleet, &fleet.informer(resource("pods")));
    let builder = builder.reads(&fleet.informer(resource("secrets")));
    let (controller, log) = logging(builder.leader_election(election(&east.factory(), "second")));
    sleep(SECOND).await;
    west.fail(Fault::unreachable());
    west.drop_watches();
    leader.close().await;
    sleep(5 * SECOND).await;
    assert_eq!(log.take(), ["east|a/1"]);

    sleep(300 * SECOND).await;
    let status = controller.status();
    let [hold] = status.holds() else { panic!("{status:?}") };
    let why = "west|a/2: the cache of pods on west has not caught up: cannot list pods on west: ";
    assert!(hold.to_string().starts_with(why), "{hold}");
    assert_eq!((status.sources_behind().len(), holder(&east)), (2, "second".into()));
    west.heal();
    sleep(35 * SECOND).await;
    assert_eq!(
        (log.take(), controller.status().sources_behind().len()),
        (vec!["west|a/2".into()], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn with_the_rights_to_one_namespace_revoked_the_keys_of_the_others_run() {
    // The namespace is forbidden in the primary informer, or in another input.
    for forbidden in ["pods", "secrets"] {
        let (cluster, factory, _) = with_pods(&["a/1", "b/2"]);
        let (leader, factory) = (first_leader(&cluster).await, factory.namespaces(["a", "b"]));
        let builder = Controller::builder(&factory, &factory.informer(resource("pods")));
        let builder = builder.reads(&factory.informer(resource("secrets")));
        let (controller, log) = logging(builder.leader_election(election(&factory, "second")));
        cluster.settle().await;
        cluster.fail(Fault::forbidden().resource(forbidden).namespace("b"));
        leader.close().await;
        sleep(300 * SECOND).await;
        assert_eq!(log.settled(&cluster).await, ["a/1"]);
        assert!(controller.status().holds()[0].message().ends_with("forbidden (HTTP 403)"));
        cluster.heal();
        assert_eq!(log.settled(&cluster).await, ["b/2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_winner_that_cannot_list_steps_aside_with_every_controller_of_its_election() {
    let (cluster, ..) = with_pods(&["a/pod"]);
    cluster.put(object("Secret", "a/secret"));
    let (leader, rights) = (first_leader(&cluster).await, Rights(cluster.clone(), Arc::default()));
    let replica = |factory: Factory, name| {
        let election = election(&factory, name);
        ["pods", "secrets"].map(|plural| {
            let builder = Controller::builder(&factory, &factory.informer(resource(plural)));
            logging(builder.leader_election(election.clone()))
        })
    };
    let [(stuck, stuck_log), (_, working_log)] =
        replica(Factory::from_transport(rights.clone()), "unfit");
    sleep(SECOND).await;
    *rights.1.lock() = true;
    leader.close().await;
    sleep(5 * SECOND).await;
    assert_eq!(
        (holder(&cluster), stuck.status().phase()),
        ("unfit".into(), ControllerPhase::CatchingUp)
    );
    assert_eq!((stuck_log.take(), working_log.take()), (vec![], vec!["a/secret".into()]));

    let healthy = replica(cluster.factory(), "healthy");
    sleep(35 * SECOND).await;
    assert_eq!(
        (holder(&cluster), stuck.status().phase()),
        ("healthy".into(), ControllerPhase::Standby)
    );
    assert_eq!(healthy.each_ref().map(|(_, log)| log.take()), [["a/pod"], ["a/secret"]]);

    // The replica is still a candidate, and works once the fault has ended.
    *rights.1.lock() = false;
    for (controller, _) in healthy {
        controller.shutdown().await.unwrap();
    }
    sleep(35 * SECOND).await;
    assert_eq!(
        (stuck_log.take(), working_log.take()),
        (vec!["a/pod".into()], vec!["a/secret".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_lone_replica_steps_aside_ever_more_seldom_and_recovers() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    cluster.settle().await;
    cluster.fail(Fault::status(500).resource("pods"));
    let election = election(&factory, "only");
    let (_controller, log) =
        logging(Controller::builder(&factory, &pods).leader_election(election.clone()));
    for seconds in [30, 60, 120] {
        let (term, start) = (election.term().await, Instant::now());
        term.over().await;
        assert!((seconds..=seconds + 1).contains(&start.elapsed().as_secs()));
    }
    cluster.heal();
    sleep(40 * SECOND).await;
    assert_eq!(log.take(), ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_failover_takes_under_five_seconds_and_lists_only_an_absent_type() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    let leader = first_leader(&cluster).await;
    let absent = factory.informer(Resource::<Value>::new("example.com/v1", "widgets").optional());
    let builder = Controller::builder(&factory, &pods).reads(&absent);
    let (_controller, log) = logging(builder.leader_election(election(&factory, "second")));
    sleep(300 * SECOND).await;
    while absent.status().sources()[0].retry_in() < Some(14 * SECOND) {
        sleep(SECOND).await;
    }
    cluster.take_requests();
    leader.close().await;
    sleep(4 * SECOND).await;
    assert_eq!(log.take(), ["a/1"]);
    let mut requests = cluster.take_requests();
    requests.retain(|request| matches!(request.verb(), Verb::List | Verb::Stream));
    assert_eq!(requests, ["list widgets.example.com"]);
}

#[tokio::test(start_paused = true)]
async fn no_write_starts_after_the_renew_deadline_even_within_one_poll() {
    for is_spawned in [false, true] {
        let (cluster, factory, pods) = with_pods(&["a/1"]);
        let (sender, mut errors) = mpsc::unbounded_channel();
        let context = Arc::new((factory.clone(), sender));
        let reconcile = move |key: Key, context: Arc<(Factory, mpsc::UnboundedSender<_>)>| async move {
            let write = async move {
                // This moves the clock with no wait, as a freeze of the process does.
                futures_util::FutureExt::now_or_never(tokio::time::advance(11 * SECOND));
                let (factory, errors) = &*context;
                let patch =
                    factory.writer(resource("pods"), "test").merge_patch(key, &json!({})).await;
                let raw = factory.raw(RawRequest::new("POST", ["x"])).await;
                errors.send([patch.unwrap_err(), raw.unwrap_err()]).unwrap();
            };
            match is_spawned {
                true => tokio::spawn(within_reconcile(write)).await.unwrap(),
                false => write.await,
            }
            Ok::<_, Error>(Action::Done)
        };
        let builder = Controller::builder(&factory, &pods).wait_for_own_writes(is_spawned);
        builder.leader_election(election(&factory, "only")).spawn(reconcile, context);
        for error in errors.recv().await.unwrap() {
            assert!(error.kind() == ErrorKind::Stopped && error.is_unsent(), "{error}");
        }
        assert!(cluster.requests().iter().all(|it| !matches!(it.verb(), Verb::Patch | Verb::Raw)));
    }
}
