//! The guarantees, for subscribers to every type.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::resource_sources::Steered;
use super::*;

/// A cluster with one widget, and a synced factory whose source the test controls.
async fn steered() -> (FakeCluster, DiscoveringFactory, watch::Sender<Vec<ApiResource>>) {
    let cluster = FakeCluster::new();
    cluster.put(definition(&["v1", "v2"]));
    cluster.put(widget("v1", "a/one"));
    let (steer, source) = Steered::new(&[widgets("v1")]);
    let all = cluster.factory().discovering().source(source).spawn();
    all.synced().await.unwrap();
    (cluster, all, steer)
}

type Lines = Arc<Mutex<Vec<String>>>;

fn recorder() -> (Lines, impl Fn(ResourceEvent<Metadata>) + Clone + Send) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    (lines.clone(), move |event: ResourceEvent<_>| {
        lines.lock().push(event.to_string().replace(".example.com", ""))
    })
}

fn relabel(cluster: &FakeCluster, key: &str, value: impl ToString) {
    cluster.edit("widgets", key, |widget| {
        widget["metadata"]["labels"] = json!({"n": value.to_string()})
    });
}

const REPLAY: [&str; 3] = ["widgets: Added a/one (initial)", "widgets: Synced", "Synced"];

#[tokio::test(start_paused = true)]
async fn a_late_handler_gets_the_objects_then_synced_then_changes_until_it_is_removed() {
    let (cluster, all, _steer) = steered().await;
    let (lines, record) = recorder();
    let handler = all.on_event(record);
    cluster.put(widget("v1", "a/two"));
    handler.synced().await.unwrap();
    cluster.settle().await;
    assert_eq!(*lines.lock(), [&REPLAY[..], &["widgets: Added a/two (watch)"]].concat());
    handler.remove();
    cluster.put(widget("v1", "a/three"));
    cluster.settle().await;
    assert_eq!(lines.lock().len(), 4);
    assert!(all.informer("widgets").unwrap().status().subscribers().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_filter_shapes_the_events_and_never_the_store() {
    let (cluster, all, _steer) = steered().await;
    let wanted = |resource: &ApiResource, object: &Object<Metadata>| {
        resource.kind() == "Widget" && object.header().label("n") == Some("1")
    };
    let mut events = all.subscribe().filter(wanted).events();
    for value in [1, 2] {
        relabel(&cluster, "a/one", value);
    }
    cluster.settle().await;
    assert_eq!(
        changes(&mut events),
        ["widgets: Added a/one (watch)", "widgets: Deleted a/one (watch)"]
    );
    assert_eq!(all.informer("widgets").unwrap().store().keys(), ["a/one"]);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_or_panicking_handler_delays_nobody() {
    let (cluster, all, steer) = steered().await;
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let stuck = all.subscribe().on_event_async(move |_| {
        let gate = held.clone();
        async move { drop(gate.acquire().await) }
    });
    let (lines, record) = recorder();
    let panicking = all.on_event(move |event| {
        record(event.clone());
        assert!(!event.to_string().contains("a/one"), "no ones");
    });
    let mut events = all.events();
    panicking.synced().await.unwrap();
    assert_eq!(*lines.lock(), REPLAY);
    let panic = "cannot handle widgets.example.com: a/one: a handler panicked: no ones";
    assert_eq!(
        (panicking.panics(), panicking.last_panic().unwrap().to_string()),
        (1, panic.to_owned())
    );

    steer.send_replace(Vec::new());
    tokio::time::sleep(SECOND).await;
    assert_eq!(
        changes(&mut events),
        ["widgets: Added a/one (initial)", "widgets: Deleted a/one (unwatched)"]
    );
    assert!(!stuck.is_synced());
    gate.add_permits(1);
    stuck.synced().await.unwrap();
    cluster.settle().await;
}

#[tokio::test(start_paused = true)]
async fn a_blocking_handler_hears_everything() {
    let (_cluster, all, _steer) = steered().await;
    let (lines, record) = recorder();
    all.subscribe().on_event_blocking(record).synced().await.unwrap();
    assert_eq!(*lines.lock(), REPLAY);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_falls_behind_gets_merged_changes() {
    let (cluster, all, _steer) = steered().await;
    let mut events = all.subscribe().backlog_limit(1).events();
    assert_eq!(heard(&mut events), REPLAY);
    (0..500).for_each(|value| relabel(&cluster, "a/one", value));
    cluster.settle().await;
    let modified = "widgets: Modified a/one (watch)";
    assert_eq!(heard(&mut events), [modified, "widgets: Merging", modified]);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_misses_many_comings_and_goings_keeps_a_bounded_and_legal_backlog() {
    let (cluster, all, steer) = steered().await;
    let mut events = all.events();
    assert_eq!(heard(&mut events), REPLAY);
    for resources in (0..200).flat_map(|_| [vec![], vec![widgets("v1")]]) {
        steer.send_replace(resources);
        cluster.settle().await;
    }
    let mut heard = heard(&mut events);
    assert_eq!(heard.remove(0), "Merging");
    let round =
        ["widgets: Deleted a/one (unwatched)", "widgets: Added a/one (initial)", "widgets: Synced"];
    assert_eq!(heard, round.repeat(65));
}

#[tokio::test(start_paused = true)]
async fn a_stop_from_inside_a_handler_ends_everything_at_once() {
    let (cluster, all, steer) = steered().await;
    let mut events = all.events();
    // This leaves a backlog in an informer that has stopped already.
    steer.send_replace(Vec::new());
    cluster.settle().await;
    steer.send_replace(vec![widgets("v1")]);
    cluster.settle().await;
    let (lines, record) = recorder();
    let inside = all.clone();
    let handler = all.on_event(move |event| {
        record(event);
        inside.stop();
        inside.stop();
    });
    all.stopped().await;
    assert_eq!(watches(&cluster), NOTHING);
    assert_eq!(handler.synced().await.unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(all.synced().await.unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(*lines.lock(), REPLAY[..1]);
    assert!(events.recv().await.is_none() && all.events().recv().await.is_none());
    assert!(steer.is_closed(), "the source is dropped");
}

#[tokio::test(start_paused = true)]
async fn a_stop_wakes_a_wait_on_discovery_that_hangs() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::hang());
    let all = cluster.factory().discovering().spawn();
    let error = all.synced_within(SECOND).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "not every informer synced within 1s: the resources are still being discovered"
    );
    let start = tokio::time::Instant::now();
    let (waited, ()) = tokio::join!(all.synced(), async { all.stop() });
    all.stopped().await;
    assert_eq!((waited.unwrap_err().kind(), start.elapsed()), (ErrorKind::Stopped, Duration::ZERO));
}

#[test]
fn it_stops_with_its_runtime() {
    let kept = OnceLock::new();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime()
        .block_on(async { kept.set(FakeCluster::new().factory().discovering().spawn()).unwrap() });
    let waited = runtime().block_on(kept.get().unwrap().synced());
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::Stopped);
}

/// Replays events, and fails on any that a legal history does not allow.
#[derive(Default)]
struct Mirror {
    objects: BTreeMap<Key, Object<Metadata>>,
    synced: usize,
}

impl Mirror {
    fn take(&mut self, event: ResourceEvent<Metadata>) {
        self.synced += usize::from(matches!(event, ResourceEvent::Synced));
        let ResourceEvent::Of { event, .. } = event else { return };
        match &event {
            Event::Added { object, .. } => {
                assert_eq!(self.objects.insert(object.into(), object.clone()), None)
            }
            Event::Modified { old, new, .. } => {
                assert_eq!(self.objects.insert(new.into(), new.clone()).as_ref(), Some(old));
                assert_eq!(old.header().uid(), new.header().uid());
            }
            Event::Deleted { last, .. } => {
                assert!(self.objects.remove(last.key()).is_some(), "{event}")
            }
            _ => {}
        }
    }
}

#[tokio::test(start_paused = true)]
async fn histories_stay_legal_whatever_happens_to_types_versions_and_watches() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (cluster, all, steer) = steered().await;
        let mut subscribers = Vec::new();
        for step in 0..150 {
            let key = format!("a/{}", rng.u8(..4));
            match rng.u8(..12) {
                0..=3 if cluster.get("widgets", &key).is_none() => {
                    _ = cluster.put(widget("v1", &key))
                }
                0 | 1 => relabel(&cluster, &key, step),
                2 | 3 => cluster.delete("widgets", &key),
                4 => _ = steer.send_replace(Vec::new()),
                5 | 6 => _ = steer.send_replace(vec![widgets(["v1", "v2"][rng.usize(..2)])]),
                7 if rng.bool() => cluster.drop_watches(),
                7 => cluster.expire_history(),
                8 => subscribers.push((
                    all.subscribe().backlog_limit(rng.usize(..4)).events(),
                    Mirror::default(),
                )),
                _ => tokio::time::sleep(Duration::from_millis(rng.u64(..900))).await,
            }
            for (events, mirror) in &mut subscribers {
                if rng.u8(..8) == 0 {
                    events
                        .recv()
                        .now_or_never()
                        .flatten()
                        .into_iter()
                        .for_each(|event| mirror.take(event));
                }
            }
        }
        steer.send_replace(vec![widgets("v2")]);
        cluster.settle().await;
        let store = all.informer("widgets").unwrap().store();
        assert_eq!(store.keys(), cluster.keys("widgets"), "seed {seed}");
        for (mut events, mut mirror) in subscribers {
            events.drain().into_iter().for_each(|event| mirror.take(event));
            assert_eq!(
                (mirror.objects.into_values().collect(), mirror.synced),
                (store.list(), 1),
                "seed {seed}"
            );
        }
    }
}
