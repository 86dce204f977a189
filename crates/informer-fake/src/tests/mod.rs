//! Tests of the fakes, and of the whole informer through them.

mod cluster;
mod conformance;
mod derived;
mod field_faults;
mod fleet;
mod properties;
mod queries;
mod reads;
mod script;
mod settling;
mod writes;

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use crate::{Event, FakeCluster, Informer, Key, Resource, Value, json};

const SECOND: Duration = Duration::from_secs(1);
const NOTHING: [&str; 0] = [];

fn pod(key: &str) -> Value {
    let key = Key::from(key);
    let annotations = key.cluster().map(|name| json!({"kcp.io/cluster": name}));
    let metadata =
        json!({"name": key.name(), "namespace": key.namespace(), "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
}

fn pods() -> Resource<Value> {
    Resource::new("v1", "pods")
}

/// A cluster with these pods, an informer that has caught up, and an empty log.
async fn running(keys: &[&str]) -> (FakeCluster, Informer<Value>) {
    let cluster = FakeCluster::new();
    keys.iter().for_each(|key| _ = cluster.put(pod(key)));
    let informer = cluster.factory().informer(pods());
    cluster.settle().await;
    cluster.take_requests();
    (cluster, informer)
}

fn changes<T>(mut events: Vec<Event<T>>) -> Vec<Event<T>> {
    events.retain(|event| event.object().is_some());
    events
}

/// A fixed seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override both numbers.
fn seeded(cases: u32) -> Config {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    Config { cases, rng_seed, failure_persistence, max_shrink_iters: 20_000, ..Config::default() }
}

fn paused<R>(test: impl Future<Output = R>) -> R {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test)
}
