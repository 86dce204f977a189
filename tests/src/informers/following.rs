//! Lists, watches, resyncs and relists.

use informer_http::{ErrorKind, ListMode, Resync, builtin};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace as NamespaceObject};
use tokio::sync::mpsc;

use super::*;
use crate::rig::{Proxy, eventually};

#[tokio::test]
async fn existing_objects_appear_and_changes_reach_handlers_and_cache() {
    for scene in Scene::on_both().await {
        scene.create("a", "1", json!({})).await;
        let informer = scene.factory.informer(configmaps());
        let (store, mut events) = (informer.store(), informer.events());
        let (tell, mut told) = mpsc::unbounded_channel();
        let (added, modified) = (tell.clone(), tell.clone());
        informer.on_added(move |new| _ = added.send(format!("added {}", value(new))));
        informer.on_modified(move |old, new| {
            _ = modified.send(format!("{} to {}", value(old), value(new)))
        });
        informer.on_deleted(move |last| _ = tell.send(format!("deleted {}", value(last))));
        let mut step = async |event: &[&str], handled: &str, cached: &[&str]| {
            expect(&mut events, event).await;
            assert_eq!(told.recv().await.unwrap(), handled);
            assert_eq!(contents(&store), cached);
        };
        step(&["+a=1 initial", "synced"], "added 1", &["a=1"]).await;

        scene.create("b", "2", json!({})).await;
        step(&["+b=2 watch"], "added 2", &["a=1", "b=2"]).await;
        scene.set("a", "3").await;
        step(&["~a=1>3 watch"], "1 to 3", &["a=3", "b=2"]).await;
        scene.delete("b").await;
        step(&["-b=2 watch"], "deleted 2", &["a=3"]).await;

        let mut expected = scene.admin.get(&scene.namespace.path("configmaps/a")).await;
        expected["metadata"].as_object_mut().unwrap().remove("managedFields").unwrap();
        assert_eq!(*store.get(scene.key("a")).unwrap(), expected);
        assert!(informer.status().last_error().is_none());
    }
}

#[tokio::test]
async fn the_version_advances_with_each_change() {
    for scene in Scene::on_both().await {
        let informer = scene.factory.informer(configmaps());
        let mut events = informer.events();
        expect(&mut events, &["synced"]).await;
        let mut before: u64 = informer.resource_version().unwrap().parse().unwrap();
        for name in ["a", "b"] {
            let written: u64 = version(&scene.create(name, "1", json!({})).await).parse().unwrap();
            expect(&mut events, &[&format!("+{name}=1 watch")]).await;
            let now = informer.resource_version().unwrap().parse().unwrap();
            assert!(before < written && written <= now, "{before}, {written}, {now}");
            before = now;
        }
    }
}

#[tokio::test]
async fn a_periodic_resync_on_a_quiet_cluster_fires_modified() {
    for (mode, lists) in [(Resync::FromCache, 0..=0), (Resync::FromServer, 2..=u64::MAX)] {
        let scene = Scene::on(Server::cached()).await;
        scene.create("a", "1", json!({})).await;
        let informer =
            scene.factory.resync_every(Duration::from_millis(200), mode).informer(configmaps());
        let expected = ["+a=1 initial", "synced", "~a=1>1 resync", "~a=1>1 resync"];
        expect(&mut informer.events(), &expected).await;
        assert!(lists.contains(&informer.status().relists()));
        assert_eq!(contents(&informer.store()), ["a=1"]);
    }
}

#[tokio::test]
async fn a_forced_resync_has_queued_its_events_when_it_returns() {
    for scene in Scene::on_both().await {
        scene.create("listed", "1", json!({})).await;
        let informer = scene.factory.informer(configmaps());
        let mut events = informer.events();
        expect(&mut events, &["+listed=1 initial", "synced"]).await;
        scene.create("watched", "2", json!({})).await;
        expect(&mut events, &["+watched=2 watch"]).await;
        for (mode, relists) in [(Resync::FromCache, 0), (Resync::FromServer, 1)] {
            informer.resync(mode).await.unwrap();
            let heard: Vec<_> = events.drain().iter().filter_map(show).collect();
            assert_eq!(heard, ["~listed=1>1 resync", "~watched=2>2 resync"]);
            assert_eq!(informer.status().relists(), relists);
        }
    }
}

