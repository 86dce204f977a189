//! A controller on clusters that come and go.

use informer_fake::{ClusterSet, Fault, RawRequest, RawResponse, Transport, async_trait};

use super::*;
use crate::{Election, HoldReason, Manager};

#[tokio::test(start_paused = true)]
async fn it_works_on_the_clusters_that_are_ready_and_never_cleans_up_after_one_that_left() {
    for is_elected in [false, true] {
        let [up, down, slow] = ["a/1", "a/2", "a/3"].map(|key| with_pods(&[key]).0);
        down.fail(Fault::unreachable());
        slow.fail(Fault::hang().resource("secrets"));
        let set = ClusterSet::new();
        let fleet = Factory::from_cluster_set(&set);
        set.insert("down", &down.factory()).unwrap();
        let election =
            is_elected.then(|| Election::builder(&up.factory(), "a/lease").spawn().unwrap());
        let manager = Manager::builder(&fleet).leader_election(election).spawn().unwrap();
        let builder = manager.controller(&fleet.informer(resource("pods")));
        let (controller, log) =
            logging(builder.reads(&fleet.informer(resource("secrets").namespace("b"))));
        assert!(manager.check_ready().is_err());
        set.insert("up", &up.factory()).unwrap();
        set.insert("slow", &slow.factory()).unwrap();
        tokio::time::sleep(10 * SECOND).await;
        assert_eq!(log.take(), ["up|a/1"]);
        let status = controller.status();
        assert_eq!(
            (status.held(), status.holds()[0].reason()),
            (&["slow|a/3".into()][..], HoldReason::NotSynced)
        );
        manager.check_ready().unwrap();

        set.remove("up");
        set.remove("slow");
        down.heal();
        tokio::time::sleep(60 * SECOND).await;
        assert_eq!((log.take(), controller.status().held()), (vec!["down|a/2".into()], &[][..]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_in_flight_while_its_cluster_is_replaced_still_holds_its_key() {
    let (cluster, set) = (FakeCluster::new(), ClusterSet::new());
    let slow = Factory::from_transport(SlowCreates(cluster.clone()));
    set.insert("c", &slow).unwrap();
    let controller = one_pod_each(&Factory::from_cluster_set(&set).cluster("c").unwrap(), |it| it);
    cluster.put(object("ConfigMap", "a/one"));
    tokio::time::sleep(SECOND).await;
    set.insert("c", &cluster.factory()).unwrap();
    controller.reconcile("a/one");
    tokio::time::sleep(SECOND).await;
    cluster.hold_events();
    tokio::time::sleep(120 * SECOND).await;
    assert_eq!((cluster.keys("pods").len(), controller.status().reconciles()), (1, 2));
}

struct SlowCreates(FakeCluster);

#[async_trait]
impl Transport for SlowCreates {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if request.method() == "POST" {
            tokio::time::sleep(5 * SECOND).await;
        }
        self.0.send(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_until_a_replaced_cluster_has_been_listed() {
    let (set, [old, new]) = (ClusterSet::new(), ["a/1"; 2].map(|key| with_pods(&[key]).0));
    let fleet = Factory::from_cluster_set(&set);
    set.insert("c", &old.factory()).unwrap();
    let (controller, log) = logging(Controller::builder(&fleet, &fleet.informer(resource("pods"))));
    assert_eq!(log.settled(&old).await, ["c|a/1"]);
    new.fail(Fault::status(500));
    set.insert("c", &new.factory()).unwrap();
    new.settle().await;
    controller.reconcile_all();
    assert_eq!((log.settled(&new).await.len(), controller.status().held().len()), (0, 1));
    new.heal();
    assert_eq!(log.settled(&new).await, ["c|a/1"]);
}
