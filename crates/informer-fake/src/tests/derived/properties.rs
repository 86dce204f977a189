//! After any history, a derived collection equals a computation from scratch.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const CLUSTERS: [&str; 2] = ["east", "west"];
const NAMESPACES: [&str; 2] = ["a", "b"];
const SELECTORS: [&str; 6] = ["x=0", "x=1,y=0", "x in (0,1),y!=1", "y", "!x", ""];

/// A cluster, a namespace and a name.
type Place = (usize, usize, u8);

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A pod's labels `x` and `y`, each missing for 2, and its value.
    Pod(Place, [u8; 2], u8),
    /// Which kind of read a service makes, and with what argument.
    Service(Place, u8, u8),
    Delete(&'static str, Place),
    /// The next changes arrive by a relist.
    Expire(usize),
    ToggleNamespace(usize),
    ToggleCluster(usize),
    Yield,
    Check,
}

fn step() -> impl Strategy<Value = Step> {
    let place = || (0..2usize, 0..2usize, 0..3u8);
    let plural = prop::sample::select(&["pods", "services"][..]);
    prop_oneof![
        8 => (place(), [0..3u8, 0..3u8], 0..3u8).prop_map(|(at, labels, value)| Step::Pod(at, labels, value)),
        5 => (place(), 0..8u8, 0..6u8).prop_map(|(at, read, with)| Step::Service(at, read, with)),
        3 => (plural, place()).prop_map(|(plural, at)| Step::Delete(plural, at)),
        1 => (0..2usize).prop_map(Step::Expire),
        1 => (0..2usize).prop_map(Step::ToggleNamespace),
        1 => (0..2usize).prop_map(Step::ToggleCluster),
        2 => Just(Step::Yield),
        5 => Just(Step::Check),
    ]
}

fn number(object: &Value, name: &str) -> usize {
    object["spec"][name].as_u64().unwrap() as usize
}

/// The outputs for the pods that a service has found: one under its own key, and one for each value,
/// which other services may claim too.
fn outputs(service: &Object<Value>, found: &[Object<Value>]) -> Vec<(Header, String)> {
    let text: Vec<_> =
        found.iter().map(|pod| format!("{}={}", pod.key(), number(pod, "value"))).collect();
    let own = Header::new(service).with_labels([("found", found.len().to_string())]);
    let shared = |pod: &Object<Value>| {
        (
            Header::new(format!("value-{}", number(pod, "value"))),
            format!("{} {}", service.key(), pod.key()),
        )
    };
    found.iter().map(shared).chain([(own, text.join(" "))]).collect()
}

fn tracked_read(
    service: &Object<Value>,
    pods: &Reader<Value>,
    index: &Index<Value, usize>,
) -> Vec<Object<Value>> {
    let (key, with) = (service.key(), number(service, "with"));
    let (selector, scope) = (SELECTORS[with].parse().unwrap(), key.scope());
    match number(service, "read") {
        0 => pods.get(key.with_name(&with.to_string())).into_iter().collect(),
        1 => pods.by_index(index, &with),
        2 => pods.matching(&selector),
        3 => pods.matching_in(&scope, &selector),
        4 => pods.matching_in(&scope.in_namespace(""), &selector),
        5 => pods.matching_in(&scope.in_cluster(""), &selector),
        6 => pods.owned_by(&Object::new(Header::new(key).with_uid(with.to_string()), ())),
        // The second read depends on the answer to the first.
        _ => {
            let first = pods.list_in(&scope).first().map(|pod| number(pod, "value"));
            first.map_or(Vec::new(), |value| pods.by_index(index, &value))
        }
    }
}

/// The same read, by looking at every pod.
fn plain_read(service: &Object<Value>, pods: &[Object<Value>]) -> Vec<Object<Value>> {
    let (key, with) = (service.key(), number(service, "with"));
    let selector: Selector = SELECTORS[with].parse().unwrap();
    let same = |pod: &Object<Value>| {
        (pod.key().cluster() == key.cluster(), pod.key().namespace() == key.namespace())
    };
    let first = pods.iter().find(|pod| same(pod) == (true, true)).map(|pod| number(pod, "value"));
    let is_found = |pod: &&Object<Value>| {
        let (matches, (cluster, namespace)) =
            (selector.matches(|it| pod.header().label(it)), same(pod));
        match number(service, "read") {
            0 => cluster && namespace && pod.key().name() == with.to_string(),
            1 => number(pod, "value") == with,
            2 => matches,
            3 => matches && cluster && namespace,
            4 => matches && cluster,
            5 => matches && namespace,
            6 => cluster && number(pod, "value") == with,
            _ => Some(number(pod, "value")) == first,
        }
    };
    pods.iter().filter(is_found).cloned().collect()
}