#[tokio::test]
async fn selectors_filter_and_leaving_one_is_a_deletion() {
    for scene in Scene::on_both().await {
        scene.create("a", "1", json!({"app": "web"})).await;
        scene.create("b", "2", json!({"app": "db"})).await;
        let resources = [
            configmaps().labels("app in (web)"),
            configmaps().fields("metadata.name!=a"),
            configmaps().name("a"),
            configmaps().name("a,metadata.name=a"),
        ];
        let informers = resources.map(|resource| scene.factory.informer(resource));
        let [mut labelled, mut fielded, mut named, mut odd] =
            informers.each_ref().map(|i| i.events());
        expect(&mut labelled, &["+a=1 initial", "synced"]).await;
        expect(&mut fielded, &["+b=2 initial", "synced"]).await;
        expect(&mut named, &["+a=1 initial", "synced"]).await;
        expect(&mut odd, &["synced"]).await;

        scene.patch("b", json!({"metadata": {"labels": {"app": "web"}}})).await;
        scene.patch("a", json!({"metadata": {"labels": {"app": "db"}}})).await;
        expect(&mut labelled, &["+b=2 watch", "-a=1 watch"]).await;
        expect(&mut fielded, &["~b=2>2 watch"]).await;
        expect(&mut named, &["~a=1>1 watch"]).await;
        let cached = informers.each_ref().map(|informer| contents(&informer.store()).join(" "));
        assert_eq!(cached, ["b=2", "b=2", "a=1", ""]);
    }
}

#[tokio::test]
async fn two_subscribers_cost_one_watch_which_closes_on_shutdown() {
    for scene in Scene::on_both().await {
        let mut streams = [(); 2].map(|()| scene.factory.informer(configmaps()).events());
        scene.factory.synced().await.unwrap();
        scene.create("a", "1", json!({})).await;
        for events in &mut streams {
            expect(events, &["synced", "+a=1 watch"]).await;
        }
        let open = async || scene.server.open_watches(&scene.user);
        eventually("one watch is open", async || open().await == 1).await;
        let requests = scene.server.requests(&scene.user);
        assert!(requests.iter().filter(|request| request.verb == "list").count() <= 1);

        scene.factory.shutdown().await;
        eventually("the watch is closed", async || open().await == 0).await;
        assert!(streams[0].recv().await.is_none());
    }
}

#[tokio::test]
async fn a_streaming_list_is_tried_once_and_pages_follow_only_where_it_is_lacking() {
    for (scene, has_cache) in Scene::on_both().await.into_iter().zip([true, false]) {
        // With etcd 3.4, only the newest servers stream, and only without their watch cache.
        let streams = !has_cache && matches!(scene.server.minor_version().await, 32 | 34..);
        for name in ["a", "b", "c"] {
            scene.create(name, "1", json!({})).await;
        }
        let factory = scene
            .factory
            .clone()
            .settings(Settings::default().list_mode(ListMode::Streaming).page_size(2));
        for resource in [configmaps(), configmaps().keep_managed_fields()] {
            let informer = factory.informer(resource);
            informer.synced().await.unwrap();
            assert_eq!(contents(&informer.store()), ["a=1", "b=1", "c=1"]);
            assert!(informer.status().last_error().is_none());
        }
        let requests = scene.server.requests(&scene.user);
        let count =
            |part: &str| requests.iter().filter(|request| request.uri.contains(part)).count();
        let counts = [count("sendInitialEvents"), count("limit=2"), count("continue=")];
        // A newer etcd, from `KUBEBUILDER_ASSETS`, lets a server with a watch cache stream too.
        let may_stream = has_cache && counts[0] == 2;
        assert_eq!(counts, if streams || may_stream { [2, 0, 0] } else { [1, 4, 2] });
    }
}

