//! Kubeconfigs from bytes, and the providers of clusters.

use std::fs;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use informer_fake::{FakeCluster, Fault, json};
use tokio::time::sleep;

use crate::*;

/// Long enough for a provider to see a change.
const A_WHILE: Duration = Duration::from_secs(40);

/// A file as kubectl writes it. Each context has a cluster and a user of its own.
fn kubeconfig(names: &[&str], token: &str) -> String {
    let list = |line: &dyn Fn(&str) -> String| match names {
        [] => " null\n".to_owned(),
        _ => names.iter().fold("\n".to_owned(), |text, name| text + &line(name)),
    };
    format!(
        "apiVersion: v1\nclusters:{}contexts:{}current-context: \"\"\nkind: Config\nusers:{}",
        list(&|name| format!("- cluster:\n    server: http://127.0.0.1:1\n  name: {name}\n")),
        list(&|name| format!(
            "- context:\n    cluster: {name}\n    user: {name}\n  name: {name}\n"
        )),
        list(&|name| format!("- name: {name}\n  user:\n    token: {token}\n")),
    )
}

/// A set, with an informer on it. Every cluster is the one fake, which has one pod.
struct Scene {
    cluster: FakeCluster,
    set: ClusterSet,
    fleet: Factory,
    events: Events<serde_json::Value>,
}

impl Scene {
    fn new() -> Self {
        let (cluster, set) = (FakeCluster::new(), ClusterSet::new());
        cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}));
        let fleet = Factory::from_cluster_set(&set);
        let events = fleet.informer(Resource::new("v1", "pods")).events();
        Self { cluster, set, fleet, events }
    }

    fn connect(&self) -> impl Fn(Config) -> std::future::Ready<Result<Factory, Error>> + use<> {
        let cluster = self.cluster.clone();
        move |_| std::future::ready(Ok(cluster.factory()))
    }

    /// The clusters that have joined and left since the last call, such as `+a -b`.
    async fn changes(&mut self) -> String {
        sleep(A_WHILE).await;
        let change = |event: Event<serde_json::Value>| {
            let sign = if matches!(event, Event::Added { .. }) { '+' } else { '-' };
            Some(format!("{sign}{}", event.object()?.key().cluster()?))
        };
        let mut changes: Vec<_> = self.events.drain().into_iter().filter_map(change).collect();
        changes.sort();
        changes.join(" ")
    }

    fn problems(&self) -> Vec<String> {
        let problem = |it: &ClusterStatus| Some(format!("{}: {}", it.name(), it.config_error()?));
        self.fleet.cluster_statuses().iter().filter_map(problem).collect()
    }
}

