//! The reconciler on a fake cluster: no server, and no real time.

use informer_controller::{Controller, Manager};
use informer_fake::{FakeCluster, Fault, Value, Verb, json};

use crate::{reconciler, website};

async fn with_a_website() -> (FakeCluster, Controller) {
    let cluster = FakeCluster::new();
    let factory = cluster.factory();
    website::install(&factory).await.unwrap();
    let controller = reconciler::start(&Manager::builder(&factory).spawn().unwrap()).unwrap();
    put_website(&cluster, "web");
    cluster.settle().await;
    cluster.take_writes();
    (cluster, controller)
}

fn put_website(cluster: &FakeCluster, name: &str) {
    cluster.put(json!({
        "apiVersion": "example.com/v1", "kind": "Website",
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"image": "nginx:1", "replicas": 2},
    }));
}

/// The Deployment's image and replicas, and the website's observed generation.
fn state(cluster: &FakeCluster) -> Value {
    let spec = &cluster.get("deployments", "shop/web").unwrap_or_default()["spec"];
    let status = &cluster.get("websites", "shop/web").unwrap()["status"];
    let image = &spec["template"]["spec"]["containers"][0]["image"];
    json!([image, spec["replicas"], status["observedGeneration"]])
}

/// The status of the website's `Ready` condition, and the generation that it is about.
fn ready(cluster: &FakeCluster) -> Value {
    let condition = &cluster.get("websites", "shop/web").unwrap()["status"]["conditions"][0];
    json!([condition["status"], condition["observedGeneration"]])
}

#[tokio::test(start_paused = true)]
async fn the_deployment_follows_the_website() {
    let (cluster, _) = with_a_website().await;
    assert_eq!(state(&cluster), json!(["nginx:1", 2, 1]));
    cluster.edit("websites", "shop/web", |site| site["spec"] = json!({"image": "nginx:2"}));
    cluster.settle().await;
    assert_eq!((state(&cluster), ready(&cluster)), (json!(["nginx:2", 1, 2]), json!(["True", 2])));
    let applied = |tag| format!("Normal Applied Website shop/web: its Deployment runs nginx:{tag}");
    assert_eq!(cluster.recorded_events(), [applied(1), applied(2)]);
}

#[tokio::test(start_paused = true)]
async fn an_edited_or_deleted_deployment_is_restored() {
    let (cluster, _) = with_a_website().await;
    cluster.edit("deployments", "shop/web", |deployment| deployment["spec"]["replicas"] = 9.into());
    cluster.settle().await;
    assert_eq!(state(&cluster), json!(["nginx:1", 2, 1]));
    // The first apply's event triggers a second reconcile, whose apply changes nothing.
    assert_eq!(cluster.take_writes(), ["apply deployments.apps shop/web"; 2]);

    cluster.delete("deployments", "shop/web");
    cluster.settle().await;
    assert_eq!(state(&cluster), json!(["nginx:1", 2, 1]));
}

#[tokio::test(start_paused = true)]
async fn a_stale_cache_never_claims_a_generation_that_it_has_not_applied() {
    let (cluster, controller) = with_a_website().await;
    cluster.hold_events();
    cluster.edit("websites", "shop/web", |site| site["spec"]["image"] = "nginx:2".into());
    cluster.delete("deployments", "shop/web");
    controller.reconcile_all();
    cluster.settle().await;
    assert_eq!(state(&cluster), json!(["nginx:1", 2, 1]));

    cluster.release_events();
    cluster.settle().await;
    assert_eq!(state(&cluster), json!(["nginx:2", 2, 2]));
    assert_eq!(controller.status().failures(), []);
}

#[tokio::test(start_paused = true)]
async fn the_status_waits_for_an_apply_that_fails() {
    let (cluster, controller) = with_a_website().await;
    cluster.fail(Fault::forbidden().verb(Verb::Apply));
    cluster.edit("websites", "shop/web", |site| site["spec"]["replicas"] = 3.into());
    cluster.settle().await;
    assert_eq!(state(&cluster), json!(["nginx:1", 2, 1]));
    let why = "cannot apply deployments.apps: shop/web: forbidden (HTTP 403)";
    let failures: Vec<_> = controller.status().failures().iter().map(ToString::to_string).collect();
    assert_eq!(failures, [format!("shop/web: {why}")]);
    assert_eq!(ready(&cluster), json!(["False", 2]));
    let warning = format!("Warning NotApplied Website shop/web: {why} (x");
    assert!(cluster.recorded_events()[1].starts_with(&warning));

    cluster.heal();
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert_eq!(state(&cluster), json!(["nginx:1", 3, 2]));
}

#[tokio::test(start_paused = true)]
async fn another_controllers_deployment_is_left_alone() {
    let (cluster, controller) = with_a_website().await;
    let owner = json!({"kind": "Rollout", "name": "theirs", "uid": "1", "controller": true});
    let metadata = json!({"namespace": "shop", "name": "blog", "ownerReferences": [owner]});
    cluster.put(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}));
    cluster.settle().await;
    put_website(&cluster, "blog");
    cluster.settle().await;
    assert!(cluster.take_writes().iter().all(|write| write.verb() != Verb::Apply));
    assert_eq!(
        controller.status().failures()[0].message(),
        "its Deployment belongs to the Rollout theirs"
    );
}