async fn run(steps: Vec<Step>) {
    let (servers, set) = ([FakeCluster::new(), FakeCluster::new()], ClusterSet::new());
    let (namespaces, fleet) = (NamespaceSet::new(NAMESPACES), Factory::from_cluster_set(&set));
    let join = |cluster: usize| set.insert(CLUSTERS[cluster], &servers[cluster].factory()).unwrap();
    (0..2).for_each(join);
    let (services, pods) =
        (fleet.informer(services().namespace_set(&namespaces)), fleet.informer(pods()));
    let index = pods.index(|pod| [number(pod, "value")]);
    let derived = services.derive("joined", &pods, move |service, pods| {
        outputs(service, &tracked_read(service, pods, &index))
    });
    // It reads the first collection by the labels of its outputs.
    let lonely = "found=0".parse().unwrap();
    let counts = services.derive("counts", (&derived, &pods), move |service, (derived, _)| {
        Some((service.key().clone(), derived.matching(&lonely).len()))
    });
    let (mut events, mut replica) = (derived.events(), BTreeMap::new());

    let key = |(_, namespace, name): Place| format!("{}/{name}", NAMESPACES[namespace]);
    for step in steps.into_iter().chain([Step::Check]) {
        match step {
            Step::Pod(at, labels, value) => {
                let mut object = pod(&key(at));
                for (name, value) in ["x", "y"].into_iter().zip(labels).filter(|it| it.1 < 2) {
                    object["metadata"]["labels"][name] = json!(value.to_string());
                }
                let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "n", "uid": value.to_string()});
                (object["metadata"]["ownerReferences"], object["spec"]) =
                    (json!([owner]), json!({"value": value}));
                servers[at.0].put(object);
            }
            Step::Service(at, read, with) => {
                let mut object = pod(&key(at));
                (object["kind"], object["spec"]) =
                    (json!("Service"), json!({"read": read, "with": with}));
                servers[at.0].put(object);
            }
            Step::Delete(plural, at) if servers[at.0].get(plural, key(at)).is_some() => {
                servers[at.0].delete(plural, key(at));
            }
            Step::Delete(..) => {}
            Step::Expire(cluster) => {
                servers[cluster].drop_watches();
                servers[cluster].expire_history();
            }
            Step::ToggleNamespace(number) => {
                _ = namespaces.remove(NAMESPACES[number]) || namespaces.insert(NAMESPACES[number]);
            }
            Step::ToggleCluster(cluster) if set.remove(CLUSTERS[cluster]) => {}
            Step::ToggleCluster(cluster) => join(cluster),
            Step::Yield => tokio::task::yield_now().await,
            Step::Check => {
                for server in servers.iter().chain(&servers) {
                    server.settle().await;
                }
                let (mut expected, pods) = (BTreeMap::new(), pods.store().list());
                for service in services.store().list() {
                    for (header, value) in outputs(&service, &plain_read(&service, &pods)) {
                        expected.entry(header.key().clone()).or_insert(Object::new(header, value));
                    }
                }
                for event in events.drain() {
                    apply(&mut replica, event);
                }
                assert!(derived.is_synced());
                assert!(
                    derived.store().list().iter().eq(expected.values()),
                    "{:?}",
                    lines(&derived)
                );
                assert_eq!(replica, expected);
                let lonely =
                    expected.values().filter(|it| it.header().label("found") == Some("0")).count();
                let counts: Vec<usize> =
                    counts.store().list().iter().map(|count| **count).collect();
                assert_eq!(counts, vec![lonely; services.store().len()]);
            }
        }
    }
}

/// Each event must be a legal and a real change.
fn apply(replica: &mut BTreeMap<Key, Object<String>>, event: Event<String>) {
    match event {
        Event::Added { object, .. } => {
            assert_eq!(replica.insert(object.key().clone(), object), None)
        }
        Event::Modified { old, new, .. } => {
            assert_ne!(old, new);
            assert_eq!(replica.insert(new.key().clone(), new), Some(old));
        }
        Event::Deleted { last, .. } => assert_eq!(replica.remove(last.key()), Some(last)),
        other => assert_eq!(other, "Synced"),
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn after_any_history_a_derived_collection_equals_a_computation_from_scratch(steps in vec(step(), 0..60)) {
        paused(run(steps));
    }
}
