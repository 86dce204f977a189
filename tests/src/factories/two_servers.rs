//! Two real servers behind one factory, of which one is killed.

use std::time::Duration;

use informer_http::{Events, Resource};

use super::*;
use crate::informers;
use crate::rig::{Options, PrivateServer};

fn changes(events: &mut Events<Value>) -> Vec<String> {
    events.drain().iter().filter(|event| event.object().is_some()).map(Event::to_string).collect()
}

#[tokio::test]
async fn one_of_two_servers_is_killed_and_comes_back_with_no_false_deletion() {
    let (east, west) = (Server::cached(), PrivateServer::start(Options::default()).await);
    let (namespace, group) = (east.admin().namespace().await, fresh_group());
    west.admin().create("/api/v1/namespaces", json!({"metadata": {"name": namespace.name}})).await;
    let make = async |server: &Server, name: &str| {
        server
            .admin()
            .create(&namespace.path("configmaps"), json!({"metadata": {"name": name}}))
            .await;
    };
    let key = |cluster: &str, name: &str| format!("{cluster}|{}/{name}", namespace.name);
    let mut members = Vec::new();
    for (name, server) in [("east", &east), ("west", &west)] {
        make(server, "same").await;
        members.push((name, informers::connect(&server.kubeconfig(&server.fresh_admin())).await));
    }
    west.admin().install_crd(definition(&group, "Widget", &["v1"])).await;
    create(&west.admin(), &format!("{group}/v1"), "Widget", "one").await;

    let factory = Factory::from_clusters(members).unwrap().namespace(&namespace.name);
    let informer = factory.informer(Resource::<Value>::new("v1", "configmaps"));
    // Polls this close together also see the server in the moments after it has started.
    let (ours, often) = (group.clone(), Duration::from_millis(200));
    let all =
        factory.discovering().poll_every(often).only(move |each| each.group() == ours).spawn();
    factory.synced_within(PATIENCE).await.unwrap();
    let (store, mut events, mut custom) = (informer.store(), informer.events(), all.events());
    let added = |cluster, name, cause| format!("Added {} ({cause})", key(cluster, name));
    assert_eq!(
        changes(&mut events),
        [added("east", "same", "initial"), added("west", "same", "initial")]
    );
    expect(&mut custom, &["+widgets west|one"]).await;

    west.kill_apiserver().await;
    let is_stale =
        |status: &informer_http::Status| status.stale_for() > Some(Duration::from_secs(2));
    informer.cluster("west").wait_for_status(is_stale).await.unwrap();
    make(&east, "meanwhile").await;
    store.wait_present(key("east", "meanwhile"), PATIENCE).await.unwrap();
    assert_eq!(changes(&mut events), [added("east", "meanwhile", "watch")]);
    assert_eq!(store.cluster("west").keys(), [&*key("west", "same")]);
    informer.cluster("east").check_ready(Duration::ZERO).unwrap();

    west.restart_apiserver().await;
    make(&west, "later").await;
    store.wait_present(key("west", "later"), PATIENCE).await.unwrap();
    let heard = changes(&mut events);
    assert!(
        heard == [added("west", "later", "watch")] || heard == [added("west", "later", "relist")],
        "{heard:?}"
    );
    create(&west.admin(), &format!("{group}/v1"), "Widget", "two").await;
    expect(&mut custom, &["+widgets west|two"]).await;
}
