//! Reads over a local and a global store.

use super::*;

/// An informer on these pods, each labelled with where it is and with its name.
fn cache(place: &str, keys: &[&str]) -> (FakeCluster, Informer<Value>) {
    let cluster = FakeCluster::new();
    for key in keys {
        let mut pod = pod(key);
        pod["metadata"]["labels"] = json!({"place": place, "name": pod["metadata"]["name"]});
        cluster.put(pod);
    }
    let informer = cluster.factory().across_logical_clusters().unwrap().informer(pods());
    (cluster, informer)
}

fn describe(object: &Object<Value>) -> String {
    format!("{} {}", object.header().label("place").unwrap(), object.key())
}

fn got(lookup: Lookup<Value>) -> String {
    match lookup {
        Lookup::Present(object) => describe(&object),
        Lookup::Absent => "absent".to_owned(),
        Lookup::Unknown(Unknown::Undecodable(_)) => "Undecodable".to_owned(),
        Lookup::Unknown(why) => format!("{why:?}"),
    }
}

fn listed(lister: &impl Lister<Value>, selector: &str) -> String {
    match lister.try_matching(&selector.parse().unwrap()) {
        Ok(objects) => objects.iter().map(describe).collect::<Vec<_>>().join(", "),
        Err(why) => format!("{why:?}"),
    }
}

async fn both() -> (FakeCluster, Informer<Value>, Informer<Value>) {
    let (cluster, local) = cache("local", &["red|a/both", "red|a/near"]);
    let (_, global) = cache("global", &["red|a/both", "red|a/far", "blue|a/near"]);
    tokio::try_join!(local.synced(), global.synced()).unwrap();
    (cluster, local, global)
}

#[tokio::test(start_paused = true)]
async fn a_get_asks_the_global_store_only_for_what_the_local_one_lacks() {
    let (_, local, global) = both().await;
    let reader = Fallback::new(local.store(), global.store());
    assert_eq!(got(reader.lookup("red|a/both")), "local red|a/both");
    assert_eq!(got(reader.lookup("red|a/far")), "global red|a/far");
    assert_eq!(got(reader.lookup("red|a/none")), "absent");
    assert_eq!(got(reader.lookup_in("red", "a/near")), "local red|a/near");
    assert_eq!(got(reader.lookup_in("blue", "a/near")), "global blue|a/near");
    let views =
        Fallback::new(local.store().cluster("blue"), global.store().snapshot().cluster("blue"));
    assert_eq!(got(views.lookup("a/near")), "global blue|a/near");
    assert_eq!(got(views.lookup("a/both")), "absent");
}

#[tokio::test(start_paused = true)]
async fn a_list_is_the_local_one_or_the_global_one_and_never_both() {
    let (_, local, global) = both().await;
    let reader = Fallback::new(local.store(), global.store());
    assert_eq!(listed(&reader, "name in (near, far)"), "local red|a/near");
    assert_eq!(listed(&reader, "name=far"), "global red|a/far");
    assert!(reader.try_matching(&"name=none".parse().unwrap()).unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_not_synced_is_not_empty() {
    let (_, synced, _) = both().await;
    let (cluster, unsynced) = cache("late", &[]);
    cluster.fail(Fault::unreachable());
    cluster.settle().await;
    let reader = Fallback::new(unsynced.store(), synced.store());
    assert_eq!([got(reader.lookup("red|a/both")), listed(&reader, "name=both")], ["NotSynced"; 2]);
    let reader = Fallback::new(synced.store(), unsynced.store());
    assert_eq!(
        [got(reader.lookup("red|a/both")), listed(&reader, "name=both")],
        ["local red|a/both"; 2]
    );
    assert_eq!([got(reader.lookup("red|a/far")), listed(&reader, "name=far")], ["NotSynced"; 2]);
}

#[tokio::test(start_paused = true)]
async fn what_the_local_store_cannot_tell_is_never_absent() {
    let (cluster, local, global) = both().await;
    let reader = Fallback::new(local.store(), global.store());
    cluster.corrupt("pods", "red|a/both");
    cluster.settle().await;
    assert_eq!(got(reader.lookup("red|a/both")), "Undecodable");
    local.stop();
    assert_eq!(
        [got(reader.lookup("red|a/far")), listed(&reader, "name=far")],
        ["global red|a/far"; 2]
    );
    assert_eq!([got(reader.lookup("red|a/none")), listed(&reader, "name=none")], ["NotWatched"; 2]);
}
