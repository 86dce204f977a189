//! What an informer asks the server for.

use informer_http::{Resource, WireFormat};
use serde_json::{Value, json};

use super::format;
use super::relay::Relay;
use crate::informers::{Scene, configmaps, expect, quick_retries};
use crate::rig::Server;

#[tokio::test]
async fn forced_json_never_asks_for_protobuf() {
    let scene = Scene::on(Server::cached()).await;
    let relay = Relay::new(&scene.server, &scene.user);
    let factory = relay.factory().settings(quick_retries().force_json(true));
    let informer = factory.informer(configmaps().namespace(&scene.namespace.name));
    let mut events = informer.events();
    expect(&mut events, &["synced"]).await;
    scene.create("a", "1", json!({})).await;
    expect(&mut events, &["+a=1 watch"]).await;
    assert_eq!(format(&informer), (Some(WireFormat::Json), "the settings force it".into()));
    assert!(relay.requests.lock().iter().all(|request| !request.accept().contains("protobuf")));
}

#[tokio::test]
async fn a_custom_resource_is_json_and_its_metadata_is_protobuf() {
    let scene = Scene::on(Server::cached()).await;
    let crd = scene.admin.crd().await;
    scene.admin.create(&crd.path(&scene.namespace), crd.object("a", json!({"v": "1"}))).await;
    let widgets = Resource::<Value>::new(&crd.api_version(), "widgets");
    let whole = scene.factory.informer(widgets.clone());
    let metadata = scene.factory.informer(widgets.metadata_only());
    scene.factory.synced().await.unwrap();
    assert_eq!(format(&whole).0, Some(WireFormat::Json));
    assert_eq!(format(&metadata).0, Some(WireFormat::Protobuf));
    assert_eq!(metadata.store().keys(), [&*scene.key("a")]);
}

#[tokio::test]
async fn the_server_is_asked_to_filter_and_the_informer_filters_too() {
    let scene = Scene::on(Server::cached()).await;
    for number in 0..20 {
        scene.create(&format!("c{number}"), "1", json!({})).await;
    }
    let all = configmaps().namespace(&scene.namespace.name);
    let mut held = 0;
    for (index, range) in [
        (0, "'0x0000000000000000', '0x8000000000000000'"),
        (1, "'0x8000000000000000', '0x10000000000000000'"),
    ] {
        let relay = Relay::new(&scene.server, &scene.user);
        let informer = relay.factory().informer(all.clone().shard_by_uid(index, 2).unwrap());
        informer.synced().await.unwrap();
        let objects = informer.store().list();
        assert!(objects.iter().all(|object| object["metadata"].get("managedFields").is_none()));
        held += objects.len();

        let selector =
            ("shardSelector".into(), format!("shardRange(object.metadata.uid, {range})"));
        let mut requests = relay.requests.lock().clone();
        requests.retain(|request| request.to_string().ends_with("configmaps"));
        assert!(!requests.is_empty());
        for request in requests {
            assert!(request.query().contains(&selector), "{:?}", request.query());
            assert!(
                request.accept().split(',').all(|it| it.ends_with(";drop=metadata.managedFields"))
            );
        }
    }
    assert_eq!(held, 20);

    let relay = Relay::new(&scene.server, &scene.user);
    relay.factory().informer(all.keep_managed_fields()).synced().await.unwrap();
    assert!(relay.requests.lock().iter().all(|request| !request.accept().contains("drop=")));
}
