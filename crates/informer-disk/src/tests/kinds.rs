//! Each kind of value, of informer and of factory.

use futures_util::stream;
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Deserialize)]
struct Slim {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    v: String,
}

/// The objects that a run has before the server answers. It hears nothing more when that happens.
async fn after_restart<T: Send + Sync + 'static>(
    scene: &Scene,
    resource: impl Fn() -> Resource<T>,
) -> Vec<Object<T>> {
    let first = scene.factory();
    let before = first.informer(resource());
    scene.run_once(first, resource()).await;
    scene.cluster.fail(Fault::unreachable());
    scene.cluster.expire_history();
    let informer = scene.factory().informer(resource());
    informer.readable().await.unwrap();
    let (saved, mut events) = (informer.store().list(), informer.events());
    assert_eq!(events.drain().len(), saved.len());
    scene.cluster.heal();
    informer.synced().await.unwrap();
    assert_eq!(changes(&mut events), ["Synced"]);
    if before.is_synced() {
        assert!(
            saved.iter().map(Object::header).eq(before.store().list().iter().map(Object::header))
        );
    }
    saved
}

#[tokio::test(start_paused = true)]
async fn whole_slim_packed_metadata_and_transformed_values_come_back() {
    let scene = Scene::with(&[]);
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "7", "controller": true});
    let metadata = json!({
        "namespace": "n", "name": "a", "labels": {"app": "web"}, "annotations": {"note": "é"},
        "ownerReferences": [owner], "finalizers": ["ex.io/wait"],
    });
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"v": "7"}});
    scene.cluster.put(map);
    scene.cluster.delete("configmaps", "n/a");
    let stored = scene.cluster.get("configmaps", "n/a").unwrap();

    let whole = after_restart(&scene, maps).await;
    assert!(*whole[0] == stored && whole[0].header().is_deleting());
    assert_eq!(after_restart(&scene, || maps().decode_as::<Slim>()).await[0].data.v, "7");
    assert_eq!(after_restart(&scene, || maps().packed()).await[0].decode().unwrap(), stored);
    let metadata = after_restart(&scene, || maps().metadata_only()).await;
    assert_eq!(metadata[0].annotation("note"), Some("é"));
    let transformed = || maps().decode_as::<Slim>().transform(|slim| slim.data.v.repeat(2));
    assert_eq!(*after_restart(&scene, transformed).await[0], "77");
    let of_packed = || maps().packed().transform(|packed| packed.json().unwrap().len());
    assert!(*after_restart(&scene, of_packed).await[0] > 100);
}

#[tokio::test(start_paused = true)]
async fn a_type_that_has_gained_a_field_gets_its_value_from_the_saved_object() {
    let scene = Scene::with(&["n/a"]);
    scene.run_once(scene.factory(), maps().decode_as::<serde::de::IgnoredAny>()).await;
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=0"]);
}

#[tokio::test(start_paused = true)]
async fn the_option_on_one_resource_saves_that_informer_alone() {
    let scene = Scene::with(&["n/a"]);
    let factory = scene.cluster.factory();
    factory.informer(Resource::<Value>::new("v1", "pods")).synced().await.unwrap();
    scene.run_once(factory, maps().save_to(scene.dir.path()).packed()).await;
    assert_eq!(scene.files().len(), 1);
    let resource = maps().save_to(scene.dir.path());
    assert_eq!(scene.offline(scene.cluster.factory(), resource).await, ["n/a=0"]);
}

#[tokio::test(start_paused = true)]
async fn each_namespace_of_a_set_is_saved_alone_and_one_that_leaves_is_removed() {
    let scene = Scene::with(&["m/a", "n/a", "o/a"]);
    let (set, factory) = (NamespaceSet::new(["m", "n", "o"]), scene.factory());
    factory.informer(maps().namespace_set(&set)).synced().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(scene.files().len(), 3);
    set.remove("o");
    factory.shutdown().await;
    assert_eq!(scene.files().len(), 2);
    let resource = maps().namespaces(["n", "o"]);
    assert_eq!(scene.offline(scene.factory(), resource).await, ["n/a=0"]);
}

