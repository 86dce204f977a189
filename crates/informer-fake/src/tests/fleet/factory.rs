//! Defaults, sharing, waiting, stopping and optional resources.

use super::*;

fn labelled(key: &str, app: &str) -> Value {
    let mut pod = pod(key);
    pod["metadata"]["labels"] = json!({"app": app});
    pod
}

fn untyped(plural: &str) -> Resource<Value> {
    Resource::new("v1", plural)
}

#[tokio::test(start_paused = true)]
async fn selectors_add_to_a_request_and_namespaces_only_fill_it_in() {
    let cluster = FakeCluster::new();
    for (key, app) in
        [("a/one", "web"), ("a/two", "db"), ("a/skip", "web"), ("b/one", "web"), ("c/one", "web")]
    {
        cluster.put(labelled(key, app));
    }
    let mut node = object("v1", "Node", "n");
    node["metadata"]["labels"] = json!({"app": "web"});
    cluster.put(node);
    let factory =
        cluster.factory().namespaces(["a", "b"]).labels("app=web").fields("metadata.name!=skip");
    let informers = [
        pods(),
        pods().namespace("c"),
        pods().all_namespaces(),
        pods().labels("app=db"),
        untyped("nodes").cluster_scoped(),
    ]
    .map(|resource| factory.informer(resource));
    factory.synced().await.unwrap();
    let expected: [&[&str]; 5] =
        [&["a/one", "b/one"], &["c/one"], &["a/one", "b/one", "c/one"], &[], &["n"]];
    for (informer, expected) in informers.iter().zip(expected) {
        assert_eq!(informer.store().keys(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_resync_has_its_period_and_its_mode() {
    for (mode, requests) in [(Resync::FromCache, 0), (Resync::FromServer, 1)] {
        let cluster = FakeCluster::new();
        cluster.put(pod("a/one"));
        let mut events =
            cluster.factory().resync_every(10 * SECOND, mode).informer(pods()).events();
        pass(&cluster, 9 * SECOND).await;
        assert_eq!(events.drain(), ["Added a/one (initial)", "Synced"]);
        cluster.take_requests();
        pass(&cluster, 2 * SECOND).await;
        assert_eq!(events.drain(), ["Modified a/one (resync)"]);
        assert_eq!(cluster.requests(), ["stream pods"][..requests]);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_would_hold_the_same_data_share_a_watch() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory();
    factory.informer(pods().namespace("a").labels("x=1,y=2"));
    factory.informer(pods().namespaces(["a", "a"]).labels("y=2").labels("x=1"));
    factory.clone().namespace("a").labels("y=2").informer(pods().labels("x=1"));
    factory.clone().namespace("b").informer(pods().namespace("a").labels("x=1,y=2"));
    let named = pods().transform(|pod| pod["metadata"]["name"].clone());
    factory.informer(named.clone());
    let _named = factory.informer(named.all_namespaces());
    cluster.settle().await;
    assert_eq!(watches(&cluster), ["pods", "pods in a"]);
}

#[tokio::test(start_paused = true)]
async fn requests_that_differ_in_anything_do_not_share() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory();
    let requests = [
        pods(),
        pods().namespace("a"),
        pods().labels("x=1"),
        pods().name("web"),
        pods().keep_managed_fields(),
        pods().optional(),
        pods().metadata_only().decode_as(),
        pods().transform(|pod| pod),
        pods().transform(|pod| pod),
    ];
    requests.iter().for_each(|request| _ = factory.informer(request.clone()));
    factory.informer(pods().decode_as::<Metadata>());
    cluster.settle().await;
    assert_eq!(cluster.open_watches().len(), requests.len() + 1);
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_all_names_each_that_did_not_sync_and_why() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::forbidden().resource("secrets").namespace("b"));
    cluster.fail(Fault::status(500).resource("services"));
    cluster.fail(Fault::hang().resource("nodes"));
    let factory = cluster.factory();
    for resource in
        [pods(), untyped("secrets").namespaces(["a", "b"]), untyped("services"), untyped("nodes")]
    {
        factory.informer(resource);
    }
    let reasons = "cannot list secrets in b: forbidden (HTTP 403); \
        cannot list services: injected fault (HTTP 500); nodes is still being listed";
    let error = factory.synced_within(SECOND).await.unwrap_err();
    assert_eq!(error.to_string(), format!("not every informer synced within 1s: {reasons}"));
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    let error = factory.synced().await.unwrap_err();
    assert_eq!(error.to_string(), format!("not every informer synced: {reasons}"));
    assert_eq!(error.kind(), ErrorKind::Refused);

    let names = |informers: &[AnyInformer]| {
        informers.iter().map(AnyInformer::name).collect::<Vec<_>>().join(" ")
    };
    let (synced, unsynced) = factory.informers_by_sync();
    assert_eq!([names(&synced), names(&unsynced)], ["pods", "nodes secrets services"]);
    cluster.heal();
    cluster.settle().await;
    factory.synced().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn removing_stops_one_informer_and_asking_again_starts_another() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory();
    let first = factory.informer(pods());
    factory.informer(untyped("secrets"));
    cluster.settle().await;
    assert!(factory.remove(&pods()) && !factory.remove(&pods()));
    first.stopped().await;
    assert_eq!(watches(&cluster), ["secrets"]);

    cluster.put(pod("a/one"));
    let second = factory.informer(pods());
    second.synced().await.unwrap();
    assert_eq!((first.store().len(), second.store().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_closes_every_watch_and_ends_every_poll() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory();
    let (informer, all) = (factory.informer(pods()), factory.discovering().spawn());
    factory.synced().await.unwrap();
    assert!(all.is_synced());
    assert_eq!(factory.informers().len(), all.informers().len() + 1);
    factory.shutdown().await;
    assert!(informer.is_stopped() && all.is_stopped() && factory.informers().is_empty());
    assert_eq!(watches(&cluster), NOTHING);
    cluster.take_requests();
    pass(&cluster, 10 * MINUTE).await;
    assert_eq!(cluster.requests(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_optional_resource_follows_its_type_with_no_error_and_no_look_at_crds() {
    let cluster = FakeCluster::new();
    let informer = cluster.factory().informer(Resource::<Value>::from(&widgets("v1")).optional());
    let mut events = informer.events();
    informer.synced().await.unwrap();
    assert_eq!(events.drain(), ["Synced"]);
    assert!(matches!(informer.store().lookup("a/one"), Lookup::Absent));
    for _ in 0..2 {
        assert_eq!(informer.status().phase(), Phase::Absent);
        cluster.install(widgets("v1"));
        cluster.put(widget("v1", "a/one"));
        cluster.settle().await;
        assert_eq!(events.drain(), ["Added a/one (relist)"]);
        cluster.uninstall("widgets");
        cluster.settle().await;
        assert_eq!(events.drain(), ["Deleted a/one (watch)"]);
    }
    let asked = cluster.requests();
    assert!(asked.iter().filter_map(Request::collection).all(|each| each.plural() == "widgets"));
}

#[tokio::test(start_paused = true)]
async fn a_404_empties_a_cache_only_once_discovery_confirms_it() {
    let cluster = FakeCluster::new();
    cluster.install(widgets("v1"));
    cluster.put(widget("v1", "a/one"));
    let informer = cluster.factory().informer(Resource::<Value>::from(&widgets("v1")).optional());
    cluster.settle().await;

    cluster.fail(Fault::status(404).resource("widgets"));
    cluster.drop_watches();
    pass(&cluster, MINUTE).await;
    assert_eq!(informer.store().keys(), ["a/one"], "discovery still lists the type");

    cluster.heal();
    cluster.fail(Fault::status(503).verb(Verb::Discover));
    cluster.uninstall_version("widgets", "v1");
    pass(&cluster, MINUTE).await;
    assert_eq!(informer.store().keys(), ["a/one"], "discovery cannot be asked");

    cluster.heal();
    pass(&cluster, MINUTE).await;
    assert_eq!(informer.store().keys(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_required_resource_that_is_absent_fails_the_wait() {
    let informer = FakeCluster::new().factory().informer(Resource::<Value>::from(&widgets("v1")));
    let expected =
        "cannot list widgets.example.com: the server has no widgets in example.com/v1 (HTTP 404)";
    assert_eq!(informer.synced().await.unwrap_err().to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_kind_in_place_of_the_plural_is_not_taken_for_an_absent_type() {
    let informer = FakeCluster::new().factory().informer(untyped("Pod").optional());
    assert_eq!(
        informer.synced().await.unwrap_err().to_string(),
        "cannot list Pod: a resource is named by its plural in lower case, not by its kind"
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_said_of_a_resource_for_writers_does_not_keep_it_from_being_shared() {
    let factory = FakeCluster::new().factory();
    let _both = [pods(), pods().kind("Pod").namespace_scoped()].map(|each| factory.informer(each));
    assert_eq!(factory.informers().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_set_goes_with_its_last_handle_and_informer() {
    let (cluster, held) = (FakeCluster::new(), std::sync::Arc::new(()));
    let (factory, witness) = (cluster.factory(), held.clone());
    let resource = pods().namespace_set(&NamespaceSet::new(["a"]));
    factory.informer(resource.transform(move |_| witness.clone())).synced().await.unwrap();
    factory.shutdown().await;
    assert_eq!(std::sync::Arc::strong_count(&held), 1);
}
