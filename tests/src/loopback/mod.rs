//! Generated histories through `informer-http`, against a fake cluster behind a socket.

pub(crate) mod server;

use std::collections::BTreeMap;
use std::time::Duration;

use informer_fake::strategy::{Mishap, change, mishap};
use informer_fake::{Cause, Change, Event, FakeCluster, Key, Resource, Settings, Value, json};
use informer_http::Config;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use self::server::Loopback;
use crate::rig::eventually;

#[derive(Clone, Debug)]
enum Step {
    Write(Change),
    Strike(Mishap),
    WaitMs(u64),
    CatchUp,
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    old_server: bool,
    selector: bool,
    page_size: u32,
    splits: u64,
}

fn step() -> impl Strategy<Value = Step> {
    let keys = select(&["a/x", "a/y", "b/x", "b/y"][..]).prop_map(Key::from).boxed();
    prop_oneof![
        8 => change(keys).prop_map(Step::Write),
        3 => mishap().prop_map(Step::Strike),
        3 => (0..10u64).prop_map(Step::WaitMs),
        1 => Just(Step::CatchUp),
    ]
}

/// Characters of several bytes, and what would end a line, a string or an object.
fn text(value: u32) -> String {
    format!("{value} é€😀 \"}}\n\\")
}

async fn run(setup: Setup, steps: Vec<Step>) {
    let cluster = FakeCluster::new();
    if setup.old_server {
        cluster.disable_streaming_lists();
    }
    let server = Loopback::start(&cluster, setup.splits).await;
    let settings = Settings::default()
        .seed(setup.splits)
        .page_size(setup.page_size)
        .backoff(Duration::from_millis(2), Duration::from_millis(20))
        .request_timeout(Duration::from_millis(500))
        .watch_timeout(Duration::from_secs(1));
    let factory = Config::new(&server.url).connect().await.unwrap().settings(settings);
    let selector = if setup.selector { "parity in (0)" } else { "" };
    let informer = factory.informer(Resource::<Value>::new("v1", "configmaps").labels(selector));
    let mut events = informer.events();

    let (mut truth, mut replica) = (BTreeMap::new(), BTreeMap::new());
    let mut written = Vec::new();
    for step in steps.into_iter().chain([Step::CatchUp]) {
        match step {
            Step::Write(Change::Put { key, value }) => {
                let labels = json!({"parity": (value % 2).to_string()});
                let stored = cluster.put(json!({
                    "apiVersion": "v1", "kind": "ConfigMap", "data": {"text": text(value)},
                    "metadata": {"namespace": key.namespace(), "name": key.name(), "labels": labels},
                }));
                written.push(stored.clone());
                truth.insert(key, (!setup.selector || value % 2 == 0).then_some(stored));
            }
            Step::Write(Change::Delete { key }) => {
                truth.remove(&key).inspect(|_| cluster.delete("configmaps", key));
            }
            Step::Strike(mishap) => mishap.strike(&cluster),
            Step::WaitMs(time) => tokio::time::sleep(Duration::from_millis(time)).await,
            Step::CatchUp => {
                eventually("the store equals the cluster", async || {
                    let store = informer.store().snapshot();
                    store.is_synced() && store.iter().map(|it| &**it).eq(truth.values().flatten())
                })
                .await;
            }
        }
        for event in events.drain() {
            follow(&mut replica, &event, &written);
        }
        let store = informer.store().snapshot();
        assert!(
            replica.values().eq(store.iter().map(|it| &**it)),
            "the events do not rebuild the store"
        );
    }
    factory.shutdown().await;
    eventually("every watch is closed", async || cluster.open_watches().is_empty()).await;
}

/// Each event follows from the last, brings a state that was written, and goes forward.
fn follow(replica: &mut BTreeMap<Key, Value>, event: &Event<Value>, written: &[Value]) {
    let order = |object: &Value| written.iter().position(|each| each == object).expect("a write");
    match event {
        Event::Added { object, .. } => {
            order(object);
            assert_eq!(replica.insert(object.key().clone(), Value::clone(object)), None, "{event}");
        }
        Event::Modified { old, new, cause } => {
            assert!(order(old) < order(new) && *cause != Cause::Resync, "{event}");
            assert_eq!(old.header().uid(), new.header().uid(), "{event}");
            assert_eq!(replica.insert(new.key().clone(), Value::clone(new)).as_ref(), Some(&**old));
        }
        Event::Deleted { last, .. } => assert!(replica.remove(last.key()).is_some(), "{event}"),
        Event::Error(error) => assert_eq!(error.key(), None, "{error}"),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        max_shrink_time: 120_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_arrives_whole_over_http_however_its_bytes_are_split(
        (old_server, selector, page_size, splits) in (any::<bool>(), any::<bool>(), 0..3u32, 0..1000u64),
        steps in vec(step(), 0..40),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(run(Setup { old_server, selector, page_size, splits }, steps));
    }
}
