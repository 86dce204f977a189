//! What `settle` waits for, and what it says when it cannot.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::time::{Instant, sleep};

use super::*;
use crate::{Activity, ApiResource, Fault, Phase, ResourceScope, Resync, Verb};

#[tokio::test(start_paused = true)]
async fn a_healthy_cluster_settles_without_moving_the_clock() {
    let start = Instant::now();
    let (cluster, informer) = running(&["a/x"]).await;
    cluster.put(pod("a/y"));
    cluster.settle().await;
    assert_eq!(informer.store().keys(), ["a/x", "a/y"]);
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn held_events_are_not_waited_for_and_a_relist_repairs_their_loss() {
    let (cluster, informer) = running(&["a/x"]).await;
    let mut events = informer.events();
    events.drain();
    cluster.hold_events();
    cluster.delete("pods", "a/x");
    cluster.settle().await;
    assert_eq!(events.drain(), NOTHING);
    cluster.expire_history();
    cluster.release_events();
    cluster.settle().await;
    let expired = "Error: cannot watch pods: too old resource version: 2 (4) (HTTP 410)";
    assert_eq!(events.drain(), [expired, "Deleted a/x (relist)"]);
    assert_eq!(cluster.requests(), ["stream pods"]);
}

#[tokio::test(start_paused = true)]
async fn counted_faults_are_waited_out_however_many() {
    let (cluster, informer) = running(&[]).await;
    cluster.fail(Fault::status(503).verb(Verb::Watch).times(100));
    cluster.drop_watches();
    cluster.put(pod("a/x"));
    cluster.settle().await;
    assert_eq!(informer.store().keys(), ["a/x"]);
    assert_eq!(cluster.requests().iter().filter(|r| r.verb() == Verb::Watch).count(), 101);
}

#[tokio::test(start_paused = true)]
async fn hung_and_stalled_watches_are_waited_out() {
    let (cluster, informer) = running(&[]).await;
    cluster.fail(Fault::stall().verb(Verb::Watch).times(1));
    cluster.hang_watches();
    cluster.put(pod("a/x"));
    cluster.settle().await;
    assert_eq!(informer.store().keys(), ["a/x"]);
    assert_eq!(cluster.requests(), ["probe pods", "watch pods", "probe pods", "watch pods"]);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_fault_is_met_once_and_healing_is_waited_for() {
    for fault in [Fault::forbidden(), Fault::hang(), Fault::cut(), Fault::stall()] {
        let cluster = FakeCluster::new();
        cluster.fail(fault.namespace("b"));
        let _ = (cluster.put(pod("a/x")), cluster.put(pod("b/x")));
        let informer = cluster.factory().informer(pods().namespaces(["a", "b"]));
        cluster.settle().await;
        cluster.settle().await;
        assert_eq!(informer.store().keys(), ["a/x"]);
        assert_eq!(cluster.requests(), ["stream pods in a", "stream pods in b"]);
        cluster.heal();
        cluster.settle().await;
        assert_eq!(informer.store().keys(), ["a/x", "b/x"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_type_that_comes_and_goes_is_followed() {
    let cluster = FakeCluster::new();
    let informer =
        cluster.factory().informer(Resource::<Value>::new("ex.io/v1", "geese").optional());
    let mut events = informer.events();
    for _ in 0..2 {
        cluster.settle().await;
        assert_eq!(informer.status().phase(), Phase::Absent);
        cluster.install(ApiResource::new("ex.io/v1", "geese", "Goose", ResourceScope::Cluster));
        cluster.put(json!({"apiVersion": "ex.io/v1", "kind": "Goose", "metadata": {"name": "g"}}));
        cluster.settle().await;
        cluster.uninstall("geese");
    }
    cluster.settle().await;
    let (added, deleted) = ("Added g (relist)", "Deleted g (watch)");
    assert_eq!(changes(events.drain()), [added, deleted, added, deleted]);
    assert_eq!(cluster.open_watches(), []);
}

#[tokio::test(start_paused = true)]
async fn slow_handlers_and_streams_of_other_tasks_are_waited_for() {
    let (cluster, informer) = running(&["a/x", "a/y"]).await;
    let handled = Arc::new(AtomicU64::new(0));
    let slowly = |handled: Arc<AtomicU64>| async move {
        sleep(7 * SECOND).await;
        handled.fetch_add(1, SeqCst);
    };
    let (count, mut events, _unread) = (handled.clone(), informer.events(), informer.events());
    tokio::spawn(async move {
        while events.recv().await.is_some() {
            slowly(count.clone()).await;
        }
    });
    cluster.settle().await;
    assert_eq!(handled.load(SeqCst), 3);
    let count = handled.clone();
    informer.on_event_async(move |_| slowly(count.clone()));
    cluster.settle().await;
    assert_eq!(handled.load(SeqCst), 6);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn it_works_on_many_threads_and_a_running_clock() {
    let (cluster, informer) = running(&[]).await;
    let handled = Arc::new(AtomicU64::new(0));
    let count = handled.clone();
    informer.on_event_blocking(move |event| {
        count.fetch_add(event.object().is_some().into(), SeqCst);
    });
    for round in 0..50 {
        cluster.put(pod("a/x"));
        cluster.settle().await;
        drop(informer.resync(Resync::FromServer));
        cluster.settle().await;
        cluster.delete("pods", "a/x");
        cluster.settle().await;
        assert_eq!(handled.load(SeqCst), 3 * (round + 1));
    }
}

#[tokio::test(start_paused = true)]
async fn it_keeps_no_informer_alive() {
    let (cluster, informer) = running(&[]).await;
    assert_eq!(cluster.open_watches().len(), 1);
    drop(informer);
    cluster.settle().await;
    assert_eq!(cluster.open_watches(), []);
}

#[tokio::test(start_paused = true)]
#[should_panic = "waited for 600s\n- subscriber mailer of pods is busy"]
async fn a_stuck_handler_is_named() {
    let (cluster, informer) = running(&["a/x"]).await;
    informer.subscribe().name("mailer").on_event_async(|_| std::future::pending());
    cluster.settle().await;
}

#[tokio::test(start_paused = true)]
#[should_panic = "hot loop"]
async fn a_handler_that_feeds_itself_is_a_hot_loop() {
    let (cluster, informer) = running(&["a/x"]).await;
    let (writer, mut count) = (cluster.clone(), 0);
    informer.on_event(move |_| {
        count += 1;
        writer.edit("pods", "a/x", |pod| pod["spec"] = count.into());
    });
    cluster.settle().await;
}

struct Countdown(AtomicU64);

impl Activity for Countdown {
    fn pending(&self) -> Option<String> {
        (self.0.load(SeqCst) > 0).then(|| "counting down".to_owned())
    }

    fn progress(&self) -> u64 {
        u64::MAX - self.0.load(SeqCst)
    }
}

#[tokio::test(start_paused = true)]
async fn tracked_work_is_waited_for() {
    let (cluster, work) = (FakeCluster::new(), Arc::new(Countdown(3.into())));
    cluster.factory().track(&work);
    let worker = work.clone();
    tokio::spawn(async move {
        while worker.pending().is_some() {
            sleep(SECOND).await;
            worker.0.fetch_sub(1, SeqCst);
        }
    });
    cluster.settle().await;
    assert_eq!(work.0.load(SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_settles_for_an_informer_whose_version_check_leaves_out_its_selector() {
    let cluster = FakeCluster::new();
    let informer = cluster.factory().informer(pods().labels("app=web"));
    cluster.settle().await;
    cluster.fail(Fault::unreachable());
    cluster.drop_watches();
    cluster.settle().await;
    assert_eq!(informer.status().phase(), Phase::BackingOff);
    assert_eq!(cluster.requests(), ["stream pods", "probe pods"]);
}

#[tokio::test(start_paused = true)]
async fn stopped_and_dropped_informers_leave_nothing_behind() {
    let (cluster, mut stopped) = (FakeCluster::new(), Vec::new());
    for (round, fault) in [Fault::forbidden(), Fault::stall(), Fault::hang()].iter().enumerate() {
        cluster.fail(fault.clone().namespace(&round.to_string()));
    }
    for round in 0..8 {
        let informer = cluster.factory().informer(pods().namespace((round % 4).to_string()));
        cluster.settle().await;
        if round < 4 {
            informer.stop();
            stopped.push(informer);
        }
    }
    cluster.settle().await;
    assert_eq!((cluster.remembered(), cluster.open_watches()), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn dropped_informers_are_freed_without_settling() {
    let cluster = FakeCluster::new();
    for _ in 0..200 {
        cluster.factory().informer(pods()).synced().await.unwrap();
    }
    assert!(cluster.remembered() < 10, "{}", cluster.remembered());
}
