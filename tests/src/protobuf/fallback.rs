//! Answers that cannot be read as protobuf.

use std::sync::Arc;

use informer_http::{ErrorKind, Event, Informer, ListMode, Resync, WireFormat};
use serde_json::{Value, json};

use super::format;
use super::relay::{Change, Relay};
use crate::informers::{Scene, configmaps, expect, quick_retries};
use crate::rig::Server;

/// In a ConfigMap whose last value is `new`, gives `immutable: false` the number 15, which no
/// release has. JSON still has that field, as it would have one of a newer server.
const NEW_FIELD: Change = Change::Replace(b"new\x20\x00", b"new\x78\x00");
const DAMAGE: Change = Change::Replace(b"new\x20\x00", b"new\x27\x00");
const LACKS_FIELD: &str = "the protobuf schema table lacks field 15 of core/v1.ConfigMap";

/// A namespace with the ConfigMaps `a` and `b`, and a relay to its server.
async fn scene(server: Server, change: Change) -> (Scene, Arc<Relay>) {
    let scene = Scene::on(server).await;
    scene.create("a", "1", json!({})).await;
    scene.create("b", "1", json!({})).await;
    let relay = Relay::new(&scene.server, &scene.user);
    *relay.change.lock() = change;
    (scene, relay)
}

fn informer(scene: &Scene, relay: &Arc<Relay>, mode: ListMode) -> Informer<Value> {
    let factory = relay.factory().settings(quick_retries().list_mode(mode).page_size(1));
    factory.informer(configmaps().namespace(&scene.namespace.name))
}

async fn set_new_field(scene: &Scene) {
    scene.patch("b", json!({"data": {"v": "new"}, "immutable": false})).await;
}

#[tokio::test]
async fn an_unknown_field_in_a_list_changes_to_json_before_any_object_is_shown() {
    for (server, mode) in
        [(Server::cached(), ListMode::Paged), (Server::uncached(), ListMode::Streaming)]
    {
        let (scene, relay) = scene(server, NEW_FIELD).await;
        set_new_field(&scene).await;
        let informer = informer(&scene, &relay, mode);
        expect(&mut informer.events(), &["+a=1 initial", "+b=new initial", "synced"]).await;
        assert_eq!(informer.store().get(scene.key("b")).unwrap()["immutable"], false);
        assert_eq!(format(&informer), (Some(WireFormat::Json), LACKS_FIELD.into()));
        assert!(informer.status().last_error().is_none());
    }
}

#[tokio::test]
async fn an_unknown_field_in_a_watch_changes_to_json_with_no_relist_and_no_false_event() {
    let (scene, relay) = scene(Server::cached(), NEW_FIELD).await;
    let informer = informer(&scene, &relay, ListMode::default());
    let mut events = informer.events();
    expect(&mut events, &["+a=1 initial", "+b=1 initial", "synced"]).await;
    assert_eq!(format(&informer).0, Some(WireFormat::Protobuf));

    set_new_field(&scene).await;
    expect(&mut events, &["~b=1>new watch"]).await;
    assert_eq!(informer.store().get(scene.key("b")).unwrap()["immutable"], false);
    assert_eq!(format(&informer), (Some(WireFormat::Json), LACKS_FIELD.into()));
    assert!(informer.status().last_error().is_none());
    assert_eq!(informer.status().relists(), 0);

    // `a` was read as protobuf, and this list compares it with its JSON.
    informer.resync(Resync::FromServer).await.unwrap();
    expect(&mut events, &["~a=1>1 resync", "~b=new>new resync"]).await;
}

#[tokio::test]
async fn damaged_protobuf_is_reported_and_the_event_is_fetched_again_as_json() {
    let (scene, relay) = scene(Server::cached(), DAMAGE).await;
    let informer = informer(&scene, &relay, ListMode::default());
    let mut events = informer.events();
    expect(&mut events, &["+a=1 initial", "+b=1 initial", "synced"]).await;
    let mut all = informer.events();

    set_new_field(&scene).await;
    expect(&mut events, &["~b=1>new watch"]).await;
    let reason = "the protobuf is damaged: a field has an invalid wire type";
    assert_eq!(format(&informer), (Some(WireFormat::Json), reason.into()));
    let errors = all.drain().into_iter().filter_map(|event| match event {
        Event::Error(error) => Some((error.kind(), error.message().to_owned())),
        _ => None,
    });
    assert_eq!(errors.collect::<Vec<_>>(), [(ErrorKind::Undecodable, reason.into())]);
}

#[tokio::test]
async fn a_proxy_that_refuses_protobuf_causes_no_error() {
    let (scene, relay) = scene(Server::cached(), Change::Refuse).await;
    let informer = informer(&scene, &relay, ListMode::default());
    expect(&mut informer.events(), &["+a=1 initial", "+b=1 initial", "synced"]).await;
    let reason = "the server refuses a request for protobuf";
    assert_eq!(format(&informer), (Some(WireFormat::Json), reason.into()));
    assert!(informer.status().last_error().is_none());
}

#[tokio::test]
async fn each_answer_is_read_by_its_content_type_and_a_change_of_it_is_no_event() {
    let (scene, relay) = scene(Server::cached(), Change::AnswerJson).await;
    let informer = informer(&scene, &relay, ListMode::default());
    let mut events = informer.events();
    expect(&mut events, &["+a=1 initial", "+b=1 initial", "synced"]).await;
    let reason = "the server answers in JSON when it is asked for protobuf";
    assert_eq!(format(&informer), (Some(WireFormat::Json), reason.into()));

    *relay.change.lock() = Change::Nothing;
    informer.resync(Resync::FromServer).await.unwrap();
    expect(&mut events, &["~a=1>1 resync", "~b=1>1 resync"]).await;
    assert_eq!(format(&informer).0, Some(WireFormat::Protobuf));
}
