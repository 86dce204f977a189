//! `informer-kube` on a real server, and kube's `Api` on both that and the fake cluster.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use informer_fake::{ApiResource, FakeCluster, ResourceScope};
use informer_http::{ErrorKind, OnConflict, WireFormat, builtin};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::{
    Api, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
    Preconditions, WatchEvent,
};
use kube::runtime::controller::Action;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::reconciler_tools::deployment;
use crate::informers::{PATIENCE, Scene, configmaps, connect, expect, quick_retries};
use crate::rig::{Proxy, Server};

async fn kube_client(kubeconfig: &std::path::Path) -> kube::Client {
    let file = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.try_into().unwrap()
}

#[tokio::test]
async fn informers_and_writers_run_on_a_kube_client_through_a_cut() {
    let scene = Scene::on(Server::cached()).await;
    let proxy = Proxy::start(&scene.server).await;
    let factory = informer_kube::factory(kube_client(&proxy.kubeconfig(&scene.user)).await);
    let factory = factory.namespace(&scene.namespace.name).settings(quick_retries());
    let (maps, writer) =
        (factory.informer(configmaps()), factory.writer(builtin!(ConfigMap), "a b"));
    let mut events = maps.events();
    expect(&mut events, &["synced"]).await;
    assert_eq!(maps.status().sources()[0].format(), Some(WireFormat::Protobuf));
    let written = writer.apply(scene.key("a"), &json!({}), OnConflict::Force).await.unwrap();
    written.seen_by(&maps.store(), PATIENCE).await.unwrap();

    proxy.disconnect().await;
    assert_eq!(writer.get(scene.key("a")).await.unwrap_err().kind(), ErrorKind::Transport);
    scene.create("b", "1", json!({})).await;
    proxy.resume();
    maps.store().wait_present(scene.key("b"), PATIENCE).await.unwrap();
    assert_eq!(maps.status().relists(), 0);
    assert_eq!(writer.get(scene.key("c")).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn an_informer_feeds_kubes_controller() {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let (sender, mut seen) = mpsc::unbounded_channel();
    let reconcile = async |map: Arc<ConfigMap>, sender: Arc<mpsc::UnboundedSender<_>>| {
        sender.send(format!("{} {}", map.name_any(), map.labels().len())).unwrap();
        Ok::<_, kube::Error>(Action::await_change())
    };
    let controller = informer_kube::controller(&scene.factory.informer(builtin!(ConfigMap)));
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    tokio::spawn(controller.run(reconcile, retry, Arc::new(sender)).count());
    let mut next = async || tokio::time::timeout(PATIENCE, seen.recv()).await.unwrap().unwrap();
    assert_eq!(next().await, "a 0");
    scene.patch("a", json!({"metadata": {"labels": {"a": "b"}}})).await;
    assert_eq!(next().await, "a 1");
}

#[tokio::test]
async fn kubes_api_gets_the_same_answers_from_the_fake_as_from_a_server() {
    let server = Server::cached();
    let (namespace, crd) = (server.admin().namespace().await, server.admin().crd().await);
    let transport = connect(&server.kubeconfig(&server.fresh_admin())).await.transport().unwrap();
    let real = calls(informer_kube::client(transport, &namespace.name), &crd.group).await;

    let cluster = FakeCluster::new();
    cluster.install(ApiResource::new("a.test/v1", "widgets", "Widget", ResourceScope::Namespaced));
    let fake = calls(informer_kube::client(cluster, "shop"), "a.test").await;
    real.iter().zip(&fake).for_each(|(real, fake)| assert_eq!(fake, real));
    assert_eq!(real.iter().filter(|line| line.contains(": error 4")).count(), 8, "{real:#?}");
}

fn typed<K: DeserializeOwned>(name: &str, mut object: Value) -> K {
    object["metadata"]["name"] = name.into();
    serde_json::from_value(object).unwrap()
}

/// Makes each kind of call that `Api` has, and returns a line about each answer.
async fn calls(client: kube::Client, group: &str) -> Vec<String> {
    let mut lines = Vec::new();
    macro_rules! note {
        ($call:expr, |$answer:pat_param| $shown:expr) => {
            lines.push(match $call.await {
                Ok($answer) => format!("{}: {}", stringify!($call), json!($shown)),
                Err(kube::Error::Api(it)) => {
                    format!("{}: error {} {}", stringify!($call), it.code, it.reason)
                }
                Err(other) => panic!("{}: {other}", stringify!($call)),
            })
        };
    }
    let (post, patch, delete) =
        (PostParams::default(), PatchParams::default(), DeleteParams::default());
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    let map = |name| typed(name, json!({"metadata": {"labels": {"l": name}}, "data": {"k": "1"}}));
    for name in ["a", "b", "c", "a"] {
        note!(maps.create(&post, &map(name)), |it| it.data);
    }
    note!(maps.create(&PostParams { dry_run: true, ..post.clone() }, &map("d")), |it| it.data);
    note!(maps.get_opt("d"), |it| it);
    note!(maps.get_metadata("a"), |it| it.metadata.labels);
    let version =
        maps.list(&ListParams::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut read = maps.get("a").await.unwrap();
    read.data = Some([("k".into(), "2".into())].into());
    note!(maps.replace("a", &post, &read), |it| it.data);
    note!(maps.replace("a", &post, &read), |it| it.data);
    note!(maps.replace("d", &post, &map("d")), |it| it.data);
    let events = maps.watch(&Default::default(), &version).await.unwrap();
    note!(events.boxed().try_next(), |it| matches!(it, Some(WatchEvent::Modified(_))));
    let add = json!([{"op": "add", "path": "/data/j", "value": "3"}]);
    note!(
        maps.patch("a", &patch, &Patch::<()>::Json(serde_json::from_value(add).unwrap())),
        |it| it.data
    );
    note!(maps.patch("a", &patch, &Patch::Merge(json!({"data": {"k": null}}))), |it| it.data);
    let applied =
        Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"j": "4"}}));
    note!(maps.patch("a", &patch, &applied), |it| it.data);
    note!(maps.patch("a", &PatchParams::apply("x"), &applied), |it| it.data);
    note!(maps.patch("a", &PatchParams::apply("x").force(), &applied), |it| it.data);
    let first = maps.list_metadata(&ListParams::default().limit(2)).await.unwrap();
    let rest = ListParams::default().continue_token(&first.metadata.continue_.unwrap());
    note!(maps.list(&rest), |it| it.iter().map(ResourceExt::name_any).collect::<Vec<_>>());
    let other = Preconditions { uid: Some("other".into()), resource_version: None };
    note!(maps.delete("a", &delete.clone().preconditions(other)), |it| it.is_left());
    note!(maps.delete("a", &delete.clone().dry_run()), |it| it.is_left());
    let not_a = ListParams::default().labels("l!=a");
    note!(maps.delete_collection(&delete, &not_a), |it| it.left().map(|it| it.items.len()));
    note!(maps.list(&ListParams::default()), |it| it.items.len());
    note!(maps.delete("a", &delete), |it| it.is_left());

    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    note!(deployments.create(&post, &typed("a", deployment())), |it| it.metadata.generation);
    let containers = |it: Deployment| {
        let all = it.spec.unwrap().template.spec.unwrap().containers.into_iter();
        all.map(|container| (container.name, container.image)).collect::<Vec<_>>()
    };
    for change in [
        json!([{"name": "log", "image": "j"}]),
        json!([{"name": "new", "image": "k"}]),
        json!([{"name": "web", "$patch": "delete"}]),
    ] {
        let change =
            Patch::Strategic(json!({"spec": {"template": {"spec": {"containers": change}}}}));
        note!(deployments.patch("a", &patch, &change), |it| containers(it));
    }
    note!(deployments.restart("a"), |it| it
        .spec
        .unwrap()
        .template
        .metadata
        .unwrap()
        .annotations
        .unwrap()
        .len());
    note!(
        deployments.patch_scale("a", &patch, &Patch::Merge(json!({"spec": {"replicas": 5}}))),
        |it| it.spec
    );
    let scale = deployments.get_scale("a").await.unwrap();
    note!(deployments.replace_scale("a", &post, &scale), |it| it.spec);
    let mut read = deployments.get_status("a").await.unwrap();
    read.status.get_or_insert_default().replicas = Some(2);
    note!(deployments.replace_status("a", &post, &read), |it| (it.status, it.metadata.generation));

    let pods = Api::<Pod>::default_namespaced(client.clone());
    note!(pods.create(&post, &typed("a", deployment()["spec"]["template"].take())), |it| it
        .labels());
    for _ in 0..2 {
        note!(pods.evict("a", &Default::default()), |it| it.is_success());
    }

    let kind = kube::api::ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", "Widget"));
    let widgets = Api::<DynamicObject>::default_namespaced_with(client, &kind);
    note!(widgets.create(&post, &DynamicObject::new("a", &kind)), |it| it.metadata.generation);
    let status = json!({"status": {"ready": true}});
    note!(widgets.patch_status("a", &patch, &Patch::Merge(&status)), |it| it.data);
    note!(widgets.patch("a", &patch, &Patch::Strategic(&status)), |it| it.data);
    lines
}
