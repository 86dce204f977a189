//! The discovering factory, as types come, change and go.

use super::*;

/// A cluster that serves widgets at these versions and has one widget, and a subscriber that has
/// received its initial events.
async fn running<T: Send + Sync + 'static>(
    versions: &[&str],
    set_up: impl FnOnce(&Factory) -> DiscoveringBuilder<T>,
) -> (FakeCluster, DiscoveringFactory<T>, ResourceEvents<T>) {
    let cluster = FakeCluster::new();
    cluster.put(definition(versions));
    cluster.put(widget(versions[0], "a/one"));
    let all = set_up(&cluster.factory()).spawn();
    let mut events = all.events();
    // A watch that is closed in its first second counts as a failure.
    pass(&cluster, 2 * SECOND).await;
    assert_eq!(heard(&mut events), ["widgets: Added a/one (initial)", "widgets: Synced", "Synced"]);
    (cluster, all, events)
}

const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

#[tokio::test(start_paused = true)]
async fn every_type_that_can_be_listed_and_watched_gets_one_metadata_watch() {
    let cluster = FakeCluster::new();
    cluster.install(widgets("v1").with_verbs(["get", "list"]));
    cluster.put(pod("a/web"));
    cluster.put(object("apps/v1", "Deployment", "a/web"));
    let factory = cluster.factory();
    let all = factory.discovering().spawn();
    let mut events = all.events();
    all.synced().await.unwrap();

    let served = factory.discovery().catalog().await.unwrap();
    assert_eq!(all.informers().len(), served.resources().len() - 1);
    assert_eq!(cluster.open_watches().len(), all.informers().len() + 1, "and one on CRDs");
    assert!(cluster.open_watches().iter().all(Collection::is_metadata_only));
    assert_eq!(all.informer("deploy").unwrap().store().keys(), ["a/web"]);
    let error = all.informer("widgets").unwrap_err().to_string();
    assert_eq!(error, "widgets.example.com is not watched: it cannot be, or was not chosen");
    let mut heard = changes(&mut events);
    heard.sort();
    assert_eq!(heard, ["deployments.apps: Added a/web (initial)", "pods: Added a/web (initial)"]);
}