#[tokio::test(start_paused = true)]
async fn a_fleet_answers_for_a_cluster_that_is_down_and_saves_a_replaced_one_apart() {
    let [east, west, other] = [["n/e"], ["n/w"], ["n/o"]].map(|keys| Scene::with(&keys));
    let start = || {
        let set = ClusterSet::new();
        let fleet = Factory::from_cluster_set(&set).save_to(east.dir.path());
        set.insert("east", &east.cluster.factory()).unwrap();
        set.insert("../west", &west.cluster.factory()).unwrap();
        (set, fleet.informer(maps()), fleet)
    };
    let (set, informer, fleet) = start();
    informer.synced().await.unwrap();
    sleep(SECOND).await;
    set.insert("../west", &other.cluster.factory()).unwrap();
    other.cluster.settle().await;
    assert_eq!(values(&informer), ["../west|n/o=0", "east|n/e=0"]);
    fleet.shutdown().await;
    assert_eq!(east.files().len(), 3);

    west.cluster.fail(Fault::unreachable());
    let (_, informer, _fleet) = start();
    informer.readable().await.unwrap();
    informer.cluster("east").synced().await.unwrap();
    assert_eq!(values(&informer), ["../west|n/w=0", "east|n/e=0"]);
    assert!(informer.cluster("../west").status().saved_age().is_some());
    assert!(informer.cluster("east").status().saved_age().is_none());
}

