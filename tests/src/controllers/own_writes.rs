//! A reconciler that takes no care of lag or of lost answers, behind a faulty network.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use informer_controller::{Action, Controller, Election};
use informer_http::{
    Error, ErrorKind, Factory, Index, Key, OnConflict, Resource, Writer, child_name,
};
use serde_json::{Value, json};

use crate::informers::{Scene, configmaps, connect};
use crate::rig::{Options, PrivateServer, Proxy, Server, eventually};

const REQUESTS: usize = 1000;

fn secrets() -> Resource<Value> {
    Resource::new("v1", "secrets").kind("Secret")
}

struct Children {
    by_request: Index<Value, String>,
    writer: Writer<Value>,
}

/// Creates a Secret with `generateName` for each ConfigMap, unless the cache has one.
async fn reconcile(key: Key, children: Arc<Children>) -> Result<Action, Error> {
    if children.by_request.get(key.name()).is_empty() {
        let metadata = json!({"generateName": "child-", "labels": {"request": key.name()}});
        let place = Key::namespaced(key.namespace().unwrap(), "");
        children.writer.create(place, &json!({"metadata": metadata})).await?;
        // The key is due again before the event of its write has come.
        return Ok(Action::RequeueAfter(Duration::ZERO));
    }
    Ok(Action::Done)
}

fn replica(factory: &Factory, namespace: &str) -> Controller {
    let (requests, secrets) = (factory.informer(configmaps()), factory.informer(secrets()));
    let children = Children {
        by_request: secrets.index(|secret| secret.header().label("request").map(str::to_owned)),
        writer: factory.writer(self::secrets(), "test"),
    };
    let election = Election::builder(factory, format!("{namespace}/lease"));
    let election = election.retry_period(Duration::from_millis(500)).spawn().unwrap();
    let builder = Controller::builder(factory, &requests).reads(&secrets).workers(8);
    builder.leader_election(election).spawn(reconcile, Arc::new(children))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_requests_make_a_thousand_children_through_lost_answers_and_failovers() {
    let server = PrivateServer::start(Options::default()).await;
    let (scene, proxy) = (Scene::on(server.clone()).await, Proxy::start(&server).await);
    let (namespace, kubeconfig) = (&scene.namespace.name, proxy.kubeconfig(&scene.user));
    let create = async |number| _ = scene.create(&format!("r{number}"), "1", json!({})).await;
    stream::iter(0..REQUESTS).for_each_concurrent(8, create).await;
    let made = scene.factory.informer(secrets().metadata_only()).store();

    let start = async || replica(&connect(&kubeconfig).await.namespace(namespace), namespace);
    let (mut controller, mut rng, mut failures) = (start().await, fastrand::Rng::with_seed(1), 0);
    for step in 1..20 {
        eventually("more children exist", async || made.len() >= step * REQUESTS / 20).await;
        failures += controller.status().failures().len();
        if step % 7 == 0 {
            let standby = start().await;
            std::mem::replace(&mut controller, standby).shutdown().await.unwrap();
        } else {
            // A reset in the server's answer, which is sent after the write has been made.
            proxy.reset_after(rng.usize(..2000));
        }
    }
    eventually("the controller has nothing left to do", async || {
        let status = controller.status();
        let is_idle = status.queue().is_idle() && status.queue().delayed() == 0;
        made.len() >= REQUESTS && is_idle && status.holds().is_empty()
    })
    .await;
    let children = scene.admin.list(&scene.namespace.path("secrets")).await;
    let requests = children.iter().map(|child| child["metadata"]["labels"]["request"].as_str());
    let requests: std::collections::BTreeSet<_> = requests.collect();
    assert_eq!((children.len(), requests.len()), (REQUESTS, REQUESTS));
    assert!(failures > 0, "no answer was lost");
}

#[tokio::test]
async fn a_write_that_the_selector_hides_ends_its_hold_with_no_relist() {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let hidden = scene.factory.informer(secrets().labels("shown=yes"));
    let reconcile = |key: Key, writer: Arc<Writer<Value>>| async move {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let secret = json!({"stringData": {"v": RUNS.fetch_add(1, Relaxed).to_string()}});
        writer.apply(key, &secret, OnConflict::Force).await?;
        Ok::<_, Error>(Action::RequeueAfter(Duration::ZERO))
    };
    let builder = Controller::builder(&scene.factory, &scene.factory.informer(configmaps()));
    let controller =
        builder.reads(&hidden).spawn(reconcile, Arc::new(scene.factory.writer(secrets(), "test")));
    eventually("it has run three times", async || controller.status().reconciles() >= 3).await;
    assert_eq!((hidden.status().relists(), controller.status().failures()), (0, &[][..]));
}

#[tokio::test]
async fn a_server_takes_a_derived_name_for_the_strictest_types_and_only_once() {
    let scene = Scene::on(Server::cached()).await;
    scene.create("a", "1", json!({})).await;
    let owner = scene.factory.writer(configmaps(), "test").get(scene.key("a")).await.unwrap();
    let key = scene.key(&child_name(&owner, &"1 Long Größe / ".repeat(9)).unwrap());
    let pod =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}});
    for (api_version, plural, spec) in [
        ("v1", "services", json!({"clusterIP": "None"})),
        (
            "batch/v1",
            "cronjobs",
            json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": pod}}}),
        ),
    ] {
        let writer = scene.factory.writer(Resource::<Value>::new(api_version, plural), "test");
        writer.create(&key, &json!({"spec": spec})).await.unwrap();
        let again = writer.create(&key, &json!({"spec": spec})).await;
        assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
}
