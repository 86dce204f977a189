//! Status writes, lists, subresources, dry runs and owner references, on both the real server and
//! the fake cluster.

use informer_controller::Condition;
use informer_fake::{ApiResource, FakeCluster, ResourceScope};
use informer_http::ErrorKind::{Conflict, Invalid, NotFound, Undecodable};
use informer_http::{
    DeleteOptions, Error, ErrorKind, Factory, Key, Object, OnConflict, Resource, Settings, Writer,
    builtin,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::informers::{PATIENCE, connect};
use crate::rig::Server;

#[tokio::test]
async fn a_reconcilers_tools_work_on_the_real_server() {
    let server = Server::cached();
    let (namespace, crd) = (server.admin().namespace().await, server.admin().crd().await);
    let factory = connect(&server.kubeconfig(&server.fresh_admin())).await;
    run(factory, &namespace.name, &crd.api_version()).await;
}

#[tokio::test(start_paused = true)]
async fn a_reconcilers_tools_work_on_the_fake_cluster() {
    let cluster = FakeCluster::new();
    cluster.install(ApiResource::new("a.test/v1", "widgets", "Widget", ResourceScope::Namespaced));
    run(cluster.factory(), "shop", "a.test/v1").await;
}

async fn run(factory: Factory, namespace: &str, api_version: &str) {
    let (factory, key) = (factory.namespace(namespace), Key::namespaced(namespace, "one"));
    let widgets = Resource::new(api_version, "widgets").kind("Widget");
    a_status_lands_only_where_it_was_computed(&factory, widgets.clone(), &key).await;
    a_status_outside_its_wrapper_is_an_error(&factory.writer(widgets, "test"), &key).await;
    conditions_work_on_a_built_in_type(&factory, &key).await;
    a_list_has_pages_and_selectors(&factory, &key).await;
    a_reference_fits_typed_metadata_and_refuses_another_type(&factory, &key).await;
    a_deployment_is_scaled(&factory, &key).await;
    dry_runs_change_nothing_and_an_eviction_deletes(&factory, &key).await;
}

fn kind<T: std::fmt::Debug>(answer: Result<T, Error>) -> ErrorKind {
    answer.unwrap_err().kind()
}

pub(super) fn deployment() -> Value {
    let labels = json!({"a": "b"});
    let spec =
        json!({"containers": [{"name": "web", "image": "i"}, {"name": "log", "image": "i"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}})
}

async fn a_status_lands_only_where_it_was_computed(
    factory: &Factory,
    widgets: Resource<Value>,
    key: &Key,
) {
    #[derive(Debug, Default, Deserialize, Serialize)]
    #[serde(default)]
    struct Slim {
        status: Status,
    }
    #[derive(Debug, Default, Deserialize, Serialize)]
    struct Status {
        ours: Option<u32>,
    }
    let whole = factory.writer(widgets.clone(), "other");
    let slim = factory.writer(widgets.decode_as::<Slim>(), "test");
    let set = async |read: &Object<Slim>, ours| slim.set_status(read, &Status { ours }).await;
    let status = async || whole.get(key).await.unwrap()["status"].clone();
    whole.create(key, &json!({})).await.unwrap();
    let first = slim.get(key).await.unwrap();
    assert!(set(&first, None).await.unwrap().is_none());

    whole.merge_patch_status(key, &json!({"status": {"theirs": 1}})).await.unwrap();
    whole.merge_patch(key, &json!({"spec": {"changed": true}})).await.unwrap();
    let second = set(&first, Some(1)).await.unwrap().unwrap().object().unwrap();
    assert_eq!(status().await, json!({"ours": 1, "theirs": 1}));
    assert_eq!(kind(set(&first, Some(2)).await), Conflict);
    assert_eq!(kind(slim.set_status(&second, &json!({"status": {"ours": 2}})).await), Invalid);
    set(&second, None).await.unwrap();
    assert_eq!(status().await, json!({"theirs": 1}));

    whole.delete(key, DeleteOptions::new()).await.unwrap();
    assert_eq!(kind(set(&first, Some(3)).await), NotFound);
    whole.create(key, &json!({})).await.unwrap();
    assert_eq!((kind(set(&first, Some(3)).await), status().await), (NotFound, Value::Null));
}

async fn a_status_outside_its_wrapper_is_an_error(widgets: &Writer<Value>, key: &Key) {
    for body in
        [json!({"ready": true}), json!({"status": "Ready"}), json!({"metadata": {}, "a": 1})]
    {
        assert_eq!(kind(widgets.merge_patch_status(key, &body).await), Invalid, "{body}");
        assert_eq!(kind(widgets.apply_status(key, &body, OnConflict::Force).await), Invalid);
    }
    let outside = json!([{"op": "add", "path": "/ready", "value": true}]);
    assert_eq!(kind(widgets.json_patch_status(key, &outside).await), Invalid);
    // An apply with no status gives up its fields.
    widgets.apply_status(key, &json!({}), OnConflict::Force).await.unwrap();
}

async fn conditions_work_on_a_built_in_type(factory: &Factory, key: &Key) {
    let services = factory.writer(builtin!(Service), "test");
    services.create(key, &json!({"spec": {"clusterIP": "None"}})).await.unwrap();
    for is_new in [true, false] {
        let service = services.get(key).await.unwrap();
        let mut status = service.status.clone().unwrap_or_default();
        let conditions = status.conditions.get_or_insert_default();
        assert_eq!(
            Condition::new("Ready", true, "Up").set_in(conditions, &service).unwrap(),
            is_new
        );
        assert_eq!(services.set_status(&service, &status).await.unwrap().is_some(), is_new);
    }
}

async fn a_list_has_pages_and_selectors(factory: &Factory, key: &Key) {
    let maps = factory.writer(builtin!(ConfigMap), "test");
    for number in 0..7 {
        let labels = json!({"odd": (number % 2).to_string()});
        let map = json!({"metadata": {"labels": labels}, "data": {"v": "text"}});
        maps.create(key.with_name(&format!("m{number}")), &map).await.unwrap();
    }
    let even = builtin!(ConfigMap).labels("odd=0").fields("metadata.name!=m2");
    let small_pages = factory.clone().settings(Settings::default().page_size(2));
    let (mut listing, mut pages) = (small_pages.list(even.clone()), Vec::new());
    while let Some(page) = listing.next_page().await.unwrap() {
        pages.push(page.iter().map(|map| map.key().name()).collect::<Vec<_>>().join(" "));
        // Later pages still show the moment of the first.
        _ = maps.delete(key.with_name("m6"), DeleteOptions::new()).await;
    }
    assert_eq!(pages, ["m0 m4", "m6"]);

    let fleet = Factory::from_clusters([("a", factory.clone()), ("b", factory.clone())]).unwrap();
    let clusters = async |factory: &Factory| {
        let all = factory.list(even.clone().name("m0")).all().await.unwrap();
        all.iter().map(|map| map.key().cluster().unwrap()).collect::<String>()
    };
    assert_eq!([clusters(&fleet).await, clusters(&fleet.cluster("b").unwrap()).await], ["ab", "b"]);

    let absent = Resource::<Value>::new("absent.example.com/v1", "things");
    assert_eq!(kind(factory.list(absent.clone()).all().await), ErrorKind::Absent);
    assert!(factory.list(absent.optional()).all().await.unwrap().is_empty());
    let error = factory.list(even.decode_as::<[u8; 1]>()).all().await.unwrap_err();
    assert_eq!((error.kind(), error.key()), (Undecodable, Some(&key.with_name("m0"))));
    assert!(factory.informers().is_empty());
}

async fn a_reference_fits_typed_metadata_and_refuses_another_type(factory: &Factory, key: &Key) {
    let maps = factory.writer(builtin!(ConfigMap), "test");
    let listed = factory.list(builtin!(ConfigMap).name("m0").metadata_only()).all().await.unwrap();
    let reference = builtin!(ConfigMap).owner_reference(&listed[0]).unwrap().block_owner_deletion();
    let metadata =
        ObjectMeta { owner_references: Some(vec![reference.to().unwrap()]), ..Default::default() };
    let owned = maps.create(key, &ConfigMap { metadata, ..Default::default() }).await.unwrap();
    let owned = owned.object().unwrap();
    let stored = &owned.metadata.owner_references.as_ref().unwrap()[0];
    assert_eq!(
        (&*stored.name, stored.controller, stored.block_owner_deletion),
        ("m0", None, Some(true))
    );
    assert_eq!(kind(builtin!(Pod).owner_reference(&listed[0])), Invalid);
    assert_eq!(kind(builtin!(Pod).controller_reference(&owned)), Invalid);
}

async fn a_deployment_is_scaled(factory: &Factory, key: &Key) {
    let deployments = factory.writer(builtin!(Deployment).metadata_only(), "test");
    deployments.create(key, &deployment()).await.unwrap();
    let scales = deployments.subresource::<Scale>("scale");
    let replicas = async || scales.get(key).await.unwrap().spec.unwrap().replicas;
    let stale = scales.get(key).await.unwrap();
    deployments.scale(key, 3).await.unwrap();
    deployments.dry_run().scale(key, 4).await.unwrap();
    assert_eq!(kind(scales.update(key, &stale).await), Conflict);
    assert_eq!(kind(scales.merge_patch(key, &json!({"spec": {"replicas": -1}})).await), Invalid);
    assert_eq!(replicas().await, Some(3));
    assert_eq!(deployments.get(key).await.unwrap().header().generation(), Some(2));
    assert_eq!(kind(deployments.scale(key.with_name("none"), 1).await), NotFound);
    assert_eq!(kind(factory.writer(builtin!(ConfigMap), "test").scale(key, 1).await), NotFound);
}

async fn dry_runs_change_nothing_and_an_eviction_deletes(factory: &Factory, key: &Key) {
    let (pods, options) = (factory.writer(builtin!(Pod), "test"), DeleteOptions::new);
    let (dry, pod) = (pods.dry_run(), &deployment()["spec"]["template"]);
    let created = dry.create(key, pod).await.unwrap();
    assert_eq!(created.object().unwrap().header().label("a"), Some("b"));
    assert_eq!(
        kind(created.seen_by(&factory.informer(builtin!(Pod)).store(), PATIENCE).await),
        Invalid
    );
    assert_eq!(kind(dry.create(key.with_name("Bad_Name"), pod).await), Invalid);
    assert_eq!(kind(pods.get(key).await), NotFound);

    let before = pods.create(key, pod).await.unwrap();
    let patched = dry.merge_patch(key, &json!({"metadata": {"labels": {"a": "c"}}})).await.unwrap();
    assert_eq!(patched.object().unwrap().header().label("a"), Some("c"));
    dry.delete(key, options()).await.unwrap();
    dry.evict(key, options()).await.unwrap();
    assert_eq!(kind(pods.evict(key, options().if_uid("other")).await), Conflict);
    assert_eq!(pods.get(key).await.unwrap().header().resource_version(), before.resource_version());
    pods.evict(key, options()).await.unwrap();
    assert_eq!(kind(pods.evict(key, options()).await), NotFound);
}