#[tokio::test(start_paused = true)]
async fn names_are_resolved_and_every_type_is_read_while_the_server_is_down() {
    let scene = Scene::with(&["n/a"]);
    let factory = scene.factory();
    factory.discovering().spawn().synced().await.unwrap();
    let catalog = factory.discovery().catalog().await.unwrap();
    factory.shutdown().await;
    sleep(SECOND).await;

    for fault in [Fault::unreachable(), Fault::hang()] {
        scene.cluster.fail(fault);
        let (factory, start) = (scene.factory(), tokio::time::Instant::now());
        assert_eq!(factory.discovery().resolve("cm").await.unwrap().plural(), "configmaps");
        assert!(start.elapsed() < SECOND);
        assert_eq!(factory.discovery().catalog().await.unwrap().resources(), catalog.resources());
        let fleet = Factory::from_clusters([("east", scene.cluster.factory())]).unwrap();
        fleet.save_to(scene.dir.path()).discovery().resolve("cm").await.unwrap();

        let types = factory.discovering().spawn();
        let mut events = types.events();
        sleep(SECOND).await;
        let mut heard: Vec<_> = events.drain().iter().map(ToString::to_string).collect();
        heard.retain(|line| !line.contains("Error"));
        assert_eq!(heard.len(), 2, "{heard:?}");
        assert!(heard.iter().any(|line| line.contains("Added n/a (initial)")), "{heard:?}");
        assert!(!types.is_synced());
        scene.cluster.heal();
        types.synced().await.unwrap();
        factory.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_answers_comes_before_its_saved_discovery() {
    let scene = Scene::with(&[]);
    let widgets = |version| ApiResource::new(version, "widgets", "Widget", ResourceScope::Cluster);
    scene.cluster.install(widgets("ex.io/v1beta1"));
    scene.factory().discovery().resolve("widgets").await.unwrap();
    sleep(SECOND).await;
    scene.cluster.install(widgets("ex.io/v1"));
    scene.cluster.uninstall_version("widgets", "v1beta1");
    assert_eq!(scene.factory().discovery().resolve("widgets").await.unwrap().version(), "v1");
}

/// Lists these values, or fails if there are none.
pub(super) struct Values<T>(pub(super) Vec<(&'static str, T)>);

#[async_trait]
impl<T: Clone + Send + Sync + 'static> ListWatch for Values<T> {
    type Value = T;

    async fn list(&self, _: ListRequest) -> Result<List<T>, Error> {
        self.0.first().ok_or_else(|| Error::new(ErrorKind::Transport, "down"))?;
        let item = |(key, value)| Item::new(Header::new(key).with_resource_version("1"), value);
        Ok(List::new(self.0.iter().cloned().map(item), "1"))
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<T>, Error> {
        Ok(Watch::new(stream::pending()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_watch_of_your_own_is_saved_as_json_and_a_changed_type_starts_cold() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Flag {
        on: bool,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Grown {
        on: bool,
        since: Option<u32>,
    }
    async fn run<T>(dir: &TempDir, values: Vec<(&'static str, T)>) -> (Informer<T>, Vec<Event<T>>)
    where
        T: Clone + Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        let informer = Informer::builder(Values(values)).name("flags").save_to(dir.path()).spawn();
        let mut events = informer.events();
        sleep(SECOND).await;
        let heard = changes(&mut events);
        informer.stop();
        informer.stopped().await;
        (informer, heard)
    }
    let (dir, on) = (TempDir::new().unwrap(), || Flag { on: true });
    run(&dir, vec![("a", on()), ("b", on())]).await;
    assert!(run::<Flag>(&dir, vec![]).await.0.store().get("b").unwrap().on);
    let heard = run(&dir, vec![("a", on())]).await.1;
    assert_eq!(heard[2..], ["Deleted b (relist)", "Synced"]);

    let status = run::<Grown>(&dir, vec![]).await.0.status();
    assert_eq!(status.objects(), 0);
    assert!(status.storage_error().unwrap().message().contains("does not fit"));
}

#[tokio::test(start_paused = true)]
async fn a_polled_value_that_changed_while_the_program_was_down_is_replaced() {
    let dir = TempDir::new().unwrap();
    for value in [1, 2] {
        let polling = Polling::new(HOUR, move || async move { Ok([("a", value)]) });
        let informer = Informer::builder(polling).name("polled").save_to(dir.path()).spawn();
        informer.synced().await.unwrap();
        assert_eq!(informer.status().sources()[0].saved_age_at_start().is_some(), value == 2);
        assert_eq!(*informer.store().get("a").unwrap(), value);
        informer.stop();
        informer.stopped().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_just_after_a_replacement_saves_no_object_under_the_new_server() {
    let [old, new] = [["n/old"], ["n/new"]].map(|keys| Scene::with(&keys));
    let start = |scene: &Scene| {
        let set = ClusterSet::new();
        set.insert("east", &scene.cluster.factory()).unwrap();
        (Factory::from_cluster_set(&set).save_to(old.dir.path()), set)
    };
    let (fleet, set) = start(&old);
    fleet.informer(maps()).synced().await.unwrap();
    set.insert("east", &new.cluster.factory()).unwrap();
    fleet.shutdown().await;
    assert_eq!(new.offline(start(&new).0, maps()).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_saved_type_stays_while_the_server_cannot_say_whether_it_serves_it() {
    let scene = Scene::with(&[]);
    scene.cluster.install(ApiResource::new(
        "ex.io/v1",
        "widgets",
        "Widget",
        ResourceScope::Cluster,
    ));
    scene
        .cluster
        .put(json!({"apiVersion": "ex.io/v1", "kind": "Widget", "metadata": {"name": "w"}}));
    let factory = scene.factory();
    factory.discovering().spawn().synced().await.unwrap();
    factory.shutdown().await;
    sleep(SECOND).await;

    /// The server has just started: discovery lacks the custom group, whose requests fail.
    struct Starting(FakeCluster, FakeCluster);
    #[async_trait]
    impl Transport for Starting {
        async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
            match request.to_string().contains("ex.io") {
                true => Err(Error::new(ErrorKind::Transport, "not yet")),
                false => self.1.send(request).await,
            }
        }

        fn identity(&self) -> Option<String> {
            self.0.identity()
        }
    }
    let starting = Factory::from_transport(Starting(scene.cluster.clone(), FakeCluster::new()));
    let mut events = starting.save_to(scene.dir.path()).discovering().spawn().events();
    sleep(60 * SECOND).await;
    let heard: Vec<_> = events.drain().iter().map(ToString::to_string).collect();
    assert!(heard.iter().any(|line| line.contains("Added w (initial)")), "{heard:?}");
    assert!(!heard.iter().any(|line| line.contains("Deleted w")), "{heard:?}");
}
