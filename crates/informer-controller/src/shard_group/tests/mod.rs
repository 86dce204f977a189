//! Replicas of a shard group on a fake cluster.

mod machine;
mod simulation;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use informer_fake::{
    ErrorKind, Factory, FakeCluster, Fault, Informer, Lookup, RawRequest, RawResponse, Store,
    Transport, Unknown, Value, Verb, Writer, async_trait, json,
};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::*;
use crate::{Action, Controller, HoldReason, Manager};

const SECOND: Duration = Duration::from_secs(1);

fn resource(plural: &str) -> Resource<Value> {
    Resource::new("v1", plural)
}

fn put(cluster: &FakeCluster, kind: &str, namespace: &str, name: &str) -> Value {
    cluster.put(json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}}))
}

/// A cluster with a ConfigMap in each of the namespaces `team-1` to `team-120`.
fn teams() -> FakeCluster {
    let cluster = FakeCluster::new();
    (1..=120).for_each(|number| _ = put(&cluster, "ConfigMap", &format!("team-{number}"), "m"));
    cluster
}

/// What all the replicas' reconcilers report to.
#[derive(Default)]
struct Work {
    duration: Duration,
    running: Mutex<HashMap<Key, usize>>,
    /// The replica that last finished each key.
    done: Mutex<BTreeMap<Key, usize>>,
    overlaps: Mutex<Vec<Key>>,
}

struct RunningKey<'a>(&'a Work, Key);

impl Drop for RunningKey<'_> {
    fn drop(&mut self) {
        self.0.running.lock().remove(&self.1);
    }
}

/// A replica's way to the cluster. Its requests whose path contains the text get a 503.
struct Link(FakeCluster, Mutex<Option<&'static str>>);

#[async_trait]
impl Transport for Link {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if self.1.lock().is_some_and(|text| request.to_string().contains(text)) {
            return Ok(RawResponse::new(503, ""));
        }
        self.0.send(request).await
    }
}

struct Replica {
    manager: Manager,
    controller: Controller,
    group: ShardGroup,
    maps: Informer<Value>,
    link: Arc<Link>,
}

fn replica(cluster: &FakeCluster, number: usize, by: ShardBy, work: &Arc<Work>) -> Replica {
    fastrand::seed(number as u64);
    let link = Arc::new(Link(cluster.clone(), Mutex::default()));
    // The selector must not hide the group's Leases.
    let factory = Factory::from_transport(link.clone()).labels("!informer-shard-group");
    let group = ShardGroup::builder(&factory, "ops/g").shard_by(by).spawn().unwrap();
    let maps = factory.informer(group.share_of(resource("configmaps")));
    let manager = Manager::builder(&factory).shard_group(group.clone()).spawn().unwrap();
    let reconcile = move |key: Key, work: Arc<Work>| async move {
        if work.running.lock().insert(key.clone(), number).is_some() {
            work.overlaps.lock().push(key.clone());
        }
        let _running = RunningKey(&work, key.clone());
        sleep(work.duration).await;
        work.done.lock().insert(key, number);
        Ok::<_, Error>(if work.duration.is_zero() {
            Action::Done
        } else {
            Action::RequeueAfter(Duration::ZERO)
        })
    };
    let controller = manager.controller(&maps).workers(120).spawn(reconcile, work.clone());
    Replica { manager, controller, group, maps, link }
}

/// Checks that each of the 120 keys is cached by one replica, which has reconciled it last. Returns
/// how many each has.
#[track_caller]
fn shares(replicas: &[(usize, &Replica)], work: &Work) -> Vec<usize> {
    let held = |(number, replica): &(usize, &Replica)| {
        let keys = replica.maps.store().keys();
        assert!(
            keys.iter().all(|key| replica.group.contains(key) && work.done.lock()[key] == *number)
        );
        keys.len()
    };
    let counts: Vec<usize> = replicas.iter().map(held).collect();
    assert_eq!((counts.iter().sum::<usize>(), &**work.overlaps.lock()), (120, &[][..]));
    counts
}

