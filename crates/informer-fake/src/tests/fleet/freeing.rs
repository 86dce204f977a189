//! Informers are freed when nobody can use them, and users' closures can call what started them.

use std::sync::{Arc, OnceLock};

use super::*;

#[tokio::test(start_paused = true)]
async fn an_informer_with_a_transform_stops_once_it_has_no_handle_and_cannot_be_asked_for() {
    let (cluster, witness) = (FakeCluster::new(), Arc::new(()));
    let (factory, in_closure) = (cluster.factory(), witness.clone());
    let resource = pods().transform(move |_| in_closure.clone()).shrink_to_fit();
    let is_running = async || {
        cluster.settle().await;
        !factory.informers().is_empty()
    };
    drop(factory.informer(resource.clone()));
    assert!(is_running().await);
    let store = factory.informer(resource.clone()).store();
    let writer = factory.writer(resource, "test");
    assert!(is_running().await);
    assert_eq!(cluster.requests(), ["stream pods"]);
    drop(store);
    assert!(!is_running().await);
    drop(writer);
    assert_eq!((cluster.open_watches().len(), Arc::strong_count(&witness)), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_fleet_whose_member_has_a_namespace_set_is_freed() {
    let (cluster, witness) = (FakeCluster::new(), Arc::new(()));
    let (set, in_closure) = (NamespaceSet::new(["a"]), witness.clone());
    let fleet = Factory::from_clusters([("east", cluster.factory().namespace_set(&set))]).unwrap();
    let resource = pods().transform(move |_| in_closure.clone());
    fleet.informer(resource.clone()).synced().await.unwrap();
    drop((fleet, resource));
    cluster.settle().await;
    assert_eq!((cluster.open_watches().len(), Arc::strong_count(&witness)), (0, 1));
    set.insert("b");
    cluster.settle().await;
    assert_eq!(cluster.requests(), ["stream pods in a"]);
}

#[tokio::test(start_paused = true)]
async fn an_index_closure_can_read_and_change_the_informers_namespace_set() {
    let (cluster, set) = (FakeCluster::new(), NamespaceSet::new(["a"]));
    ["a/web", "b/web"].iter().for_each(|key| _ = cluster.put(pod(key)));
    let (informer, in_closure) =
        (cluster.factory().informer(pods().namespace_set(&set)), set.clone());
    let index = informer.index(move |_| {
        in_closure.insert("b");
        [in_closure.names().len() == 2]
    });
    cluster.settle().await;
    assert_eq!(index.get(&true).len(), 2);
    set.remove("a");
    assert_eq!(informer.store().keys(), ["b/web"]);
}

#[tokio::test(start_paused = true)]
async fn an_index_closure_can_call_its_discovering_factory() {
    let cluster = FakeCluster::new();
    cluster.put(definition(&["v1"]));
    cluster.put(widget("v1", "a/one"));
    let (all, slot) = (custom(&cluster.factory()).spawn(), Arc::new(OnceLock::new()));
    cluster.settle().await;
    slot.get_or_init(|| all.clone());
    let index = all.index(move |_, _| slot.get().map(|all| all.informer("widgets").is_ok()));
    cluster.put(widget("v1", "a/two"));
    cluster.settle().await;
    assert_eq!(index.get(&true).len(), 2);
    all.stop();
}
