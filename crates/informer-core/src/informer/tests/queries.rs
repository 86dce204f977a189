//! Reading the store.

use std::sync::atomic::{AtomicU32, Ordering};

use super::*;

fn knowledge(store: &Store<u32>, key: &str) -> String {
    match store.lookup(key) {
        Lookup::Present(object) => object.to_string(),
        Lookup::Absent => "Absent".to_owned(),
        Lookup::Unknown(why) => format!("{why:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn objects_are_found_by_key_text_object_namespace_and_selector() {
    let (_server, informer) = started("shop/b=2+db shop/a=1+web shop2/c=3+web shop=4").await;
    let store = informer.store();
    let a = store.get("shop/a").unwrap();
    assert_eq!(
        (store.get(&a), store.get(Key::namespaced("shop", "a"))),
        (Some(a.clone()), Some(a))
    );
    assert_eq!(store.keys(), ["shop", "shop/a", "shop/b", "shop2/c"]);
    assert_eq!((store.len(), store.is_empty(), store.get("a")), (4, false, None));
    assert_eq!(values(store.in_namespace("shop")), "shop/a=1, shop/b=2");
    assert_eq!(values(store.in_namespace("")), "shop=4");
    assert_eq!(values(store.matching(&"app=web".parse().unwrap())), "shop/a=1, shop2/c=3");
}

#[tokio::test(start_paused = true)]
async fn a_lookup_tells_absent_from_unknown() {
    let server = Server::new("shop/a=1 shop/b=2");
    let source = server.source().scope(Scope::all().in_namespace("shop"));
    let store = Informer::builder(source).spawn().store();
    assert_eq!(knowledge(&store, "shop/a"), "NotSynced");
    settle().await;
    server.put("shop/b!");
    settle().await;
    let known = ["shop/a", "shop/b", "shop/c", "lab/a"].map(|key| knowledge(&store, key));
    let bad = "Undecodable(Undecodable: cannot read pods: shop/b: bad)";
    assert_eq!(known, ["1", bad, "Absent", "NotWatched"]);
    assert_eq!(values(store.get("shop/b")), "shop/b=2");
}

#[tokio::test(start_paused = true)]
async fn an_index_added_while_running_follows_zero_one_or_many_keys() {
    let (server, informer) = started("a=0 b=1 c=2").await;
    let below = informer.index(|object| (0..**object).map(|n| n.to_string()));
    let same_type = informer.index(|object| [object.key().to_string(), object.key().to_string()]);
    assert_eq!(values(below.get("0")), "b=1, c=2");
    assert_eq!(below.keys(), ["0", "1"]);
    assert_eq!(values(same_type.get("a")), "a=0");
    server.put("a=3 b=0").delete("c");
    settle().await;
    assert_eq!(["0", "2", "3"].map(|key| values(below.get(key))), ["a=3", "a=3", ""]);
    server.cut(ErrorKind::Expired).delete("a").put("d=1");
    recover().await;
    assert_eq!((values(below.get("0")), below.keys()), ("d=1".into(), vec!["0".to_owned()]));
    assert_eq!(same_type.keys(), ["b", "d"]);
}

#[tokio::test(start_paused = true)]
async fn an_index_closure_runs_once_for_each_change_and_not_after_its_index_is_dropped() {
    let (server, informer) = started("a").await;
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let index = informer.index(move |_| [counter.fetch_add(1, Ordering::Relaxed)]);
    server.put("a").bookmark();
    informer.resync(Resync::FromCache).await.unwrap();
    settle().await;
    assert_eq!((index.keys(), index.get(&0).len(), index.get(&1).len()), (vec![1], 0, 1));
    drop(index);
    server.put("a");
    settle().await;
    assert_eq!((calls.load(Ordering::Relaxed), Arc::strong_count(&calls)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn keys_whose_hashes_collide_are_told_apart() {
    #[derive(PartialEq, Eq)]
    struct Colliding(u32);
    impl std::hash::Hash for Colliding {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }
    let (_server, informer) = started("a=1 b=2").await;
    assert_eq!(values(informer.index(|object| [Colliding(**object)]).get(&Colliding(2))), "b=2");
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_and_its_indexes_stay_as_they_were() {
    let (server, informer) = started("a=1 b=1").await;
    let before_the_index = informer.store().snapshot();
    let index = informer.index(|object| [**object]);
    let snapshot = informer.store().snapshot();
    server.put("a=2 c=1").delete("b");
    settle().await;
    for snapshot in [before_the_index, snapshot] {
        assert_eq!(values(snapshot.list()), "a=1, b=1");
        assert_eq!(values(snapshot.by_index(&index, &1)), "a=1, b=1");
    }
    assert_eq!(values(index.get(&1)), "c=1");
}

#[tokio::test(start_paused = true)]
async fn owners_and_the_owned_find_each_other_as_ownership_changes() {
    let (server, informer) = started("ns/rs#rs=1 node#node=2 ns/a^rs ns/b^rs ns/c^node").await;
    let store = informer.store();
    let get = |key| store.get(key).unwrap();
    let rs = get("ns/rs");
    assert_eq!(values(store.owned_by(&rs)), "ns/a=0, ns/b=0");
    assert_eq!(values(store.owners_of(&get("ns/a"))), "ns/rs=1");
    assert_eq!(values(store.owners_of(&get("ns/c"))), "node=2");
    assert_eq!(values(store.owned_by(&get("ns/a"))), "");
    server.put("ns/a^node ns/c=5^node ns/d^rs ns/rs#other").delete("ns/b");
    settle().await;
    assert_eq!(values(store.owned_by(&rs)), "ns/d=0");
    assert_eq!(values(store.owned_by_uid("node")), "ns/a=0, ns/c=5");
    assert_eq!(values(store.owners_of(&get("ns/d"))), "");
}

#[tokio::test(start_paused = true)]
async fn a_cluster_view_has_only_its_clusters_objects_indexes_and_events() {
    let objects = "east|ns/a=1^o east|ns/o#o=2 east2|ns/a=1^o west|ns/a=1^o ns/a=1^o west|b!";
    let (server, informer) = started(objects).await;
    let (east, index) = (informer.cluster("east"), informer.index(|object| [**object]));
    let (store, mut events) = (east.store(), east.events());
    assert_eq!(values(store.list()), "east|ns/a=1, east|ns/o=2");
    assert_eq!(
        (store.len(), east.status().objects(), east.status().undecodable().len()),
        (2, 2, 0)
    );
    assert_eq!((values(store.get("ns/a")), store.get("west|ns/a")), ("east|ns/a=1".into(), None));
    assert_eq!([knowledge(&store, "b"), knowledge(&store, "west|b")], ["Absent", "NotWatched"]);
    assert_eq!((store.in_namespace("ns").len(), informer.store().in_namespace("ns").len()), (2, 5));
    for found in [
        index.cluster("east").get(&1),
        east.index(|object| [**object]).get(&1),
        store.owned_by_uid("o"),
        informer.store().owned_by(&store.get("ns/o").unwrap()),
    ] {
        assert_eq!(values(found), "east|ns/a=1");
    }
    assert_eq!(index.cluster("west").keys(), [1]);
    assert_eq!(informer.store().owners_of(&informer.store().get("west|ns/a").unwrap()), []);

    assert_eq!(events.drain().len(), 3);
    server.put("west|c west|d!").delete("east|ns/o#o");
    assert_eq!(heard(&mut events).await, "Deleted east|ns/o (watch)");
    assert_eq!((store.len(), server.requests()), (1, "".into()));
    let mut all = live(&informer);
    east.resync(Resync::FromCache).await.unwrap();
    assert_eq!(heard(&mut all).await, "Modified east|ns/a (resync)");
}

#[tokio::test(start_paused = true)]
async fn a_view_never_widens() {
    let (_server, informer) = started("east|a west|b").await;
    let (store, index) = (informer.store(), informer.index(|_| [0]));
    assert_eq!(store.cluster("east").cluster("east").keys(), ["east|a"]);
    for view in [informer.cluster(""), informer.cluster("east").cluster("west")] {
        assert_eq!((view.store().list(), view.store().len()), (Vec::new(), 0));
        assert_eq!((joined(view.events().drain()), view.is_synced()), ("".into(), false));
        let error = Error::from(view.store().lookup("west|b").known().unwrap_err());
        assert_eq!(format!("{error:?}"), "Invalid: the key is not watched");
    }
    assert_eq!(store.snapshot().cluster("").list(), []);
    assert_eq!((index.cluster("").get(&0).len(), index.get(&0).len()), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn readers_work_behind_any_pointer() {
    let ((_local, local), (_global, global)) = (started("a=1").await, started("b=2").await);
    let (local, global): (_, Arc<dyn Getter<u32>>) = (local.store(), Arc::new(global.store()));
    let found = |key| Fallback::new(&local, &global).lookup(key).known().unwrap().map(|n| *n);
    assert_eq!(["a", "b", "c"].map(found), [Some(1), Some(2), None]);
}