#[test]
fn a_kubeconfig_from_bytes_may_run_no_plugin_and_name_no_file_unless_that_is_allowed() {
    let text = kubeconfig(&["a"], "hunter2");
    let loader = Kubeconfig::from_bytes(text.clone());
    assert_eq!(loader.load().unwrap().context(), Some("a"));
    assert!(!format!("{loader:?}").contains("hunter2"));

    let plugin = "exec: {command: x, apiVersion: client.authentication.k8s.io/v1beta1}";
    for (before, line, method) in [
        ("token:", plugin, "allow_plugins"),
        ("token:", "tokenFile: missing", "allow_local_files"),
        ("token:", "client-certificate: missing", "allow_local_files"),
        ("token:", "client-key: missing", "allow_local_files"),
        ("server:", "certificate-authority: missing", "allow_local_files"),
    ] {
        let loader = Kubeconfig::from_bytes(text.replace(before, &format!("{line}\n    {before}")));
        let (field, plugins, files) = (
            line.split(':').next().unwrap(),
            loader.clone().allow_plugins(),
            loader.clone().allow_local_files(),
        );
        let (allowing, other) = if line == plugin { (plugins, files) } else { (files, plugins) };
        let refusal = |loader: Kubeconfig| {
            loader.load().err().map(|it| it.to_string()).filter(|it| it.contains("may not"))
        };
        for error in [loader, other].map(refusal) {
            let error = error.unwrap();
            assert!(
                error.contains(&format!("\"a\": {field}: "))
                    && error.ends_with(&format!("`{method}()`")),
                "{error}"
            );
        }
        assert_eq!(refusal(allowing), None);
    }
    for (text, why) in
        [("", "no context is defined"), (&kubeconfig(&["a", "b"], "t"), "\"a\", \"b\"")]
    {
        let error = Kubeconfig::from_bytes(text).load().unwrap_err().to_string();
        assert!(
            error.starts_with("kubeconfig: current-context: is not set") && error.contains(why),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn contexts_are_followed_and_a_file_that_is_cut_anywhere_removes_none() {
    let (mut scene, dir) = (Scene::new(), tempfile::tempdir().unwrap());
    let path = dir.path().join("config");
    let provider =
        KubeconfigContexts::new(Kubeconfig::new().path(&path)).connect_with(scene.connect());
    let provider = scene.set.follow(provider);
    assert!(provider.loaded().await.unwrap_err().message().contains("cannot be read"));
    let whole = kubeconfig(&["a", "b"], "one");
    fs::write(&path, &whole).unwrap();
    assert_eq!((scene.changes().await, provider.error().is_none()), ("+a +b".into(), true));

    for length in (0..whole.len()).rev() {
        fs::write(&path, &whole[..length]).unwrap();
        sleep(Duration::from_secs(3)).await;
        assert_eq!(scene.set.names(), ["a", "b"], "{}", &whole[..length]);
    }
    fs::remove_file(&path).unwrap();
    assert_eq!((scene.changes().await, provider.error().is_some()), (String::new(), true));

    fs::write(&path, kubeconfig(&["a", "b"], "two")).unwrap();
    assert_eq!((scene.changes().await, scene.problems()), (String::new(), vec![]));
    scene.cluster.take_requests();
    fs::write(&path, kubeconfig(&["b", "c"], "two")).unwrap();
    assert_eq!(scene.changes().await, "+c -a");
    assert_eq!(scene.cluster.requests().iter().filter(|it| **it == "stream pods").count(), 1);
    fs::write(&path, kubeconfig(&[], "two")).unwrap();
    assert_eq!(scene.changes().await, "-b -c");
}

#[tokio::test(start_paused = true)]
async fn a_context_that_never_worked_is_reported_and_holds_up_no_other() {
    let (mut scene, dir) = (Scene::new(), tempfile::tempdir().unwrap());
    let path = dir.path().join("config");
    let write = |names| {
        fs::write(&path, kubeconfig(names, "t").replace("cluster: bad", "cluster: x")).unwrap()
    };
    write(&["a", "bad"]);
    scene.set.follow(
        KubeconfigContexts::new(Kubeconfig::new().path(&path)).connect_with(scene.connect()),
    );
    assert_eq!(scene.changes().await, "+a");
    assert!(scene.problems()[0].contains("context \"bad\": cluster: there is no cluster \"x\""));
    write(&["b", "bad"]);
    assert_eq!(scene.changes().await, "+b -a");

    // A context that breaks keeps its credentials and delays removals, but no addition.
    write(&["b", "c"]);
    assert_eq!(scene.changes().await, "+c");
    scene.cluster.take_requests();
    fs::write(&path, kubeconfig(&["d", "b"], "t").strip_suffix("    token: t\n").unwrap()).unwrap();
    assert_eq!(scene.changes().await, "+d");
    assert_eq!(scene.cluster.requests().iter().filter(|it| **it == "stream pods").count(), 1);
    let why = "the context \"b\" no longer has a user with credentials";
    assert_eq!(
        scene.problems(),
        [format!("b: {why}"), format!("c: it is gone, but is kept until this is corrected: {why}")]
    );
}

#[tokio::test(start_paused = true)]
async fn a_folders_files_are_followed_and_only_a_deleted_one_removes_its_cluster() {
    let (mut scene, dir) = (Scene::new(), tempfile::tempdir().unwrap());
    let folder = dir.path().join("clusters");
    fs::create_dir_all(folder.join("subfolder")).unwrap();
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    for name in ["a.yaml", "b.eu", ".hidden", "a.yaml~", "a.yaml.swp"] {
        write(name, &kubeconfig(&["x"], "t"));
    }
    let provider = scene.set.follow(KubeconfigFolder::new(&folder).connect_with(scene.connect()));
    assert_eq!((scene.changes().await, scene.problems()), ("+a +b.eu".into(), vec![]));

    write("a.yaml", "");
    write("c.json", "{");
    fs::remove_file(folder.join("b.eu")).unwrap();
    assert_eq!((scene.changes().await, scene.problems().len()), ("-b.eu".into(), 2));
    fs::rename(&folder, dir.path().join("away")).unwrap();
    assert_eq!(scene.changes().await, "");
    assert!(provider.error().unwrap().message().starts_with("cannot read the folder"));
}

fn put_secret(hub: &FakeCluster, name: &str, cluster: &str, text: &str) {
    let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": cluster}});
    let data = json!({"value": BASE64_STANDARD.encode(text)});
    hub.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
}

#[tokio::test(start_paused = true)]
async fn secrets_are_followed_and_neither_an_outage_nor_a_bad_one_removes_a_cluster() {
    let (mut scene, hub, good) = (Scene::new(), FakeCluster::new(), kubeconfig(&["x"], "t"));
    for (name, cluster) in
        [("a-kubeconfig", "a"), ("a-ca", "a"), ("a-user-kubeconfig", "a"), ("b-kubeconfig", "b")]
    {
        put_secret(&hub, name, cluster, &good);
    }
    hub.fail(Fault::unreachable());
    let provider = scene
        .set
        .follow(KubeconfigSecrets::of_cluster_api(&hub.factory()).connect_with(scene.connect()));
    assert!(provider.loaded().await.is_err());
    hub.heal();
    assert_eq!(
        (scene.changes().await, provider.error().is_none()),
        ("+default/a +default/b".into(), true)
    );

    hub.fail(Fault::forbidden());
    hub.drop_watches();
    assert_eq!(scene.changes().await, "");
    assert!(provider.error().unwrap().to_string().contains("forbidden"));
    hub.heal();
    assert_eq!((scene.changes().await, provider.error().is_none()), (String::new(), true));

    put_secret(&hub, "a-kubeconfig", "a", &good.replace("token: t", "tokenFile: /etc/passwd"));
    hub.delete("secrets", "default/b-kubeconfig");
    assert_eq!(scene.changes().await, "-default/b");
    let why = "default/a: cannot load the Secret default/a-kubeconfig: kubeconfig: user \"x\": tokenFile: ";
    assert!(scene.problems()[0].starts_with(why), "{:?}", scene.problems());
}