#[tokio::test]
async fn a_first_list_from_the_servers_cache_converges() {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let settings = Settings::default().list_mode(ListMode::Cached);
    let store = scene.factory.clone().settings(settings).informer(configmaps()).store();
    assert_eq!(value(&store.wait_present(scene.key("a"), PATIENCE).await.unwrap()), "1");
    assert!(scene.server.requests(&scene.user)[0].uri.contains("resourceVersion=0"));
}

#[tokio::test]
async fn an_object_deleted_while_cut_off_yields_one_deleted_after_a_real_410() {
    let server = Server::cached();
    let (admin, proxy) = (server.admin(), Proxy::start(&server).await);
    let (crd, namespace) = (admin.crd().await, admin.namespace().await);
    let path = crd.path(&namespace);
    for name in ["gone", "kept"] {
        admin.create(&path, crd.object(name, json!({"v": "1"}))).await;
    }
    let factory = connect(&proxy.kubeconfig(&server.fresh_admin())).await;
    let informer = factory.informer(Resource::<Value>::new(&crd.api_version(), "widgets"));
    let (mut events, mut everything) = (informer.events(), informer.events());
    expect(&mut events, &["+gone=1 initial", "+kept=1 initial", "synced"]).await;

    proxy.disconnect().await;
    admin.delete(&format!("{path}/gone")).await;
    admin.expire(&crd).await;
    proxy.resume();
    expect(&mut events, &["-gone=1 relist"]).await;
    admin.create(&path, crd.object("later", json!({"v": "2"}))).await;
    expect(&mut events, &["+later=2 watch"]).await;

    assert_eq!(contents(&informer.store()), ["kept=1", "later=2"]);
    let is_410 =
        |event: &Event<Value>| matches!(event, Event::Error(error) if error.code() == Some(410));
    assert!(everything.drain().iter().any(is_410));
}

#[tokio::test]
async fn a_broken_watch_resumes_without_a_relist() {
    for scene in Scene::on_both().await {
        let proxy = Proxy::start(&scene.server).await;
        let factory =
            connect(&proxy.kubeconfig(&scene.user)).await.namespace(&scene.namespace.name);
        let informer = factory.informer(configmaps());
        let mut events = informer.events();
        expect(&mut events, &["synced"]).await;
        proxy.disconnect().await;
        scene.create("a", "1", json!({})).await;
        scene.delete("a").await;
        proxy.resume();
        expect(&mut events, &["+a=1 watch", "-a=1 watch"]).await;
        assert_eq!(informer.status().relists(), 0);
    }
}

#[tokio::test]
async fn k8s_openapi_types_work_in_a_namespace_and_outside_any() {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let maps = scene.factory.informer(builtin!(ConfigMap)).store();
    let namespaces =
        scene.factory.informer(builtin!(NamespaceObject).name(&scene.namespace.name)).store();
    scene.factory.synced().await.unwrap();
    assert_eq!(maps.get(scene.key("a")).unwrap().data.as_ref().unwrap()["v"], "1");
    assert_eq!(namespaces.keys(), [scene.namespace.name.as_str()]);
}

#[tokio::test]
async fn errors_carry_the_verb_the_resource_the_code_and_the_message() {
    let scene = Scene::on(Server::cached()).await;
    let error = scene.factory.informer(configmaps().fields("data.v=1")).synced().await.unwrap_err();
    let target = format!("configmaps in {}", scene.namespace.name);
    assert_eq!((error.kind(), error.code()), (ErrorKind::Invalid, Some(400)));
    assert_eq!((error.verb(), error.target()), (Some("list"), Some(&*target)));
    assert!(error.message().contains("data.v"), "{error}");
}
