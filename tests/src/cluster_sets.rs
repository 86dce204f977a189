//! Clusters that come and go on real servers: from Secrets, and in `informer --all-contexts`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use informer_http::{ClusterSet, Factory, KubeconfigSecrets};
use serde_json::{Value, json};

use crate::informers::{Scene, configmaps};
use crate::rig::{Program, Proxy, Server, User, binary, eventually};

/// A kubeconfig with a context for each name. It names no file.
fn kubeconfig(contexts: &[(&str, &Scene, &str, &User)]) -> String {
    let mut file = json!({"clusters": [], "contexts": [], "users": []});
    for (name, scene, url, user) in contexts {
        let ca = BASE64_STANDARD.encode(fs::read(scene.server.access().ca_file()).unwrap());
        let mut add = |list: &str, entry: Value| file[list].as_array_mut().unwrap().push(entry);
        add(
            "clusters",
            json!({"name": name, "cluster": {"server": url, "certificate-authority-data": ca}}),
        );
        add("users", json!({"name": name, "user": {"token": user.token}}));
        let context = json!({"cluster": name, "user": name, "namespace": scene.namespace.name});
        add("contexts", json!({"name": name, "context": context}));
    }
    file.to_string()
}

#[tokio::test]
async fn a_secrets_cluster_joins_gets_new_credentials_and_another_server_and_leaves() {
    let (hub, other) = (Scene::on(Server::cached()).await, Scene::on(Server::uncached()).await);
    hub.create("a", "1", json!({"fleet": "yes"})).await;
    other.create("b", "1", json!({"fleet": "yes"})).await;
    let (proxy, set) = (Proxy::start(&hub.server).await, ClusterSet::new());
    let provider =
        KubeconfigSecrets::labelled(&hub.factory, "kubeconfig").connect_with(async |config| {
            let namespace = config.namespace().to_owned();
            Ok(config.connect().await?.namespace(namespace))
        });
    set.follow(provider).loaded().await.unwrap();
    let maps = Factory::from_cluster_set(&set).informer(configmaps().labels("fleet"));
    let mut events = maps.events();
    let mut next = async || loop {
        let event = events.recv().await.unwrap();
        if let Some(object) = event.object() {
            break format!("{} {}", object.key().name(), event.cause().unwrap());
        }
    };
    let data = |text: String| json!({"stringData": {"kubeconfig": text}});
    let mut secret = data(kubeconfig(&[("c", &hub, &proxy.url(), &hub.user)]));
    secret["metadata"] = json!({"name": "c", "labels": {"kubeconfig": ""}});
    hub.admin.create(&hub.namespace.path("secrets"), secret).await;
    assert_eq!((next().await, set.names()), ("a initial".into(), vec![hub.key("c")]));

    let (path, user) = (hub.namespace.path("secrets/c"), hub.server.fresh_admin());
    hub.admin.patch(&path, data(kubeconfig(&[("c", &hub, &proxy.url(), &user)]))).await;
    eventually("it watches as the new user", async || hub.server.open_watches(&user) == 1).await;
    hub.patch("a", json!({"data": {"v": "2"}})).await;
    assert_eq!((next().await, maps.status().relists()), ("a watch".into(), 1));

    hub.admin
        .patch(&path, data(kubeconfig(&[("c", &other, &other.server.access().url(), &other.user)])))
        .await;
    assert_eq!([next().await, next().await], ["a unwatched", "b initial"]);
    eventually("the old connection is closed", async || proxy.open_connections() == 0).await;
    hub.admin.delete(&path).await;
    assert_eq!(next().await, "b unwatched");
}

#[tokio::test]
async fn the_command_follows_contexts_as_they_are_added_and_removed() {
    let (one, two) = (Scene::on(Server::cached()).await, Scene::on(Server::uncached()).await);
    one.create("a", "1", json!({"fleet": "yes"})).await;
    two.create("b", "1", json!({"fleet": "yes"})).await;
    let (urls, dead) =
        ([&one, &two].map(|it| it.server.access().url()), Proxy::start(&one.server).await);
    dead.refuse();
    let (east, west) = (("east", &one, &*urls[0], &one.user), ("west", &two, &*urls[1], &two.user));
    let file = one.server.scratch_dir().join("config");
    for what in ["cm", "--all"] {
        fs::write(&file, kubeconfig(&[east])).unwrap();
        let arguments = [what, "--all-contexts", "-l", "fleet", "-o", "name"];
        let line = |verb, context, key| {
            format!("{verb} {context}|{key}{}", if what == "cm" { "" } else { " configmaps" })
        };
        let once =
            Program::start(binary("informer"), &[&arguments[..], &["--once"]].concat(), &file)
                .finish()
                .await;
        assert_eq!(
            (once.code, once.stdout.trim()),
            (Some(0), &*line("ADDED", "east", one.key("a")))
        );

        let mut command = Program::start(binary("informer"), &arguments, &file);
        assert_eq!(command.line().await, line("ADDED", "east", one.key("a")));
        fs::write(&file, "contexts: [").unwrap();
        // The server's warnings about deprecated types may come first.
        while !command.error_line().await.starts_with("warning: kubeconfig ") {}
        let user = one.server.fresh_admin();
        fs::write(
            &file,
            kubeconfig(&[
                ("east", &one, &urls[0], &user),
                west,
                ("down", &one, &dead.url(), &user),
            ]),
        )
        .unwrap();
        assert_eq!(command.line().await, line("ADDED", "west", two.key("b")));
        fs::write(&file, kubeconfig(&[west])).unwrap();
        assert_eq!(command.line().await, line("DELETED", "east", one.key("a")));
        eventually("its watches are closed", async || one.server.open_watches(&user) == 0).await;
    }
}
