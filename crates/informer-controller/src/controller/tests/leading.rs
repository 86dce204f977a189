//! Controllers under an election.

use informer_fake::Fault;
use tokio::time::sleep;

use super::running::slow;
use super::*;
use crate::{ControllerPhase, Election};

fn replica(cluster: &FakeCluster, name: &str) -> (ControllerBuilder<Value>, Informer<Value>) {
    let factory = cluster.factory();
    let pods = factory.informer(resource("pods"));
    let election = Election::builder(&factory, "a/lease").identity(name).spawn().unwrap();
    (Controller::builder(&factory, &pods).leader_election(election), pods)
}

fn holder(cluster: &FakeCluster) -> Value {
    cluster.get("leases", "a/lease").unwrap()["spec"]["holderIdentity"].take()
}

#[tokio::test(start_paused = true)]
async fn a_standby_stays_warm_and_takes_over_with_what_it_missed() {
    let (cluster, ..) = with_pods(&["a/gone", "a/kept"]);
    let (leader, leader_log) = logging(replica(&cluster, "one").0);
    assert_eq!(leader_log.settled(&cluster).await, ["a/gone", "a/kept"]);
    let (builder, pods) = replica(&cluster, "two");
    let (standby, log) = logging(builder);
    cluster.settle().await;
    cluster.delete("pods", "a/gone");
    assert_eq!(log.settled(&cluster).await, NOTHING);
    assert_eq!(pods.store().keys(), ["a/kept"]);
    assert_eq!(standby.status().phase(), ControllerPhase::Standby);

    // The controller can only learn of this object from a list.
    cluster.hang_watches();
    cluster.put(object("Pod", "a/unheard"));
    leader.shutdown().await.unwrap();
    assert_eq!(holder(&cluster), "");
    sleep(3 * SECOND).await;
    let mut keys = log.take();
    keys.sort();
    keys.dedup();
    assert_eq!(keys, ["a/gone", "a/kept", "a/unheard"]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_catch_up_reconciles_nothing() {
    let (cluster, ..) = with_pods(&["a/1"]);
    let (builder, _) = replica(&cluster, "one");
    cluster.settle().await;
    cluster.fail(Fault::status(500).resource("pods"));
    let (controller, log) = logging(builder);
    sleep(60 * SECOND).await;
    assert_eq!((controller.status().phase(), log.take()), (ControllerPhase::CatchingUp, vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_renew_deadline_cancels_what_runs_and_starts_nothing() {
    let ((cluster, ..), log) = (with_pods(&[]), Arc::<Log>::default());
    let controller = replica(&cluster, "one").0.workers(1).spawn(slow, log.clone());
    sleep(SECOND).await;
    cluster.fail(Fault::hang().resource("leases"));
    controller.reconcile("a/1");
    controller.reconcile("a/2");
    sleep(60 * SECOND).await;
    assert_eq!(log.take(), ["start a/1"]);
    assert_eq!(controller.status().phase(), ControllerPhase::Standby);
    assert!(controller.status().election_error().is_some());

    cluster.heal();
    sleep(60 * SECOND).await;
    assert_eq!(log.take(), ["start a/2", "end a/2", "start a/1", "end a/1"]);
}

#[tokio::test(start_paused = true)]
async fn the_lease_is_kept_until_the_drain_is_over() {
    let ((cluster, ..), log) = (with_pods(&["a/1", "a/2"]), Arc::<Log>::default());
    let controller = replica(&cluster, "one").0.workers(1).spawn(slow, log.clone());
    sleep(SECOND).await;
    let late_look = async {
        sleep(18 * SECOND).await;
        holder(&cluster)
    };
    let (ended, during) = tokio::join!(controller.shutdown(), late_look);
    ended.unwrap();
    assert_eq!([during, holder(&cluster)], ["one", ""]);
    assert_eq!(log.take()[..4], ["start a/1", "end a/1", "start a/2", "end a/2"]);
}
