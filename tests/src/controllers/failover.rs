//! A new leader that cannot read all of its inputs.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use informer_controller::{Action, Controller, ControllerPhase, Election, HoldReason};
use informer_http::{Error, Factory, Key, Resource};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::informers::{Scene, configmaps, connect};
use crate::rig::{Proxy, Server, eventually};

/// A controller of ConfigMaps that notes its keys. It also reads a type that is not installed.
struct Replica {
    controller: Controller,
    keys: Arc<Mutex<Vec<Key>>>,
}

fn election(scene: &Scene) -> Election {
    let builder = Election::builder(&scene.factory, scene.key("lease"));
    builder.retry_period(Duration::from_millis(200)).spawn().unwrap()
}

impl Replica {
    /// Starts it, and waits until it stands by.
    async fn start(scene: &Scene, factory: &Factory, reads_absent_type: bool) -> Self {
        let keys = Arc::<Mutex<Vec<Key>>>::default();
        let reconcile = |key, keys: Arc<Mutex<Vec<Key>>>| {
            keys.lock().push(key);
            ready(Ok::<_, Error>(Action::Done))
        };
        let mut builder = Controller::builder(factory, &factory.informer(configmaps()));
        if reads_absent_type {
            let absent = Resource::<Value>::new("absent.example.com/v1", "things").optional();
            builder = builder.reads(&factory.informer(absent));
        }
        let builder =
            builder.leader_election(election(scene)).catch_up_timeout(Duration::from_secs(5));
        let controller = builder.spawn(reconcile, keys.clone());
        eventually("it stands by", async || {
            controller.status().phase() == ControllerPhase::Standby
        })
        .await;
        Self { controller, keys }
    }

    async fn reconciles(&self, key: &str) {
        eventually(&format!("{key} runs"), async || self.keys.lock().contains(&key.into())).await;
    }

    /// Waits until this key is held for a source that has failed with these words.
    async fn holds(&self, key: &str, words: &str) {
        eventually(&format!("{key} is held"), async || {
            self.controller.status().holds().iter().any(|hold| {
                hold.key() == &Key::from(key)
                    && hold.reason() == HoldReason::CatchingUp
                    && hold.message().contains(words)
            })
        })
        .await;
        assert!(!self.keys.lock().contains(&key.into()));
    }
}

/// A namespace with the ConfigMap `a`, and a replica that holds the Lease until it is closed.
async fn led() -> (Scene, Election) {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let leader = election(&scene);
    leader.term().await;
    (scene, leader)
}

#[tokio::test]
async fn a_new_leader_serves_the_clusters_that_are_up_and_the_other_when_it_is_back() {
    let (scene, leader) = led().await;
    let proxy = Proxy::start(&scene.server).await;
    let far = connect(&proxy.kubeconfig(&scene.user)).await.namespace(&scene.namespace.name);
    let fleet = Factory::from_clusters([("near", scene.factory.clone()), ("far", far)]).unwrap();
    let replica = Replica::start(&scene, &fleet, true).await;
    proxy.disconnect().await;
    leader.close().await;
    replica.reconciles(&format!("near|{}", scene.key("a"))).await;
    replica.holds(&format!("far|{}", scene.key("a")), "on far has not caught up: cannot").await;
    proxy.resume();
    replica.reconciles(&format!("far|{}", scene.key("a"))).await;
}

#[tokio::test]
async fn a_new_leader_serves_the_namespaces_that_it_still_has_rights_to() {
    let ((scene, leader), other) = (led().await, Scene::on(Server::cached()).await);
    other.create("b", "1", json!({})).await;
    let user = scene.server.fresh_user();
    let grant = async |of: &Scene| {
        scene.admin.grant(&user, Some(&of.namespace), &["list", "watch"], "configmaps").await
    };
    let (_, revoked) = (grant(&scene).await, grant(&other).await);
    let factory = connect(&scene.server.kubeconfig(&user)).await;
    let factory = factory.namespaces([&scene.namespace.name, &other.namespace.name]);
    let replica = Replica::start(&scene, &factory, false).await;
    scene.admin.revoke(revoked).await;
    leader.close().await;
    replica.reconciles(&scene.key("a")).await;
    replica.holds(&other.key("b"), "(HTTP 403)").await;
    grant(&other).await;
    replica.reconciles(&other.key("b")).await;
}

#[tokio::test]
async fn a_winner_that_cannot_list_steps_aside_for_a_standby_that_can() {
    let (scene, leader) = led().await;
    let proxy = Proxy::start(&scene.server).await;
    let cut_off = connect(&proxy.kubeconfig(&scene.user)).await.namespace(&scene.namespace.name);
    let unfit = Replica::start(&scene, &cut_off, false).await;
    proxy.disconnect().await;
    leader.close().await;
    eventually("it has won", async || {
        unfit.controller.status().phase() == ControllerPhase::CatchingUp
    })
    .await;
    Replica::start(&scene, &scene.factory, true).await.reconciles(&scene.key("a")).await;
    assert_eq!(
        (unfit.controller.status().phase(), unfit.keys.lock().len()),
        (ControllerPhase::Standby, 0)
    );
}
