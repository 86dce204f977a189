//! Generated histories of lag, lost answers, crashes and changes of leader.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use informer_fake::{Fault, RawRequest, RawResponse, Transport, Verb, async_trait};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tokio::time::sleep;

use super::*;
use crate::Election;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Creates this ConfigMap, or changes it.
    Request(u8),
    Wait(u64),
    Cluster(Trouble),
    /// The replica's requests get no further, and another takes its place.
    Crash(usize),
    Restart(usize),
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    HoldEvents,
    ReleaseEvents,
    CutAnswers,
    StallAnswer,
    FailCreate,
    FailPods,
    FailLease,
    Heal,
    DropWatches,
    HangWatches,
    ExpireHistory,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use Trouble::*;
    let troubles = vec![
        HoldEvents,
        HoldEvents,
        ReleaseEvents,
        CutAnswers,
        StallAnswer,
        FailCreate,
        FailPods,
        FailLease,
        Heal,
        Heal,
        DropWatches,
        HangWatches,
        ExpireHistory,
    ];
    let step = prop_oneof![
        4 => (0..6u8).prop_map(Step::Request),
        4 => select(vec![0, 1, 300, 1500, 5000, 20_000, 100_000]).prop_map(Step::Wait),
        4 => select(troubles).prop_map(Step::Cluster),
        1 => (0..2usize).prop_map(Step::Crash),
        1 => (0..2usize).prop_map(Step::Restart),
    ];
    vec(step, 1..40)
}

fn cause(cluster: &FakeCluster, trouble: Trouble) {
    let creates = |fault: Fault| fault.verb(Verb::Create).resource("pods");
    match trouble {
        Trouble::HoldEvents => cluster.hold_events_of("pods"),
        Trouble::ReleaseEvents => cluster.release_events(),
        Trouble::CutAnswers => cluster.fail(creates(Fault::cut()).times(2)),
        Trouble::StallAnswer => cluster.fail(creates(Fault::stall()).times(1)),
        Trouble::FailCreate => cluster.fail(creates(Fault::status(500)).times(1)),
        Trouble::FailPods => cluster.fail(Fault::status(503).resource("pods")),
        Trouble::FailLease => cluster.fail(Fault::status(503).resource("leases")),
        Trouble::Heal => cluster.heal(),
        Trouble::DropWatches => cluster.drop_watches(),
        Trouble::HangWatches => cluster.hang_watches(),
        Trouble::ExpireHistory => cluster.expire_history(),
    }
}

/// A replica's way to the cluster, and whether the replica has crashed.
struct Link(FakeCluster, AtomicBool);

#[async_trait]
impl Transport for Link {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if self.1.load(Relaxed) { pending().await } else { self.0.send(request).await }
    }
}

/// Plays a history and lets the cluster recover. Returns the names of the ConfigMaps, and the name
/// of each pod's ConfigMap.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn play(steps: &[Step], waits: bool) -> [Vec<String>; 2] {
    fastrand::seed(1);
    let (cluster, mut replicas) = (FakeCluster::new(), 0);
    let mut start = || {
        replicas += 1;
        let link = Arc::new(Link(cluster.clone(), false.into()));
        let factory = Factory::from_transport(link.clone());
        let election = Election::builder(&factory, "a/lease").identity(replicas.to_string());
        let election = election.spawn().unwrap();
        (one_pod_each(&factory, |it| it.leader_election(election).wait_for_own_writes(waits)), link)
    };
    let mut running = [start(), start()];
    for (number, step) in steps.iter().enumerate() {
        match *step {
            Step::Request(name) => {
                let mut request = object("ConfigMap", &format!("a/{name}"));
                request["data"] = json!({"step": number.to_string()});
                cluster.put(request);
            }
            Step::Wait(millis) => sleep(Duration::from_millis(millis)).await,
            Step::Cluster(trouble) => cause(&cluster, trouble),
            Step::Crash(index) | Step::Restart(index) => {
                let (controller, link) = std::mem::replace(&mut running[index], start());
                link.1.store(matches!(step, Step::Crash(_)), Relaxed);
                tokio::spawn(async move { controller.shutdown().await });
            }
        }
    }
    cluster.heal();
    cluster.release_events();
    sleep(400 * SECOND).await;
    let owner = |key: &Key| key.name().split('-').next().unwrap().to_owned();
    ["configmaps", "pods"].map(|plural| cluster.keys(plural).iter().map(owner).collect())
}

/// `PROPTEST_RNG_SEED` and `PROPTEST_CASES` override these.
fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 100, failure_persistence: None, rng_seed, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn each_request_gets_exactly_one_child_through_any_history(steps in steps()) {
        let [requests, children] = play(&steps, true);
        prop_assert_eq!(children, requests);
    }
}

#[test]
fn without_holds_a_history_makes_a_second_child() {
    let steps = [
        Step::Wait(5000),
        Step::Cluster(Trouble::HoldEvents),
        Step::Cluster(Trouble::CutAnswers),
        Step::Request(1),
        Step::Wait(5000),
    ];
    assert_eq!(play(&steps, true)[1], ["1"]);
    assert_eq!(play(&steps, false)[1], ["1", "1", "1"]);
}
