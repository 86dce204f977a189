//! Elections on a fake cluster.

mod machine;
mod simulation;

use std::future::pending;

use informer_fake::{
    FakeCluster, Fault, RawRequest, RawResponse, Transport, Value, Verb, async_trait, json,
};
use tokio::time::{Instant, advance, sleep, timeout};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// Each request takes three seconds.
struct Slow(FakeCluster);

#[async_trait]
impl Transport for Slow {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        sleep(3 * SECOND).await;
        self.0.send(request).await
    }
}

fn candidate(cluster: &FakeCluster, name: &str) -> Election {
    Election::builder(&cluster.factory(), "a/lease").identity(name).spawn().unwrap()
}

fn put_lease(cluster: &FakeCluster, spec: Value) {
    let metadata = json!({"namespace": "a", "name": "lease"});
    let api_version = "coordination.k8s.io/v1";
    cluster.put(
        json!({"apiVersion": api_version, "kind": "Lease", "metadata": metadata, "spec": spec}),
    );
}

fn spec(cluster: &FakeCluster) -> Value {
    cluster.get("leases", "a/lease").unwrap()["spec"].take()
}

#[tokio::test(start_paused = true)]
async fn of_two_that_race_one_leads_and_keeps_the_lease() {
    let cluster = FakeCluster::new();
    let both = [candidate(&cluster, "one"), candidate(&cluster, "two")];
    let term = tokio::select! { term = both[0].term() => term, term = both[1].term() => term };
    let first = spec(&cluster);
    assert!(timeout(300 * SECOND, term.over()).await.is_err());
    assert_eq!(both.iter().filter(|each| each.is_leader()).count(), 1);
    assert_eq!(both[0].holder(), both[1].holder());
    let last = spec(&cluster);
    assert_eq!((&last["leaseTransitions"], &last["leaseDurationSeconds"]), (&json!(0), &json!(15)));
    assert_eq!(last["acquireTime"], first["acquireTime"]);
    assert_eq!(last["renewTime"].as_str().unwrap().len(), "2000-01-01T00:00:00.000000Z".len());
}

#[tokio::test(start_paused = true)]
async fn a_lease_expires_by_its_own_duration_on_our_clock_even_if_it_is_deleted() {
    for is_deleted in [false, true] {
        let (cluster, start) = (FakeCluster::new(), Instant::now());
        let record = json!({
            "holderIdentity": "go", "leaseDurationSeconds": 40, "leaseTransitions": 4,
            "renewTime": "1999-01-01T00:00:00.000000Z",
        });
        put_lease(&cluster, record);
        let election = candidate(&cluster, "one");
        assert!(timeout(SECOND, election.term()).await.is_err());
        if is_deleted {
            cluster.delete("leases", "a/lease");
        }
        election.term().await;
        assert_eq!(start.elapsed().as_secs(), 40);
        assert_eq!(spec(&cluster)["leaseTransitions"], if is_deleted { 0 } else { 5 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_term_ends_at_the_deadline_counted_from_when_the_renewal_was_sent() {
    let (cluster, start) = (FakeCluster::new(), Instant::now());
    let factory = Factory::from_transport(Slow(cluster.clone()));
    let term = Election::builder(&factory, "a/lease").spawn().unwrap().term().await;
    cluster.fail(Fault::hang());
    assert_eq!(start.elapsed().as_secs(), 6);
    assert_eq!(term.run(pending::<()>()).await, None);
    assert_eq!(start.elapsed().as_secs(), 13);
}

#[tokio::test(start_paused = true)]
async fn work_gets_no_step_after_a_stall_and_the_term_does_not_come_back() {
    let cluster = FakeCluster::new();
    let election = candidate(&cluster, "one");
    let term = election.term().await;
    let (ran, ()) = tokio::join!(term.run(sleep(SECOND)), advance(11 * SECOND));
    assert_eq!(ran, None);
    let next = election.term().await;
    assert!(term.is_over() && !next.is_over());
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_or_a_hung_request_does_not_end_the_term() {
    let cluster = FakeCluster::new();
    let term = candidate(&cluster, "one").term().await;
    for fault in [Fault::cut(), Fault::hang()] {
        cluster.fail(fault.verb(Verb::Update).times(1));
        assert!(timeout(60 * SECOND, term.over()).await.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn another_holder_ends_the_term_at_the_next_renewal_and_is_left_its_lease() {
    let (cluster, start) = (FakeCluster::new(), Instant::now());
    let election = candidate(&cluster, "one");
    let term = election.term().await;
    put_lease(&cluster, json!({"holderIdentity": "go", "leaseDurationSeconds": 15}));
    term.over().await;
    assert_eq!(start.elapsed().as_secs(), 2);
    assert!(!election.clone().close().await);
    drop(term);
    assert!(election.close().await);
    assert_eq!(spec(&cluster)["holderIdentity"], "go");
}

#[tokio::test]
async fn unsafe_timings_are_refused() {
    let builder = Election::builder(&FakeCluster::new().factory(), "a/lease");
    assert_eq!(
        builder.renew_deadline(15 * SECOND).spawn().unwrap_err().to_string(),
        "cannot stand for the lease a/lease: the renew deadline must be below the lease duration"
    );
}

#[tokio::test(start_paused = true)]
async fn the_lease_is_written_by_update_or_by_whichever_verb_is_allowed() {
    let cluster = FakeCluster::new();
    put_lease(&cluster, json!({"strategy": "OldestEmulationVersion"}));
    let election = candidate(&cluster, "one");
    let term = election.term().await;
    sleep(SECOND).await;
    let verbs_of_two_renewals = async |refused: &[Verb]| {
        cluster.heal();
        refused.iter().for_each(|verb| cluster.fail(Fault::forbidden().verb(*verb)));
        cluster.take_writes();
        sleep(4 * SECOND).await;
        cluster
            .take_writes()
            .iter()
            .map(|write| write.verb().to_string())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(verbs_of_two_renewals(&[]).await, "update update");
    assert_eq!(verbs_of_two_renewals(&[Verb::Update]).await, "update patch patch");
    assert_eq!(verbs_of_two_renewals(&[Verb::Patch]).await, "patch update update");
    let both = [Verb::Update, Verb::Patch];
    assert_eq!(verbs_of_two_renewals(&both).await, "update patch update patch");
    assert_eq!(election.last_error().unwrap().verb(), Some("update"));
    assert!(!term.is_over());
    assert_eq!(spec(&cluster)["strategy"], "OldestEmulationVersion");
}
