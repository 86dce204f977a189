//! What a writer can rely on, asked of both the real server and the fake cluster.

use informer_fake::{ApiResource, FakeCluster, ResourceScope};
use informer_http::ErrorKind::{AlreadyExists, Conflict, Invalid, NotFound};
use informer_http::OnConflict::{Fail, Force};
use informer_http::{
    DeleteOptions, Error, ErrorKind, Factory, Key, Propagation, RawRequest, Resource, Written,
};
use serde_json::{Value, json};

use crate::informers::{PATIENCE, connect};
use crate::rig::Server;

#[tokio::test]
async fn writes_keep_their_promises_on_the_real_server() {
    let server = Server::cached();
    let (namespace, crd) = (server.admin().namespace().await, server.admin().crd().await);
    let factory = connect(&server.kubeconfig(&server.fresh_admin())).await;
    Scene::new(factory, &namespace.name, &crd.api_version()).run().await;
}

#[tokio::test(start_paused = true)]
async fn writes_keep_their_promises_on_the_fake_cluster() {
    let cluster = FakeCluster::new();
    cluster.install(ApiResource::new("a.test/v1", "widgets", "Widget", ResourceScope::Namespaced));
    Scene::new(cluster.factory(), "shop", "a.test/v1").run().await;
}

#[tokio::test]
async fn a_raw_request_reaches_any_path_and_its_text_stays_text() {
    let server = Server::cached();
    let namespace = server.admin().namespace().await;
    let factory = connect(&server.kubeconfig(&server.fresh_admin())).await;
    let path = ["api", "v1", "namespaces", &namespace.name, "configmaps"];
    let create = RawRequest::new("POST", path)
        .with_query("fieldManager", "a&dryRun=All")
        .with_body("application/json", r#"{"metadata":{"name":"a"},"data":{"k":"v"}}"#);
    let answer: Value =
        serde_json::from_slice(&factory.raw(create.clone()).await.unwrap()).unwrap();
    assert_eq!(answer["metadata"]["managedFields"][0]["manager"], "a&dryRun=All");
    assert_eq!(factory.raw(create).await.unwrap_err().kind(), AlreadyExists);
    assert_eq!(factory.raw(RawRequest::new("GET", ["livez"])).await.unwrap(), b"ok");
}

#[tokio::test]
async fn a_review_gives_its_answer_though_that_has_no_name() {
    let server = Server::cached();
    for (user, is_allowed) in [(server.fresh_admin(), true), (server.fresh_user(), false)] {
        let resource = Resource::new("authorization.k8s.io/v1", "selfsubjectaccessreviews");
        let reviews = connect(&server.kubeconfig(&user)).await.writer(resource, "test");
        let question =
            json!({"spec": {"resourceAttributes": {"verb": "list", "resource": "pods"}}});
        assert_eq!(value(reviews.create("", &question).await)["status"]["allowed"], is_allowed);
    }
}

#[tokio::test]
async fn a_cleanup_fails_in_a_version_that_is_not_served_and_succeeds_for_a_type_that_is_not() {
    let server = Server::cached();
    let crd = server.admin().crd().await;
    let factory = connect(&server.kubeconfig(&server.fresh_admin())).await;
    let delete = async |version: &str, plural| {
        let resource = Resource::<Value>::new(&format!("{}/{version}", crd.group), plural);
        factory.writer(resource, "test").delete_if_present("a/one", DeleteOptions::new()).await
    };
    assert_eq!(kind(delete("v1beta1", "widgets").await), NotFound);
    assert_eq!(delete("v1", "gadgets").await.unwrap().resource_version(), None);
}

struct Scene {
    factory: Factory,
    namespace: String,
    widgets: Resource<Value>,
}

fn value(written: Result<Written<Value>, Error>) -> Value {
    (*written.unwrap().object().unwrap()).clone()
}

fn kind<T: std::fmt::Debug>(answer: Result<T, Error>) -> ErrorKind {
    answer.unwrap_err().kind()
}

fn widget(spec: Value) -> Value {
    json!({"kind": "Widget", "spec": spec})
}

impl Scene {
    fn new(factory: Factory, namespace: &str, api_version: &str) -> Self {
        let widgets = Resource::new(api_version, "widgets");
        Self { factory: factory.namespace(namespace), namespace: namespace.to_owned(), widgets }
    }

    fn key(&self, name: &str) -> Key {
        Key::namespaced(&self.namespace, name)
    }

    async fn run(self) {
        self.creates_and_patches().await;
        self.a_key_that_does_not_suit_is_no_missing_object().await;
        self.status_is_apart_from_spec().await;
        self.appliers_own_their_fields().await;
        self.appliers_share_a_list_of_containers().await;
        self.finalizers_hold_a_deletion().await;
        self.deletions_check_their_preconditions().await;
        self.a_cleanup_leaves_a_successor_alone().await;
        self.every_character_survives_an_apply().await;
    }

    async fn a_cleanup_leaves_a_successor_alone(&self) {
        for resource in [self.widgets.clone().kind("Widget"), Resource::new("v1", "configmaps")] {
            let (writer, key) = (self.factory.writer(resource, "one"), &self.key("successor"));
            let object = writer.create(key, &json!({})).await.unwrap().object().unwrap();
            let (other, stale) = (DeleteOptions::new().if_uid("earlier"), "1");
            for options in [other.clone(), other.if_resource_version(stale)] {
                assert_eq!(kind(writer.delete(key, options.clone()).await), Conflict);
                let gone = writer.delete_if_present(key, options).await.unwrap();
                assert_eq!(gone.resource_version(), None);
            }
            let same = DeleteOptions::new().if_uid(object.header().uid().unwrap());
            assert_eq!(
                kind(writer.delete_if_present(key, same.if_resource_version(stale)).await),
                Conflict
            );
            writer.get(key).await.unwrap();
        }
    }

    async fn every_character_survives_an_apply(&self) {
        let writer = self.factory.writer(self.widgets.clone(), "one");
        let all: String = ('\0'..='\u{10100}').chain(['\u{10ffff}']).collect();
        let spec = json!({"all": all, "a\u{85}b": " a\u{2028} b ", "<<": {"~": "null"}, "n": 1e21});
        let written = writer.apply(self.key("text"), &widget(spec.clone()), Fail).await;
        assert!(value(written)["spec"] == spec);
    }

    async fn a_key_that_does_not_suit_is_no_missing_object(&self) {
        let delete = async |resource: Resource<Value>, key: Key| {
            let writer = self.factory.writer(resource.all_namespaces(), "test");
            writer.delete_if_present(key, DeleteOptions::new()).await
        };
        for resource in [self.widgets.clone(), Resource::new("v1", "configmaps")] {
            assert_eq!(kind(delete(resource.clone(), "none".into()).await), Invalid);
            assert_eq!(delete(resource, self.key("none")).await.unwrap().resource_version(), None);
        }
        let nodes = || Resource::new("v1", "nodes");
        assert_eq!(kind(delete(nodes(), self.key("none")).await), Invalid);
        assert_eq!(delete(nodes(), "none".into()).await.unwrap().resource_version(), None);
    }

    async fn creates_and_patches(&self) {
        let (writer, key) = (self.factory.writer(self.widgets.clone(), "one"), &self.key("plain"));
        assert_eq!(kind(writer.get(key).await), NotFound);
        assert_eq!(kind(writer.merge_patch(key, &json!({})).await), NotFound);
        assert_eq!(kind(writer.create(key, &json!({"spec": {}})).await), Invalid);
        let first = writer.create(key, &widget(json!({"a": 1, "b": 2}))).await.unwrap();
        assert_eq!(kind(writer.create(key, &widget(json!({}))).await), AlreadyExists);

        let same = writer.merge_patch(key, &json!({"spec": {"a": 1}})).await.unwrap();
        assert_eq!(same.resource_version(), first.resource_version());
        let metadata = json!({"resourceVersion": first.resource_version()});
        let patch = json!({"metadata": metadata, "spec": {"a": null, "c": [1]}});
        assert_eq!(value(writer.merge_patch(key, &patch).await)["spec"], json!({"b": 2, "c": [1]}));
        assert_eq!(kind(writer.merge_patch(key, &patch).await), Conflict);
        assert_eq!(
            kind(writer.merge_patch(key, &json!({"metadata": {"uid": "x"}})).await),
            Invalid
        );

        let append = |expected: u32| {
            json!([{"op": "add", "path": "/spec/c/-", "value": 2},
                   {"op": "test", "path": "/spec/b", "value": expected}])
        };
        assert_eq!(kind(writer.json_patch(key, &append(9)).await), Invalid);
        let store = self.factory.informer(self.widgets.clone()).store();
        let written = writer.json_patch(key, &append(2)).await.unwrap();
        written.seen_by(&store, PATIENCE).await.unwrap();
        assert_eq!(store.get(key).unwrap()["spec"], json!({"b": 2, "c": [1, 2]}));
        assert_eq!(store.get(key).unwrap(), writer.get(key).await.unwrap());

        let nameless = json!({"kind": "Widget", "metadata": {"generateName": "made-"}});
        let made = writer.create(self.key(""), &nameless).await.unwrap();
        assert!(made.key().name().starts_with("made-") && made.key().name().len() == 10);
    }

    async fn status_is_apart_from_spec(&self) {
        let (writer, key) = (self.factory.writer(self.widgets.clone(), "one"), &self.key("status"));
        let both = |n: u32| json!({"kind": "Widget", "spec": {"n": n}, "status": {"n": n}});
        let parts = |written| {
            let object = value(written);
            json!([object["spec"]["n"], object["status"]["n"], object["metadata"]["generation"]])
        };
        assert_eq!(kind(writer.apply_status(key, &both(0), Force).await), NotFound);
        assert_eq!(parts(writer.create(key, &both(1)).await), json!([1, null, 1]));
        assert_eq!(parts(writer.merge_patch_status(key, &both(2)).await), json!([1, 2, 1]));
        assert_eq!(parts(writer.merge_patch(key, &both(3)).await), json!([3, 2, 2]));
        assert_eq!(parts(writer.apply_status(key, &both(4), Force).await), json!([3, 4, 2]));
        assert_eq!(parts(writer.apply(key, &both(5), Force).await), json!([5, 4, 3]));
        let replace = json!([{"op": "replace", "path": "/status/n", "value": 6}]);
        assert_eq!(parts(writer.json_patch_status(key, &replace).await), json!([5, 6, 3]));
    }

    async fn appliers_own_their_fields(&self) {
        let [one, two] = ["one", "two"].map(|name| self.factory.writer(self.widgets.clone(), name));
        let key = &self.key("applied");
        let first = one.apply(key, &widget(json!({"a": 1, "b": 1, "c": 1})), Fail).await.unwrap();
        let again = one.apply(key, &widget(json!({"a": 1, "b": 1, "c": 1})), Fail).await.unwrap();
        assert_eq!(first.resource_version(), again.resource_version());
        assert_eq!(kind(two.apply(key, &widget(json!({"a": 2})), Fail).await), Conflict);
        two.apply(key, &widget(json!({"a": 2, "b": 1})), Force).await.unwrap();
        let spec = value(one.apply(key, &widget(json!({"d": 1})), Fail).await)["spec"].take();
        assert_eq!(spec, json!({"a": 2, "b": 1, "d": 1}));
        two.merge_patch(key, &json!({"spec": {"d": 2}})).await.unwrap();
        assert_eq!(kind(one.apply(key, &widget(json!({"d": 1})), Fail).await), Conflict);
    }

    async fn appliers_share_a_list_of_containers(&self) {
        let resource = Resource::<Value>::new("apps/v1", "deployments");
        let apply = async |manager, names: &[&str]| {
            let containers: Vec<_> = names.iter().map(|n| json!({"name": n, "image": n})).collect();
            let labels = json!({"a": "b"});
            let template =
                json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
            let spec = json!({"selector": {"matchLabels": labels}, "template": template});
            let writer = self.factory.writer(resource.clone(), manager);
            let body = json!({"kind": "Deployment", "spec": spec});
            let object = value(writer.apply(self.key("web"), &body, Fail).await);
            let containers = object["spec"]["template"]["spec"]["containers"].as_array().unwrap();
            containers.iter().map(|each| each["name"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(apply("one", &["web", "old"]).await, ["web", "old"]);
        assert_eq!(apply("two", &["sidecar"]).await, ["web", "old", "sidecar"]);
        assert_eq!(apply("one", &["web"]).await, ["web", "sidecar"]);
    }

    async fn finalizers_hold_a_deletion(&self) {
        let writer = self.factory.writer(self.widgets.clone().metadata_only(), "one");
        let (store, key) = (self.factory.informer(self.widgets.clone()).store(), &self.key("held"));
        let stale = writer.create(key, &widget(json!({}))).await.unwrap().object().unwrap();
        for finalizer in ["a.test/one", "a.test/two", "a.test/one"] {
            writer.add_finalizer(&stale, finalizer).await.unwrap();
        }
        let marked = writer.delete(key, DeleteOptions::new()).await.unwrap();
        marked.seen_by(&store, PATIENCE).await.unwrap();
        let held = store.get(key).unwrap();
        assert!(held.header().is_deleting());
        assert_eq!(held["metadata"]["finalizers"], json!(["a.test/one", "a.test/two"]));
        assert_eq!(kind(writer.add_finalizer(&stale, "a.test/late").await), Invalid);

        let still = writer.remove_finalizer(&stale, "a.test/one").await.unwrap();
        assert!(still.object().unwrap().header().finalizers().eq(["a.test/two"]));
        let freed = writer.remove_finalizer(&stale, "a.test/two").await.unwrap();
        assert_eq!(freed.resource_version(), None);
        freed.seen_by(&store, PATIENCE).await.unwrap();
        assert_eq!(store.get(key), None);
        writer.remove_finalizer(&stale, "a.test/two").await.unwrap();
    }

    async fn deletions_check_their_preconditions(&self) {
        let (writer, key) = (self.factory.writer(self.widgets.clone(), "one"), &self.key("doomed"));
        let store = self.factory.informer(self.widgets.clone()).store();
        let made = writer.create(key, &widget(json!({}))).await.unwrap();
        made.seen_by(&store, PATIENCE).await.unwrap();
        let any = DeleteOptions::new;
        assert_eq!(kind(writer.delete(key, any().if_uid("other")).await), Conflict);
        assert_eq!(kind(writer.delete(key, any().if_resource_version("1")).await), Conflict);
        let exact = any()
            .if_uid(made.object().unwrap().header().uid().unwrap())
            .if_resource_version(made.resource_version().unwrap())
            .propagation(Propagation::Background);
        let deleted = writer.delete(key, exact).await.unwrap();
        deleted.seen_by(&store, PATIENCE).await.unwrap();
        assert_eq!(store.get(key), None);
        assert_eq!(kind(writer.delete(key, any()).await), NotFound);

        let successor = writer.create(key, &widget(json!({}))).await.unwrap();
        successor.seen_by(&store, PATIENCE).await.unwrap();
        deleted.seen_by(&store, PATIENCE).await.unwrap();
    }
}