#[tokio::test(start_paused = true)]
async fn three_replicas_share_real_names_evenly_through_a_rolling_update() {
    let (cluster, work) = (teams(), Arc::<Work>::default());
    let start = |number| (number, replica(&cluster, number, ShardBy::Namespace, &work));
    let mut replicas = Vec::from([0, 1, 2].map(start));
    for next in 3..9 {
        sleep(3 * SECOND).await;
        let counts =
            shares(&replicas.iter().map(|(number, it)| (*number, it)).collect::<Vec<_>>(), &work);
        assert!(counts.iter().all(|count| *count >= 24), "{counts:?}");
        assert_eq!((cluster.keys("leases").len(), replicas[0].1.group.replicas()), (4, 3));
        replicas.push(start(next));
        sleep(SECOND).await;
        replicas.remove(0).1.manager.shutdown().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_handover_waits_for_running_reconciles_and_cancels_those_that_take_too_long() {
    for seconds in [7, 100] {
        let (cluster, work) =
            (teams(), Arc::new(Work { duration: seconds * SECOND, ..Work::default() }));
        let first = replica(&cluster, 0, ShardBy::Namespace, &work);
        sleep(2 * SECOND).await;
        let second = replica(&cluster, 1, ShardBy::Namespace, &work);
        sleep((seconds.min(22) - 3) * SECOND).await;
        assert!(second.maps.store().is_empty() && work.running.lock().len() == 120);
        sleep(6 * SECOND).await;
        assert_eq!(work.done.lock().len(), if seconds == 7 { 120 } else { 0 });
        assert_eq!([first.group.fraction(), second.group.fraction()], [0.5; 2]);
        sleep(110 * SECOND).await;
        shares(&[(0, &first), (1, &second)], &work);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_cannot_renew_stops_and_is_covered_within_thirty_seconds() {
    let (cluster, work) = (teams(), Arc::new(Work { duration: 3 * SECOND, ..Work::default() }));
    let [first, second] = [0, 1].map(|number| replica(&cluster, number, ShardBy::Namespace, &work));
    sleep(10 * SECOND).await;
    *second.link.1.lock() = Some("leases");
    sleep(11 * SECOND).await;
    assert!(work.running.lock().values().all(|number| *number == 0));
    assert_eq!(second.controller.status().holds()[0].reason(), HoldReason::LeaseNotRenewed);
    assert!(second.group.last_error().is_some());
    sleep(10 * SECOND).await;
    assert_eq!((shares(&[(0, &first)], &work), cluster.keys("leases").len()), (vec![120], 2));
    assert_eq!((second.maps.store().len(), second.controller.status().held()), (0, &[][..]));

    *second.link.1.lock() = None;
    sleep(15 * SECOND).await;
    assert!(shares(&[(0, &first), (1, &second)], &work)[1] >= 40);
}

#[tokio::test(start_paused = true)]
async fn a_gained_key_is_unknown_until_it_is_listed_and_a_replica_that_cannot_list_steps_aside() {
    let (cluster, work) = (teams(), Arc::<Work>::default());
    let [first, second] = [0, 1].map(|number| replica(&cluster, number, ShardBy::Namespace, &work));
    sleep(5 * SECOND).await;
    let key = first.maps.store().keys()[0].clone();
    assert!(matches!(second.maps.store().lookup(&key), Lookup::Unknown(Unknown::NotWatched)));
    *second.link.1.lock() = Some("configmaps");
    first.manager.shutdown().await.unwrap();
    sleep(5 * SECOND).await;
    assert!(matches!(second.maps.store().lookup(&key), Lookup::Unknown(Unknown::NotSynced)));

    let third = replica(&cluster, 2, ShardBy::Namespace, &work);
    sleep(28 * SECOND).await;
    assert_eq!(shares(&[(2, &third)], &work), [120]);
}

#[tokio::test(start_paused = true)]
async fn a_new_holder_waits_until_its_other_inputs_show_the_old_holders_writes() {
    let cluster = teams();
    let start = || {
        let factory = cluster.factory();
        let group = ShardGroup::builder(&factory, "ops/g").spawn().unwrap();
        let (maps, pods) = (
            factory.informer(group.share_of(resource("configmaps"))),
            factory.informer(resource("pods")),
        );
        let context = Arc::new((pods.store(), factory.writer(resource("pods"), "test")));
        let builder = Controller::builder(&factory, &maps).reads(&pods).shard_group(group);
        builder.spawn(
            async |key: Key, context: Arc<(Store<Value>, Writer<Value>)>| {
                if context.0.in_namespace(key.namespace().unwrap()).is_empty() {
                    context
                        .1
                        .create(key.with_name(""), &json!({"metadata": {"generateName": "p"}}))
                        .await?;
                }
                Ok::<_, Error>(Action::Done)
            },
            context,
        )
    };
    cluster.hold_events_of("pods");
    let [first, second] = [start(), start()];
    cluster.settle().await;
    first.shutdown().await.unwrap();
    sleep(10 * SECOND).await;
    assert!(second.status().reconciles() >= 120);
    assert_eq!(cluster.keys("pods").len(), 120);
    second.shutdown().await.unwrap();
    assert_eq!(cluster.keys("leases"), ["ops/g-slots"]);
}

#[tokio::test(start_paused = true)]
async fn by_name_one_namespace_is_spread_and_owned_objects_follow_their_owner() {
    let (cluster, work) = (FakeCluster::new(), Arc::<Work>::default());
    let own = |pod: &str, owner: usize| {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": format!("m{owner}"), "uid": "1", "controller": true});
        cluster.edit("pods", format!("one/{pod}"), |pod| {
            pod["metadata"]["ownerReferences"] = json!([owner])
        });
    };
    for number in 0..120 {
        put(&cluster, "ConfigMap", "one", &format!("m{number}"));
        put(&cluster, "Pod", "one", &format!("p{number}"));
        own(&format!("p{number}"), number);
    }
    let replicas = [0, 1, 2].map(|number| replica(&cluster, number, ShardBy::Name, &work));
    let pods = replicas
        .each_ref()
        .map(|it| it.manager.factory().informer(it.group.owned_share_of(resource("pods"))));
    sleep(5 * SECOND).await;
    (0..120).for_each(|number| own(&format!("p{number}"), 119 - number));
    sleep(SECOND).await;
    assert!(
        shares(&replicas.iter().enumerate().collect::<Vec<_>>(), &work).iter().all(|it| *it >= 24)
    );
    for (replica, pods) in replicas.iter().zip(pods) {
        let owner = |pod: &informer_fake::Object<Value>| {
            Key::namespaced("one", pod.header().controller().unwrap().name())
        };
        let mut owners: Vec<Key> = pods.store().list().iter().map(owner).collect();
        owners.sort();
        assert_eq!(owners, replica.maps.store().keys());
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_whose_settings_disagree_fails_until_the_others_are_gone() {
    let (cluster, work) = (teams(), Arc::<Work>::default());
    let first = replica(&cluster, 0, ShardBy::Namespace, &work);
    sleep(SECOND).await;
    let error = replica(&cluster, 1, ShardBy::Name, &work).manager.stopped().await.unwrap_err();
    assert_eq!(
        error.message(),
        "cannot join the shard group ops/g: its replicas use \"128 slots by namespace\" and this one \
         \"128 slots by name\"; stop them all first, or name another group",
    );
    assert_eq!((shares(&[(0, &first)], &work), cluster.keys("leases").len()), (vec![120], 2));

    *first.link.1.lock() = Some("leases");
    let third = replica(&cluster, 2, ShardBy::Name, &work);
    sleep(20 * SECOND).await;
    assert_eq!(shares(&[(2, &third)], &work), [120]);
}

#[tokio::test(start_paused = true)]
async fn leases_that_are_deleted_by_hand_cause_no_overlap() {
    let (cluster, work) = (teams(), Arc::new(Work { duration: 3 * SECOND, ..Work::default() }));
    let [first, second] = [0, 1].map(|number| replica(&cluster, number, ShardBy::Namespace, &work));
    for index in [2, 0] {
        sleep(30 * SECOND).await;
        cluster.delete("leases", &cluster.keys("leases")[index]);
    }
    sleep(30 * SECOND).await;
    assert!(shares(&[(0, &first), (1, &second)], &work).iter().all(|count| *count >= 40));
}

#[tokio::test(start_paused = true)]
async fn a_bad_name_and_a_missing_right_are_clear_errors() {
    let cluster = FakeCluster::new();
    for key in ["g", "ops/", "ops/My_Group", "east|ops/g"] {
        let error = ShardGroup::builder(&cluster.factory(), key).spawn().unwrap_err();
        assert_eq!((error.kind(), error.verb()), (ErrorKind::Invalid, Some("join")), "{key}");
    }
    cluster.fail(Fault::forbidden().verb(Verb::List).resource("leases"));
    let error =
        replica(&cluster, 0, ShardBy::Name, &Arc::default()).manager.stopped().await.unwrap_err();
    assert!(error.message().contains("leases.coordination.k8s.io in ops: forbidden"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn slots_change_hands_though_each_request_takes_longer_than_the_retry_period() {
    let (cluster, work) = (teams(), Arc::<Work>::default());
    cluster.set_latency(Duration::from_millis(2500));
    let [first, second] = [0, 1].map(|number| replica(&cluster, number, ShardBy::Namespace, &work));
    sleep(90 * SECOND).await;
    assert!(shares(&[(0, &first), (1, &second)], &work).iter().all(|count| *count >= 40));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_renews_but_cannot_watch_leaves_until_it_can() {
    let (cluster, work) = (teams(), Arc::<Work>::default());
    let [first, second] = [0, 1].map(|number| replica(&cluster, number, ShardBy::Namespace, &work));
    sleep(5 * SECOND).await;
    *second.link.1.lock() = Some("GET /apis/coordination");
    cluster.drop_watches();
    sleep(55 * SECOND).await;
    assert_eq!((shares(&[(0, &first)], &work), first.group.replicas()), (vec![120], 1));
    *second.link.1.lock() = None;
    sleep(40 * SECOND).await;
    assert!(shares(&[(0, &first), (1, &second)], &work)[1] >= 40);
}

#[tokio::test(start_paused = true)]
async fn a_group_follows_new_credentials_and_leaves_though_its_first_deletion_fails() {
    let (cluster, set) = (teams(), informer_fake::ClusterSet::new());
    let old = Arc::new(Link(cluster.clone(), Mutex::default()));
    set.insert("c", &Factory::from_transport(old.clone())).unwrap();
    let fleet = Factory::from_cluster_set(&set);
    let group = ShardGroup::builder(&fleet, "c|ops/g").spawn().unwrap();
    let builder = Controller::builder(&fleet, &fleet.informer(resource("configmaps")));
    let done = async |_, _| Ok::<_, Error>(Action::Done);
    let controller = builder.shard_group(group.clone()).spawn(done, Arc::new(()));
    cluster.settle().await;
    set.insert("c", &cluster.factory()).unwrap();
    *old.1.lock() = Some("");
    sleep(60 * SECOND).await;
    assert!(group.contains("c|team-1/m"));

    cluster.fail(Fault::status(500).verb(Verb::Delete).times(1));
    controller.shutdown().await.unwrap();
    assert_eq!(cluster.keys("leases"), ["ops/g-slots"]);
}
