//! The examples do what they say.

use super::*;
use crate::rig::{Program, eventually, example, unique};

#[tokio::test]
async fn the_replicas_example_prints_only_replica_changes() {
    let scene = Scene::on(Server::cached()).await;
    let (path, labels) = (
        format!("/apis/apps/v1/namespaces/{}/deployments", scene.namespace.name),
        json!({"a": "b"}),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    scene.admin.create(&path, json!({"metadata": {"name": "web"}, "spec": spec})).await;
    let kubeconfig = scene.server.kubeconfig(&scene.user);
    let mut program =
        Program::start(example("replicas"), &[&scene.namespace.name, "web"], &kubeconfig);
    assert_eq!(program.line().await, format!("{}: 2", scene.key("web")));
    for spec in [json!({"paused": true}), json!({"replicas": 5})] {
        scene.admin.patch(&format!("{path}/web"), json!({"spec": spec})).await;
    }
    assert_eq!(program.line().await, format!("{}: 2 -> 5", scene.key("web")));
}

#[tokio::test]
async fn the_journal_example_follows_its_file() {
    let output = Program::start(example("journal"), &[], Path::new("")).finish().await;
    let expected = "Added colour (initial)\nAdded size (initial)\nSynced\n\
        Modified colour (watch)\nDeleted size (watch)\ncolour is blue\n";
    assert_eq!((output.code, &*output.stdout), (Some(0), expected));
}

#[tokio::test]
async fn the_node_agent_finds_pods_by_ip_and_serves_readiness_and_metrics() {
    let (scene, node) = (Scene::on(Server::cached()).await, unique("node"));
    let proxy = crate::rig::Proxy::start(&scene.server).await;
    proxy.refuse();
    let (folder, kubeconfig) = (scene.server.scratch_dir(), proxy.kubeconfig(&scene.user));
    let args = [&node, "127.0.0.1:0", folder.to_str().unwrap()];
    let mut agent = Program::start(example("node-agent"), &args, &kubeconfig);
    let url = agent.line().await;
    let tls = scene.server.access().tls().unwrap();
    let http =
        reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().build().unwrap();
    let get_from = async |url: &str, path: &str| {
        let response = http.get(format!("{url}{path}")).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    let get = async |path: &str| get_from(&url, path).await;
    assert_eq!(get("/readyz").await.0, 503);
    proxy.resume();
    eventually("the agent is ready", async || get("/readyz").await.0 == 200).await;

    for (name, node, ip) in [("far", "elsewhere", "192.0.2.2"), ("near", &node, "192.0.2.1")] {
        let spec = json!({"nodeName": node, "containers": [{"name": "c", "image": "i"}]});
        scene
            .admin
            .create(
                &scene.namespace.path("pods"),
                json!({"metadata": {"name": name}, "spec": spec}),
            )
            .await;
        let status = json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}});
        scene.admin.patch(&scene.namespace.path(&format!("pods/{name}/status")), status).await;
    }
    let found = (200, format!("{}\n", scene.key("near")));
    eventually("the pod is found", async || get("/pods/192.0.2.1").await == found).await;
    assert_eq!(get("/pods/192.0.2.2").await.0, 404);
    let metrics = get("/metrics").await.1;
    for line in [
        r#"informer_objects{informer="pods"} 1"#,
        r#"informer_events_total{informer="pods",type="added"} 1"#,
    ] {
        assert!(metrics.lines().any(|other| other == line), "{metrics}");
    }

    // The first agent saves within its interval. A second one then needs no server.
    proxy.disconnect().await;
    eventually("a new agent finds the pod", async || {
        let mut agent = Program::start(example("node-agent"), &args, &kubeconfig);
        let url = agent.line().await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        get_from(&url, "/pods/192.0.2.1").await == found
    })
    .await;
}

#[tokio::test]
async fn the_service_endpoints_example_prints_a_line_only_when_it_changes() {
    let scene = Scene::on(Server::cached()).await;
    let set_ip = async |name: &str, ip: &str| {
        let status = json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}});
        scene.admin.patch(&scene.namespace.path(&format!("pods/{name}/status")), status).await;
    };
    for (name, app) in [("a", "web"), ("b", "web"), ("c", "web"), ("d", "db")] {
        let spec = json!({"containers": [{"name": "c", "image": "i"}]});
        let pod = json!({"metadata": {"name": name, "labels": {"app": app}}, "spec": spec});
        scene.admin.create(&scene.namespace.path("pods"), pod).await;
    }
    for (name, ip) in [("a", "192.0.2.2"), ("b", "192.0.2.1"), ("d", "192.0.2.4")] {
        set_ip(name, ip).await;
    }
    for (name, selector) in [("manual", json!(null)), ("web", json!({"app": "web"}))] {
        let spec = json!({"clusterIP": "None", "selector": selector});
        let service = json!({"metadata": {"name": name}, "spec": spec});
        scene.admin.create(&scene.namespace.path("services"), service).await;
    }
    let kubeconfig = scene.server.kubeconfig(&scene.user);
    let mut program = Program::start(example("service-endpoints"), &[], &kubeconfig);
    let mut next = async || loop {
        if let Some(line) = program.line().await.strip_prefix(&scene.key("")) {
            return line.to_owned();
        }
    };
    assert_eq!([next().await, next().await], ["manual", "web 192.0.2.1,192.0.2.2"]);

    let label = async |name: &str, labels: Value| {
        let path = scene.namespace.path(&format!("pods/{name}"));
        scene.admin.patch(&path, json!({"metadata": {"labels": labels}})).await;
    };
    label("a", json!({"other": "x"})).await;
    set_ip("c", "192.0.2.3").await;
    assert_eq!(next().await, "web 192.0.2.1,192.0.2.2,192.0.2.3");
    label("b", json!({"app": "db"})).await;
    assert_eq!(next().await, "web 192.0.2.2,192.0.2.3");
    let db = json!({"spec": {"selector": {"app": "db"}}});
    scene.admin.patch(&scene.namespace.path("services/web"), db).await;
    assert_eq!(next().await, "web 192.0.2.1,192.0.2.4");
}
