//! kcp's form: one watch over every logical cluster.

use super::*;

fn kcp(pods: &[&str]) -> (FakeCluster, Factory) {
    let cluster = FakeCluster::new();
    pods.iter().for_each(|key| _ = cluster.put(pod(key)));
    let factory = cluster.factory().across_logical_clusters().unwrap();
    (cluster, factory)
}

#[tokio::test(start_paused = true)]
async fn one_wildcard_watch_serves_the_whole_and_every_view() {
    let (cluster, factory) = kcp(&["red|a/web", "blue|a/web", "red|b/db"]);
    let whole = factory.informer(pods());
    let mut red = factory.cluster("red").unwrap().informer(pods()).events();
    let mut later = factory.cluster("green").unwrap().informer(pods()).events();
    cluster.settle().await;
    assert_eq!(whole.store().keys(), ["blue|a/web", "red|a/web", "red|b/db"]);
    cluster.delete("pods", "blue|a/web");
    cluster.put(pod("green|a/web"));
    cluster.settle().await;
    assert_eq!(red.drain(), ["Added red|a/web (initial)", "Added red|b/db (initial)", "Synced"]);
    assert_eq!(later.drain(), ["Synced", "Added green|a/web (watch)"]);
    assert_eq!(keys(&whole.store().cluster("red").in_namespace("b")), ["red|b/db"]);
    let [watch] = &cluster.open_watches()[..] else { panic!("not one watch") };
    assert_eq!(watch.logical_cluster(), Some("*"));
}

#[tokio::test(start_paused = true)]
async fn owner_lookups_stay_in_the_cluster_of_the_key() {
    let (cluster, factory) = kcp(&[]);
    let owner = cluster.put(pod("red|a/owner"));
    cluster.put(pod("blue|a/owner"));
    let reference = json!([{"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    for key in ["red|a/part", "blue|a/part"] {
        let mut part = pod(key);
        part["metadata"]["ownerReferences"] = reference.clone();
        cluster.put(part);
    }
    let store = factory.informer(pods()).store();
    cluster.settle().await;
    let get = |key: &str| store.get(key).unwrap();
    assert_eq!(keys(&store.owned_by(&get("red|a/owner"))), ["red|a/part"]);
    assert_eq!(keys(&store.owners_of(&get("red|a/part"))), ["red|a/owner"]);
    assert_eq!(keys(&store.owners_of(&get("blue|a/part"))), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_or_a_name_is_selected_here_and_not_by_the_server() {
    for streaming in [true, false] {
        let (cluster, factory) = kcp(&["red|a/web", "red|a/db", "blue|a/web", "blue|b/web"]);
        if !streaming {
            cluster.disable_streaming_lists();
        }
        let informers = [pods().namespace("a").name("web"), pods().fields("metadata.namespace==b")];
        let [named, selected] = informers.map(|resource| factory.informer(resource).store());
        cluster.settle().await;
        cluster.put(pod("green|a/web"));
        cluster.put(pod("green|b/db"));
        cluster.settle().await;
        assert_eq!(named.keys(), ["blue|a/web", "green|a/web", "red|a/web"]);
        assert_eq!(selected.keys(), ["blue|b/web", "green|b/db"]);
        let is_wide =
            |each: &Collection| each.namespace().is_none() && each.field_selector().is_empty();
        assert!(cluster.requests().iter().filter_map(Request::collection).all(is_wide));
    }
}

#[tokio::test(start_paused = true)]
async fn a_discovering_factory_spans_logical_clusters() {
    let (cluster, factory) = kcp(&[]);
    let all = custom(&factory).spawn();
    let (mut events, mut red) = (all.events(), all.cluster("red").unwrap().events());
    let by_name = all.index(|_, object| [object.key().name().to_owned()]);
    all.synced().await.unwrap();
    let mut crd = definition(&["v1"]);
    crd["metadata"]["annotations"] = json!({"kcp.io/cluster": "red"});
    cluster.put(crd);
    cluster.put(widget("v1", "red|a/one"));
    cluster.put(widget("v1", "blue|a/one"));
    cluster.settle().await;
    let added = ["widgets: Added blue|a/one (initial)", "widgets: Added red|a/one (initial)"];
    assert_eq!(changes(&mut events), added);
    assert_eq!(changes(&mut red), added[1..]);
    assert_eq!(
        (by_name.get("one").len(), by_name.cluster("red").unwrap().get("one").len()),
        (2, 1)
    );
    let open = cluster.open_watches();
    assert_eq!(open.iter().filter(|each| each.plural() == "widgets").count(), 1);
    assert!(open.iter().all(|each| each.logical_cluster() == Some("*")));
}