#[tokio::test(start_paused = true)]
async fn the_informers_take_the_defaults_of_the_factory_but_the_crd_watch_does_not() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory().namespace("a").labels("app=web").fields("metadata.name!=x");
    let all = custom(&factory.resync_every(10 * SECOND, Resync::FromCache)).spawn();
    let mut events = all.events();
    cluster.settle().await;
    cluster.put(definition(&["v1"]));
    for (key, app) in [("a/one", "web"), ("a/two", "db"), ("a/x", "web"), ("b/one", "web")] {
        let mut widget = widget("v1", key);
        widget["metadata"]["labels"] = json!({"app": app});
        cluster.put(widget);
    }
    pass(&cluster, 15 * SECOND).await;
    assert_eq!(
        changes(&mut events),
        ["widgets: Added a/one (initial)", "widgets: Modified a/one (resync)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_type_that_goes_leaves_nothing_behind_and_can_come_back() {
    let (cluster, all, mut events) = running(&["v1"], custom).await;
    let old = all.informer("wg").unwrap();
    let mut old_events = old.events();
    old_events.drain();
    cluster.hold_events_of("widgets");
    cluster.put(definition(&[]));
    cluster.settle().await;
    assert_eq!(changes(&mut events).len(), 1);
    assert_eq!(old_events.drain().iter().filter(|event| event.key().is_some()).count(), 1);
    assert!(old_events.recv().await.is_none() && old.is_stopped() && old.store().is_empty());
    assert!(matches!(old.store().lookup("a/one"), Lookup::Unknown(Unknown::NotWatched)));
    assert_eq!(all.informer("widgets").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(watches(&cluster), [CRDS]);

    cluster.take_requests();
    pass(&cluster, 10 * MINUTE).await;
    assert!(!cluster.requests().iter().any(|request| request.to_string().contains("example.com")));
    assert_eq!(heard(&mut events), NOTHING);

    cluster.put(definition(&["v1"]));
    cluster.settle().await;
    assert_eq!(heard(&mut events), ["widgets: Added a/one (initial)", "widgets: Synced"]);
    assert!(old.is_stopped() && !all.informer("widgets").unwrap().is_stopped());
}

#[tokio::test(start_paused = true)]
async fn the_remaining_objects_of_a_type_that_goes_are_deleted_as_unwatched() {
    let (cluster, _all, mut events) =
        running(&["v1"], |factory| custom(factory).source(CrdResources::new(factory))).await;
    cluster.put(definition(&[]));
    cluster.settle().await;
    assert_eq!(heard(&mut events), ["widgets: Deleted a/one (unwatched)"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_preferred_version_is_no_event_for_metadata() {
    let (cluster, all, mut events) = running(&["v1beta1"], custom).await;
    let (informer, mut set) = (all.informer("widgets").unwrap(), all.changes());
    let old = widgets("v1beta1").with_short_names(["wg"]);
    assert_eq!(set.recv().await, Some(ResourceChange::Added(old.clone())));
    cluster.put(definition(&["v1beta1", "v1"]));
    cluster.settle().await;
    assert_eq!(heard(&mut events), NOTHING);
    assert_eq!(
        set.recv().await,
        Some(ResourceChange::Changed { old, new: widgets("v1").with_short_names(["wg"]) })
    );
    let open = cluster.open_watches();
    let open: Vec<_> = open.iter().map(Collection::api_version).collect();
    assert_eq!(open, ["apiextensions.k8s.io/v1", "example.com/v1"]);

    cluster.put(widget("v1", "a/two"));
    cluster.settle().await;
    let [ResourceEvent::Of { resource, .. }] = &events.drain()[..] else { panic!("not one event") };
    assert_eq!(resource.version(), "v1");
    assert_eq!(informer.store().keys(), ["a/one", "a/two"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_preferred_version_modifies_whole_objects() {
    let (cluster, _all, mut events) =
        running(&["v1beta1"], |factory| custom(factory).whole_objects::<Value>()).await;
    cluster.put(definition(&["v1"]));
    cluster.settle().await;
    let heard = events.drain();
    let [ResourceEvent::Of { event: Event::Modified { old, new, cause }, .. }] = &heard[..] else {
        panic!("{heard:?}")
    };
    assert_eq!([&old["apiVersion"], &new["apiVersion"]], ["example.com/v1beta1", "example.com/v1"]);
    assert_eq!(*cause, Cause::Relist);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_goes_long_before_the_next_poll_deletes_nothing() {
    let polled =
        |factory: &Factory| custom(factory).source(ServedResources::new(factory, 5 * MINUTE));
    let (cluster, all, mut events) = running(&["v1beta1"], polled).await;
    cluster.put(widget("v1beta1", "a/gone"));
    cluster.settle().await;
    assert_eq!(changes(&mut events), ["widgets: Added a/gone (watch)"]);
    cluster.put(definition(&["v1"]));
    cluster.put(widget("v1", "a/new"));
    cluster.delete("widgets", "a/gone");
    pass(&cluster, 4 * MINUTE).await;
    assert_eq!(changes(&mut events), NOTHING);
    let status = all.informer("widgets").unwrap().status();
    assert_eq!(
        status.last_error().unwrap().message(),
        "the server has widgets, but no longer in example.com/v1beta1"
    );

    pass(&cluster, MINUTE + 2 * SECOND).await;
    assert_eq!(
        changes(&mut events),
        ["widgets: Deleted a/gone (relist)", "widgets: Added a/new (relist)"]
    );
    assert_eq!(names(&all), ["widgets v1"]);
}

#[tokio::test(start_paused = true)]
async fn every_served_version_can_have_an_informer() {
    let (cluster, all, mut events) =
        running(&["v1"], |factory| custom(factory).every_version()).await;
    cluster.put(definition(&["v1", "v2"]));
    cluster.settle().await;
    assert_eq!(names(&all), ["widgets v1", "widgets v2"]);
    assert_eq!(changes(&mut events), ["widgets: Added a/one (initial)"]);
    let first = all.informer("widgets.v1.example.com").unwrap();
    let second = all.informer_for(&widgets("v2")).unwrap();
    cluster.put(definition(&["v2"]));
    cluster.settle().await;
    assert!(first.is_stopped() && first.store().is_empty());
    assert_eq!(second.store().keys(), ["a/one"]);
}

#[tokio::test(start_paused = true)]
async fn a_type_that_comes_back_with_another_scope_between_two_polls_is_followed() {
    let polled = |factory: &Factory| {
        custom(&factory.clone().namespace("a")).source(ServedResources::new(factory, MINUTE))
    };
    let (cluster, _all, mut events) = running(&["v1"], polled).await;
    cluster.uninstall("widgets");
    cluster.install(ApiResource::new(
        "example.com/v1",
        "widgets",
        "Widget",
        ResourceScope::Cluster,
    ));
    cluster.put(widget("v1", "big"));
    pass(&cluster, MINUTE + SECOND).await;
    assert_eq!(
        changes(&mut events),
        ["widgets: Deleted a/one (watch)", "widgets: Added big (initial)"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_set_of_namespaces_is_followed_at_the_current_version() {
    let set = NamespaceSet::new(["a"]);
    let (cluster, _all, mut events) =
        running(&["v1beta1"], |factory| custom(&factory.clone().namespace_set(&set))).await;
    cluster.put(definition(&["v1"]));
    cluster.put(widget("v1", "b/two"));
    cluster.settle().await;
    set.insert("b");
    set.remove("a");
    cluster.settle().await;
    assert_eq!(
        changes(&mut events),
        ["widgets: Deleted a/one (unwatched)", "widgets: Added b/two (initial)"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_index_covers_present_and_future_types() {
    let cluster = FakeCluster::new();
    cluster.put(pod("a/web"));
    cluster.put(pod("b/db"));
    let all = cluster.factory().discovering().spawn();
    cluster.settle().await;
    let reader = all.clone();
    let by_name = all.index(move |resource, object| {
        assert!(
            reader.catalog().resolve(&resource.to_string()).is_ok()
                || resource.plural() == "widgets"
        );
        [object.key().name().to_owned()]
    });
    let found = || -> Vec<_> {
        by_name.get("web").iter().map(|(of, object)| format!("{of} {}", object.key())).collect()
    };
    assert_eq!(found(), ["pods a/web"]);
    cluster.put(definition(&["v1"]));
    cluster.put(widget("v1", "c/web"));
    cluster.settle().await;
    assert_eq!(found(), ["pods a/web", "widgets.example.com c/web"]);
    assert_eq!(keys(&by_name.of(&widgets("v1")).unwrap().get("web")), ["c/web"]);
    cluster.put(definition(&[]));
    cluster.settle().await;
    assert_eq!(found(), ["pods a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_of_the_set_hears_that_an_informer_was_replaced() {
    let (cluster, all, _events) = running(&["v1"], custom).await;
    let (mut set, resource) = (all.changes(), widgets("v1").with_short_names(["wg"]));
    assert_eq!(set.recv().await, Some(ResourceChange::Added(resource.clone())));
    for versions in [&[][..], &["v1"], &[], &["v1"]] {
        cluster.put(definition(versions));
        cluster.settle().await;
    }
    assert_eq!(set.recv().await, Some(ResourceChange::Removed(resource.clone())));
    assert_eq!(set.recv().await, Some(ResourceChange::Added(resource)));
    all.stop();
    assert_eq!(set.recv().await, None);
}

#[tokio::test(start_paused = true)]
async fn its_catalog_follows_the_source_with_no_request() {
    let (cluster, all, _events) =
        running(&["v1"], |factory| custom(factory).source(CrdResources::new(factory))).await;
    cluster.put(definition(&["v1", "v2"]));
    cluster.settle().await;
    assert_eq!(all.catalog().resolve("wg").unwrap().api_version(), "example.com/v2");
    assert_eq!(all.catalog().resolve_kind("example.com/v1", "Widget").unwrap().plural(), "widgets");
    assert!(cluster.requests().iter().all(|request| request.verb() != Verb::Discover));
}

#[tokio::test(start_paused = true)]
async fn a_resync_reaches_every_type() {
    let (cluster, all, mut events) = running(&["v1"], custom).await;
    cluster.hold_events();
    cluster.put(widget("v1", "a/two"));
    all.resync(Resync::FromServer).await.unwrap();
    assert_eq!(
        heard(&mut events),
        ["widgets: Added a/two (relist)", "widgets: Modified a/one (resync)"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_sync_names_the_types_that_are_refused_and_the_rest_runs() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::forbidden().resource("secrets"));
    cluster.fail(Fault::forbidden().resource("roles"));
    let all = cluster.factory().discovering().spawn();
    let handler = all.on_event(drop);
    let expected = "not every informer synced: cannot list secrets: forbidden (HTTP 403); \
        cannot list roles.rbac.authorization.k8s.io: forbidden (HTTP 403)";
    cluster.settle().await;
    tokio::time::sleep(10 * SECOND).await;
    assert_eq!(all.synced().await.unwrap_err().to_string(), expected);
    assert_eq!(handler.synced().await.unwrap_err().to_string(), expected);
    assert!(!all.is_synced() && all.informer("pods").unwrap().is_synced());
    cluster.heal();
    cluster.settle().await;
    handler.synced().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn three_hundred_types_start_at_a_steady_pace() {
    let cluster = FakeCluster::new();
    for n in 0..300 {
        cluster.install(ApiResource::new(
            "example.com/v1",
            &format!("t{n}s"),
            &format!("T{n}"),
            ResourceScope::Cluster,
        ));
    }
    let all = custom(&cluster.factory()).spawn();
    all.synced().await.unwrap();
    assert_eq!(all.informers().len(), 300);
    let requests = cluster.requests();
    let starts: Vec<_> =
        requests.iter().filter(|each| each.verb() == Verb::Stream).map(Request::at).collect();
    assert_eq!(starts.len(), 301);
    assert!(
        starts.windows(72).all(|run| run[71] - run[0] >= SECOND),
        "20 at once, then 50 a second"
    );
}

#[tokio::test(start_paused = true)]
async fn it_runs_while_its_factory_or_a_subscriber_needs_it() {
    let cluster = FakeCluster::new();
    cluster.install(widgets("v1"));
    let factory = cluster.factory();
    custom(&factory).spawn();
    cluster.settle().await;
    assert_eq!(watches(&cluster), [CRDS, "widgets.example.com"]);
    drop(factory);
    cluster.settle().await;
    assert_eq!(watches(&cluster), NOTHING);

    let handler = custom(&cluster.factory()).spawn().on_event(drop);
    handler.synced().await.unwrap();
    assert_eq!(watches(&cluster), [CRDS, "widgets.example.com"]);
    handler.remove();
    cluster.settle().await;
    assert_eq!(watches(&cluster), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_resync_goes_ahead_unawaited_and_a_stop_frees_the_stores() {
    let (cluster, held) = (FakeCluster::new(), std::sync::Arc::new(()));
    cluster.install(widgets("v1"));
    cluster.put(widget("v1", "a/one"));
    let (factory, witness) = (cluster.factory(), std::sync::Arc::downgrade(&held));
    let all = custom(&factory).transform(move |_| witness.upgrade()).spawn();
    let mut events = all.events();
    cluster.settle().await;
    events.drain();
    drop(all.resync(Resync::FromCache));
    assert_eq!(heard(&mut events), ["widgets: Modified a/one (resync)"]);
    assert_eq!(std::sync::Arc::strong_count(&held), 2);
    all.stop();
    drop((all, events));
    cluster.settle().await;
    assert_eq!(std::sync::Arc::strong_count(&held), 1);
}
