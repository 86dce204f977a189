//! The rig does to real servers what it says.

mod lifetime;

use std::process::Command;

use serde_json::{Value, json};

use super::*;

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

async fn names(client: &Client, path: &str) -> Vec<String> {
    let items = client.list(path).await;
    items.iter().map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

/// The next event, as `ADDED name` or `ERROR code`.
async fn next(watch: &mut Watch) -> String {
    let event = watch.next().await.unwrap().unwrap();
    let (kind, object) = (event["type"].as_str().unwrap(), &event["object"]);
    match object["metadata"]["name"].as_str() {
        Some(name) => format!("{kind} {name}"),
        None => format!("{kind} {}", object["code"]),
    }
}

async fn watch_from(client: &Client, path: &str, object: &Value) -> Watch {
    client.watch(&format!("{path}?watch=1&resourceVersion={}", version(object))).await
}

#[tokio::test]
async fn the_audit_log_has_one_users_requests_and_open_watches() {
    for server in [Server::cached(), Server::uncached()] {
        let (admin, user) = (server.admin(), server.fresh_admin());
        let path = admin.namespace().await.path("configmaps");
        let list = server.client(&user).get(&path).await;
        let mut watch = watch_from(&server.client(&user), &path, &list).await;
        let _other = watch_from(&server.client(&server.fresh_admin()), &path, &list).await;

        admin.create(&path, named("a")).await;
        let patched = admin.patch(&format!("{path}/a"), json!({"data": {"k": "v"}})).await;
        assert_eq!(patched["data"], json!({"k": "v"}));
        admin.delete(&format!("{path}/a")).await;
        for expected in ["ADDED a", "MODIFIED a", "DELETED a"] {
            assert_eq!(next(&mut watch).await, expected);
        }

        let verbs: Vec<_> = server.requests(&user).into_iter().map(|r| r.verb).collect();
        assert_eq!(verbs, ["list", "watch"]);
        assert_eq!(server.open_watches(&user), 1);
        drop(watch);
        eventually("the watch is closed", async || server.open_watches(&user) == 0).await;
    }
}

#[tokio::test]
async fn rights_hold_from_grant_to_revoke_and_only_where_granted() {
    let server = Server::cached();
    let (admin, user) = (server.admin(), server.fresh_user());
    let namespace = admin.namespace().await;
    let codes = async || {
        let client = server.client(&user);
        let here = client.send("GET", &namespace.path("configmaps"), None).await.unwrap().0;
        (here, client.send("GET", "/api/v1/configmaps", None).await.unwrap().0)
    };
    for (scope, expected) in [(Some(&namespace), (200, 403)), (None, (200, 200))] {
        let grant = admin.grant(&user, scope, &["list"], "configmaps").await;
        assert_eq!(codes().await, expected);
        admin.revoke(grant).await;
        assert_eq!(codes().await, (403, 403));
    }
}

#[tokio::test]
async fn a_custom_resource_is_served_at_once_and_can_be_expired() {
    let admin = Server::cached().admin();
    let crd = admin.crd().await;
    let path = crd.path(&admin.namespace().await);
    let mut watch = admin.watch(&format!("{path}?watch=1&resourceVersion=0")).await;
    let widget = admin.create(&path, crd.object("a", json!({"size": 1}))).await;
    assert_eq!(widget["spec"], json!({"size": 1}));
    assert_eq!(next(&mut watch).await, "ADDED a");

    admin.expire(&crd).await;
    assert_eq!(next(&mut watch_from(&admin, &path, &widget).await).await, "ERROR 410");
}

#[tokio::test]
async fn kubectl_logs_in_with_a_kubeconfig_and_with_a_client_certificate() {
    let server = Server::cached();
    let dir = server.scratch_dir();
    let (certificate, key) = server.access().client_certificate("carol", "guests").unwrap();
    std::fs::write(dir.join("crt"), certificate).unwrap();
    std::fs::write(dir.join("key"), key).unwrap();
    let user = server.fresh_user();
    let refusal = |args: &[&str]| {
        let mut kubectl = Command::new(kubectl());
        kubectl.env_clear().env("KUBECONFIG", server.kubeconfig(&user)).current_dir(&dir);
        let output = kubectl.args(["get", "--raw=/api/v1/pods"]).args(args).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let by_token = refusal(&[]);
    assert!(by_token.contains(&format!("User \"{}\" cannot list", user.name)), "{by_token}");
    let by_certificate = refusal(&["--client-certificate=crt", "--client-key=key"]);
    assert!(by_certificate.contains("User \"carol\" cannot list"), "{by_certificate}");
}

#[tokio::test]
async fn a_private_server_survives_kills_forgets_on_compaction_and_goes_back_on_restore() {
    let server = PrivateServer::start(Options::uncached()).await;
    let (admin, user) = (server.admin(), server.fresh_admin());
    let path = admin.namespace().await.path("configmaps");
    let a = admin.create(&path, named("a")).await;
    let mut watch = watch_from(&server.client(&user), &path, &a).await;
    let snapshot = server.snapshot().await;
    let b = admin.create(&path, named("b")).await;
    assert_eq!(next(&mut watch).await, "ADDED b");

    server.restart_etcd().await;
    assert_eq!(names(&admin, &path).await, ["a", "b"]);

    server.compact().await;
    assert_eq!(next(&mut watch_from(&admin, &path, &b).await).await, "ERROR 410");

    // The first watch may have ended by now, if it reached etcd again only after the compaction.
    drop(watch);
    let mut watch = watch_past_a(&server.client(&user), &path).await;
    assert_eq!(next(&mut watch).await, "ADDED b");
    server.kill_apiserver().await;
    assert!(watch.next().await.is_err());
    server.restore(&snapshot).await;
    assert_eq!(names(&admin, &path).await, ["a"]);
    assert_eq!(server.open_watches(&user), 0);

    let dir = server.access().dir().to_owned();
    drop(server);
    assert!(!dir.exists());
}

/// A proxy, a client behind it, a client beside it, and a collection that holds `a`.
async fn proxied() -> (Proxy, Client, Client, String) {
    let server = Server::cached();
    let (proxy, admin) = (Proxy::start(&server).await, server.admin());
    let path = admin.namespace().await.path("configmaps");
    admin.create(&path, named("a")).await;
    let client = proxy.client(&server.fresh_admin());
    (proxy, client, admin, path)
}

async fn watch_past_a(client: &Client, path: &str) -> Watch {
    let mut watch = client.watch(&format!("{path}?watch=1&resourceVersion=0")).await;
    assert_eq!(next(&mut watch).await, "ADDED a");
    watch
}

#[tokio::test]
async fn refusing_stops_new_connections_and_cutting_stops_open_ones() {
    let (proxy, client, admin, path) = proxied().await;
    let mut watch = watch_past_a(&client, &path).await;
    proxy.refuse();
    assert!(client.send("GET", &path, None).await.is_err());
    admin.create(&path, named("b")).await;
    assert_eq!(next(&mut watch).await, "ADDED b");
    assert_eq!(proxy.open_connections(), 1);

    proxy.cut().await;
    assert_eq!(proxy.open_connections(), 0);
    assert!(watch.next().await.is_err());
    proxy.resume();
    assert_eq!(names(&client, &path).await, ["a", "b"]);
    assert_eq!(proxy.total_connections(), 2);
}

#[tokio::test]
async fn a_black_hole_silences_open_connections_while_new_ones_work() {
    let (proxy, client, admin, path) = proxied().await;
    let mut old = watch_past_a(&client, &path).await;
    proxy.black_hole();
    let mut new = watch_past_a(&client, &path).await;
    admin.create(&path, named("b")).await;
    assert_eq!(next(&mut new).await, "ADDED b");
    assert!(tokio::time::timeout(Duration::from_millis(300), old.next()).await.is_err());
    assert_eq!(proxy.open_connections(), 2);
    drop(old);
    eventually("the client's close is seen", async || proxy.open_connections() == 1).await;
}

#[tokio::test]
async fn a_byte_budget_resets_the_connection_in_mid_event_and_only_once() {
    let (proxy, client, admin, path) = proxied().await;
    let mut watch = watch_past_a(&client, &path).await;
    proxy.reset_after(20_000);
    admin.create(&path, named("b")).await;
    assert_eq!(next(&mut watch).await, "ADDED b");
    admin.patch(&format!("{path}/b"), json!({"data": {"k": "x".repeat(30_000)}})).await;
    assert!(watch.next().await.is_err());
    assert_eq!(names(&client, &path).await, ["a", "b"]);
}
