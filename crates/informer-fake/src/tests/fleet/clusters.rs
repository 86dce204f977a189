//! Several servers behind one factory.

use super::*;

fn joined() -> (FakeCluster, FakeCluster, Factory) {
    let (east, west) = (FakeCluster::new(), FakeCluster::new());
    east.put(pod("a/web"));
    west.put(pod("a/web"));
    let factory = Factory::from_clusters([("east", east.factory()), ("west", west.factory())]);
    (east, west, factory.unwrap())
}

fn take_down(cluster: &FakeCluster) {
    cluster.fail(Fault::unreachable());
    cluster.drop_watches();
}

fn object_events<T>(events: &mut Events<T>) -> Vec<String> {
    events.drain().iter().filter(|event| event.object().is_some()).map(Event::to_string).collect()
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_down_keeps_its_objects_and_leaves_the_other_live() {
    let (east, west, factory) = joined();
    let informer = factory.informer(pods());
    informer.synced().await.unwrap();
    let mut events = informer.events();
    assert_eq!(
        events.drain(),
        ["Added east|a/web (initial)", "Added west|a/web (initial)", "Synced"]
    );

    take_down(&west);
    east.delete("pods", "a/web");
    west.put(pod("a/db"));
    pass(&east, 10 * MINUTE).await;
    assert_eq!(object_events(&mut events), ["Deleted east|a/web (watch)"]);
    assert_eq!(informer.store().keys(), ["west|a/web"]);
    informer.cluster("east").check_ready(SECOND).unwrap();
    assert!(
        informer
            .check_ready(SECOND)
            .unwrap_err()
            .to_string()
            .contains("pods on west has been stale")
    );

    west.heal();
    west.settle().await;
    assert_eq!(object_events(&mut events), ["Added west|a/db (watch)"]);
}

#[tokio::test(start_paused = true)]
async fn a_view_of_a_factory_shows_one_cluster_and_starts_no_watch() {
    let (east, west, factory) = joined();
    take_down(&west);
    let whole = factory.informer(pods());
    let by_name = whole.index(|pod| [pod.key().name().to_owned()]);
    let view = factory.cluster("east").unwrap();
    let informer = view.informer(pods());
    let mut events = informer.events();
    view.synced().await.unwrap();
    let error = factory.synced_within(MINUTE).await.unwrap_err().to_string();
    assert_eq!(
        error,
        "not every informer synced within 60s: cannot list pods on west: connection refused"
    );
    assert!(matches!(whole.store().lookup("west|a/web"), Lookup::Unknown(Unknown::NotSynced)));

    west.heal();
    west.settle().await;
    assert_eq!(object_events(&mut events), ["Added east|a/web (initial)"]);
    assert_eq!(informer.store().get("a/web").unwrap().key(), "east|a/web");
    assert!(informer.store().get("west|a/web").is_none());
    assert_eq!(keys(&informer.store().in_namespace("a")), ["east|a/web"]);
    assert_eq!(keys(&by_name.get("web")), ["east|a/web", "west|a/web"]);
    assert_eq!(keys(&by_name.cluster("west").get("web")), ["west|a/web"]);
    assert_eq!(east.requests(), ["stream pods"]);
}

#[tokio::test(start_paused = true)]
async fn each_server_keeps_its_own_namespace_unless_one_is_named() {
    let (east, west, _) = joined();
    let parts = [("east", east.factory().namespace("a")), ("west", west.factory().namespace("b"))];
    let factory = Factory::from_clusters(parts).unwrap();
    factory.informer(pods());
    factory.clone().namespace("c").informer(pods());
    factory.synced().await.unwrap();
    assert_eq!(watches(&east), ["pods in a", "pods in c"]);
    assert_eq!(watches(&west), ["pods in b", "pods in c"]);
}

#[test]
fn names_that_cannot_work_are_refused() {
    let plain = || FakeCluster::new().factory();
    let join = |names: &[&str]| Factory::from_clusters(names.iter().map(|name| (*name, plain())));
    let (two, kcp) = (join(&["a", "b"]).unwrap(), plain().across_logical_clusters().unwrap());
    for (attempt, expected) in [
        (join(&[]), "a factory needs at least one cluster"),
        (join(&["a", "a"]), "the cluster \"a\" is given twice"),
        (join(&[""]), "\"\" cannot name a cluster: it is empty or holds a `|`"),
        (join(&["a|b"]), "\"a|b\" cannot name a cluster: it is empty or holds a `|`"),
        (
            Factory::from_clusters([("c", kcp.clone())]),
            "the factory for \"c\" spans clusters already",
        ),
        (two.clone().across_logical_clusters(), "this factory spans clusters already"),
        (two.cluster("c"), "there is no cluster \"c\", only a, b"),
        (two.cluster("a").unwrap().cluster("b"), "the cluster \"b\" is outside this view of \"a\""),
        (plain().cluster("a"), "there is no cluster \"a\": this factory has one server"),
        (kcp.cluster("*"), "\"*\" names no single cluster"),
    ] {
        let error = attempt.unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Invalid, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn discovery_is_what_any_server_serves_or_last_served() {
    let (east, west, factory) = joined();
    west.install(widgets("v1"));
    assert_eq!(factory.discovery().resolve("widget").await.unwrap(), widgets("v1"));
    let in_east = factory.cluster("east").unwrap().discovery().resolve("widget").await;
    assert_eq!(in_east.unwrap_err().kind(), ErrorKind::NotFound);
    take_down(&west);
    assert!(factory.discovery().refresh().await.unwrap().resolve("widget").is_ok());
    take_down(&east);
    let error = factory.discovery().refresh().await.unwrap_err();
    assert_eq!(error.to_string(), "on east: cannot discover /api: connection refused");
}

#[tokio::test(start_paused = true)]
async fn a_discovering_factory_watches_each_type_where_it_is_and_at_the_version_there() {
    let (east, west, factory) = joined();
    east.put(definition(&["v1"]));
    east.put(widget("v1", "a/one"));
    let all = custom(&factory).spawn();
    let mut events = all.events();
    all.synced().await.unwrap();
    assert_eq!(changes(&mut events), ["widgets: Added east|a/one (initial)"]);
    assert_eq!(names(&all.cluster("west").unwrap()), NOTHING);

    west.put(definition(&["v2"]));
    west.put(widget("v2", "a/one"));
    pass(&west, 2 * SECOND).await;
    let [ResourceEvent::Of { resource, event, .. }] = &events.drain()[..] else {
        panic!("not one event")
    };
    assert_eq!((resource.version(), &*event.to_string()), ("v2", "Added west|a/one (initial)"));
    let view = all.cluster("west").unwrap();
    assert_eq!(
        (names(&view), names(&all)),
        (vec!["widgets v2".to_owned()], vec!["widgets v1".to_owned()])
    );
    assert_eq!(changes(&mut view.events()), ["widgets: Added west|a/one (initial)"]);

    let informer = all.informer("widgets").unwrap();
    east.delete("customresourcedefinitions", "widgets.example.com");
    east.settle().await;
    assert_eq!(changes(&mut events), ["widgets: Deleted east|a/one (watch)"]);
    assert_eq!(informer.store().keys(), ["west|a/one"]);
    assert_eq!(informer.status().sources().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_discovering_factory_is_not_synced_without_a_server_that_is_down_but_its_views_are() {
    let (east, west, factory) = joined();
    for (cluster, version) in [(&east, "v1"), (&west, "v2")] {
        cluster.put(definition(&[version]));
        cluster.put(widget(version, "a/one"));
    }
    take_down(&west);
    let all = custom(&factory).spawn();
    let mut events = all.events();
    all.cluster("east").unwrap().synced().await.unwrap();
    let error = all.synced_within(MINUTE).await.unwrap_err().to_string();
    assert!(error.contains("on west: cannot discover /api: connection refused"), "{error}");

    west.heal();
    all.synced().await.unwrap();
    let mut heard = heard(&mut events);
    assert_eq!(heard.remove(0), "Error: on west: cannot discover /api: connection refused");
    let added = ["widgets: Added east|a/one (initial)", "widgets: Added west|a/one (initial)"];
    assert_eq!(heard, [&added[..], &["widgets: Synced", "Synced"]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_view_of_an_informer_is_synced_only_if_its_cluster_exists_with_or_without_a_source() {
    let (east, _west, fleet) = joined();
    let kcp = FakeCluster::new().factory().across_logical_clusters().unwrap();
    let nowhere = || pods().namespace_set(&NamespaceSet::default());
    east.put(definition(&["v1"]));
    let all = custom(&fleet).spawn();
    all.synced().await.unwrap();
    let informers: [(AnyInformer, _); 6] = [
        (fleet.informer(pods()).into(), [true, false]),
        (fleet.informer(nowhere()).into(), [true, false]),
        (all.informer("widgets").unwrap().into(), [true, false]),
        (east.factory().informer(pods()).into(), [false, false]),
        (kcp.informer(pods()).into(), [true, true]),
        (kcp.informer(nowhere()).into(), [true, true]),
    ];
    for (informer, expected) in informers {
        informer.synced().await.unwrap();
        for (name, exists) in ["west", "typo"].into_iter().zip(expected) {
            let view = informer.cluster(name);
            let answers = [view.is_synced(), view.synced().await.is_ok()];
            assert_eq!(
                (answers, view.check_ready(MINUTE).is_ok()),
                ([exists; 2], exists),
                "{name}"
            );
        }
    }
    let west = all.cluster("west").unwrap();
    assert!(west.is_synced());
    assert_eq!(heard(&mut west.events()), ["widgets: Synced", "Synced"]);
}
