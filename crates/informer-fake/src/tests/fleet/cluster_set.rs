//! Clusters that join, are replaced and leave while their factory runs.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::*;

fn cluster_with(keys: &[&str]) -> FakeCluster {
    let cluster = FakeCluster::new();
    keys.iter().for_each(|key| _ = cluster.put(pod(key)));
    cluster
}

fn fleet() -> (ClusterSet, Factory) {
    let set = ClusterSet::new();
    (set.clone(), Factory::from_cluster_set(&set))
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_joins_is_added_and_one_that_leaves_is_unwatched_and_unknown() {
    let ((set, fleet), east, west) =
        (fleet(), cluster_with(&["a/1"]), cluster_with(&["a/2", "b/3"]));
    set.insert("east", &east.factory()).unwrap();
    let (informer, writer) = (fleet.informer(pods()), fleet.writer(pods(), "test"));
    let (mut events, names) =
        (informer.events(), informer.index(|pod| [pod.key().name().to_owned()]));
    east.settle().await;
    set.insert("west", &west.factory().namespace("a")).unwrap();
    assert!(!informer.is_synced());
    west.settle().await;
    assert_eq!(events.drain(), ["Added east|a/1 (initial)", "Synced", "Added west|a/2 (initial)"]);
    let view = fleet.cluster("west").unwrap();
    assert_eq!(view.informer(pods()).store().keys(), ["west|a/2"]);
    assert_eq!((names.get("2").len(), fleet.informers().len()), (1, 1));
    writer.get("west|a/2").await.unwrap();

    assert_eq!([set.remove("west"), set.remove("west")], [true, false]);
    west.settle().await;
    assert_eq!(events.drain(), ["Deleted west|a/2 (unwatched)"]);
    for store in [informer.store(), view.informer(pods()).store()] {
        assert!(matches!(store.lookup("west|a/2"), Lookup::Unknown(Unknown::NotWatched)));
    }
    let error = writer.get("west|a/2").await.unwrap_err();
    assert_eq!(error.message(), "there is no cluster \"west\", only east");
    assert_eq!((names.get("2").len(), west.open_watches().len()), (0, 0));
    assert_eq!(east.requests(), ["stream pods"]);

    // A view from before works again when the name is back.
    set.insert("west", &west.factory()).unwrap();
    view.synced().await.unwrap();
    assert_eq!(view.informer(pods()).store().len(), 2);
    assert!(view.discovery().resolve("po").await.is_ok());
    assert!(set.insert("a|b", &east.factory()).is_err() && set.insert("c", &fleet).is_err());
}

#[tokio::test(start_paused = true)]
async fn new_credentials_cause_no_event_and_another_server_is_compared_by_content() {
    let ((set, fleet), old) = (fleet(), cluster_with(&["a/1", "a/2"]));
    let factory = old.factory();
    set.insert("c", &factory).unwrap();
    let mut events = fleet.informer(pods()).events();
    old.settle().await;
    events.drain();
    for factory in [factory, old.factory()] {
        set.insert("c", &factory).unwrap();
        old.settle().await;
    }
    assert_eq!(events.drain(), NOTHING);
    assert_eq!((old.take_requests().len(), old.open_watches().len()), (2, 1));

    // Its first pod has the same uid and version as the old server's.
    let (new, mut first) = (FakeCluster::new(), pod("a/1"));
    first["spec"] = json!({"nodeName": "other"});
    new.put(first);
    set.insert("c", &new.factory()).unwrap();
    new.settle().await;
    assert_eq!(events.drain(), ["Deleted c|a/2 (relist)", "Modified c|a/1 (relist)"]);
    assert_eq!((new.requests().len(), old.open_watches().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_discovering_factory_follows_the_types_of_clusters_that_come_and_go() {
    let (set, fleet) = fleet();
    let all = custom(&fleet).spawn();
    let (mut events, index) =
        (all.events(), all.index(|_, object| [object.key().name().to_owned()]));
    let clusters = [("east", "v1"), ("west", "v2")].map(|(name, version)| {
        let cluster = FakeCluster::new();
        cluster.put(definition(&[version]));
        cluster.put(widget(version, "a/w"));
        set.insert(name, &cluster.factory()).unwrap();
        cluster
    });
    all.synced().await.unwrap();
    let mut added = changes(&mut events);
    added.sort();
    assert_eq!(added, ["widgets: Added east|a/w (initial)", "widgets: Added west|a/w (initial)"]);

    set.insert("west", &clusters[1].factory()).unwrap();
    set.remove("east");
    pass(&clusters[1], MINUTE).await;
    assert_eq!(changes(&mut events), ["widgets: Deleted east|a/w (unwatched)"]);
    assert_eq!((names(&all), index.get("w").len()), (vec!["widgets v2".to_owned()], 1));
    assert_eq!(clusters.each_ref().map(|it| it.open_watches().len()), [0, 2]);

    set.remove("west");
    pass(&clusters[1], SECOND).await;
    assert_eq!(changes(&mut events), ["widgets: Deleted west|a/w (unwatched)"]);
    assert!(names(&all).is_empty() && !all.is_stopped() && clusters[1].open_watches().is_empty());
}

#[tokio::test(start_paused = true)]
async fn joins_and_leaves_leave_no_task_and_no_transport_behind() {
    let ((set, fleet), cluster) = (fleet(), Arc::new(cluster_with(&["a/1"])));
    cluster.put(definition(&["v1"]));
    let _users = (fleet.informer(pods()), custom(&fleet).spawn(), fleet.writer(pods(), "test"));
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let (before, mut views) = (tasks(), Vec::new());
    for name in (0..20).map(|number| number.to_string()) {
        set.insert(&name, &Factory::from_transport(cluster.clone())).unwrap();
        views.push(fleet.cluster(&name).unwrap());
        cluster.settle().await;
        set.remove(&name);
    }
    pass(&cluster, SECOND).await;
    assert_eq!((tasks(), Arc::strong_count(&cluster)), (before, 1));
}

type Named = (&'static str, Result<Factory, Error>);

struct Answers(mpsc::UnboundedReceiver<Result<ProvidedClusters, Error>>);

#[async_trait]
impl ClusterProvider for Answers {
    async fn next(&mut self) -> Result<ProvidedClusters, Error> {
        self.0.recv().await.expect("the test has ended")
    }
}

#[tokio::test(start_paused = true)]
async fn a_providers_errors_remove_nothing_and_each_cluster_has_its_own_status() {
    let ((set, fleet), up, down) = (fleet(), cluster_with(&["a/1"]), FakeCluster::new());
    down.fail(Fault::unreachable());
    set.insert("manual", &up.factory()).unwrap();
    let ((answers, receiver), informer) = (mpsc::unbounded_channel(), fleet.informer(pods()));
    let provider = set.follow(Answers(receiver));
    let broken = || Error::new(ErrorKind::Invalid, "broken");
    let answer = async |clusters: Result<Vec<Named>, Error>| {
        let named = |(name, factory): (&str, _)| (name.to_owned(), factory);
        answers.send(clusters.map(|it| it.into_iter().map(named).collect())).unwrap();
        pass(&up, SECOND).await;
        let line = |it: &ClusterStatus| {
            format!(
                "{} {} {} {}",
                it.name(),
                it.is_synced(),
                it.last_error().is_some(),
                it.config_error().is_some()
            )
        };
        fleet.cluster_statuses().iter().map(line).collect::<Vec<_>>()
    };
    let first =
        vec![("bad", Err(broken())), ("down", Ok(down.factory())), ("up", Ok(up.factory()))];
    let expected = [
        "bad false false true",
        "down false true false",
        "manual true false false",
        "up true false false",
    ];
    assert_eq!(answer(Ok(first)).await, expected);
    provider.loaded().await.unwrap();
    assert_eq!(answer(Err(broken())).await, expected);
    assert_eq!(provider.error().unwrap().message(), "broken");

    let next = vec![("manual", Ok(down.factory())), ("up", Err(broken()))];
    assert_eq!(answer(Ok(next)).await, ["manual true false false", "up true false true"]);
    assert_eq!(
        provider.error().unwrap().message(),
        "the set has other clusters with the names [\"manual\"]"
    );
    assert_eq!(answer(Ok(vec![])).await, ["manual true false false"]);
    assert_eq!(informer.store().keys(), ["manual|a/1"]);

    drop((set, fleet, informer));
    answers.closed().await;
}

#[tokio::test(start_paused = true)]
async fn a_provider_leaves_anothers_cluster_alone_and_takes_its_name_once_that_is_free() {
    let ((set, _fleet), cluster) = (fleet(), FakeCluster::new());
    let (answers, receiver) = mpsc::unbounded_channel();
    let provider = set.follow(Answers(receiver));
    let answer = async |entry: Option<Result<Factory, Error>>| {
        answers.send(Ok(entry.map(|it| ("c".to_owned(), it)).into_iter().collect())).unwrap();
        pass(&cluster, SECOND).await;
    };
    answer(Some(Err(Error::new(ErrorKind::Invalid, "broken")))).await;
    set.insert("c", &cluster.factory()).unwrap();
    answer(None).await;
    assert_eq!(set.names(), ["c"]);

    answer(Some(Ok(cluster.factory()))).await;
    assert!(provider.error().is_some() && set.remove("c"));
    pass(&cluster, 2 * SECOND).await;
    assert_eq!((set.names(), provider.error().is_none()), (vec!["c".to_owned()], true));
}
