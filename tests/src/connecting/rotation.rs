//! Credentials and CAs that change under a running informer.

use std::fs;

use informer_http::{Config, ErrorKind, Factory, Informer, Kubeconfig, Resource};
use serde::de::IgnoredAny;
use serde_json::json;

use super::certificates;
use super::world::{V1, World};
use crate::rig::{PATIENCE, eventually};

fn config_maps(factory: &Factory, namespace: &str) -> Informer<IgnoredAny> {
    factory.informer(Resource::new("v1", "configmaps").namespace(namespace))
}

fn names(informer: &Informer<IgnoredAny>) -> Vec<String> {
    let mut names: Vec<_> =
        informer.store().keys().iter().map(|key| key.name().to_owned()).collect();
    names.sort();
    names
}

/// Sees the informer refused for `why`, and then synced once `mend` has changed the files.
async fn recovers(world: &World, config: Config, why: &str, mend: impl FnOnce()) {
    let factory = config.connect().await.unwrap();
    let informer = config_maps(&factory, &world.namespace);
    let error = informer.synced_within(PATIENCE).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Refused && error.message().contains(why), "{error}");
    mend();
    eventually("the informer syncs", async || informer.is_synced()).await;
    assert_eq!(names(&informer), ["here"]);
}

#[tokio::test]
async fn a_replaced_token_certificate_or_ca_is_used_without_a_restart() {
    let world = &World::new().await;
    let dir = world.server.scratch_dir();
    let write = |name: &str, text: &str| {
        fs::write(dir.join(name), text).unwrap();
        dir.join(name)
    };
    let (old, new) = (certificates::self_signed(), certificates::chained_client(world));
    let config = || Config::new(world.url()).with_ca_pem(&*world.ca);
    let token = config().with_token_file(write("token", "revoked"));
    let pair =
        config().with_client_certificate_files(write("crt", &old.chain), write("key", &old.key));
    let ca = config().with_token(&world.token).with_ca_file(write("ca", &old.chain));
    tokio::join!(
        recovers(world, token, "Unauthorized", || _ = write("token", &world.token)),
        recovers(world, pair, "Unauthorized", || _ =
            (write("crt", &new.chain), write("key", &new.key))),
        recovers(world, ca, "unknown authority", || _ = write("ca", &world.ca)),
    );
}

#[tokio::test]
async fn one_plugin_run_renews_a_refused_token_for_all_informers_with_no_error() {
    let world = &World::new().await;
    let dir = world.server.scratch_dir();
    let script = r#"cd "$0"; if [ -e runs ]; then token=$2; else token=revoked; fi; echo >>runs
        printf '{"apiVersion":"%s","kind":"ExecCredential","status":{"token":"%s"}}' $1 $token"#;
    let args = json!(["-c", script, dir, V1, world.token]);
    let exec = json!({"apiVersion": V1, "command": "sh", "args": args, "interactiveMode": "Never"});
    let file = json!({
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": world.cluster()}],
        "users": [{"name": "u", "user": {"exec": exec}}],
    });
    fs::write(dir.join("config"), file.to_string()).unwrap();
    let config = Kubeconfig::new().path(dir.join("config")).context("x").load().unwrap();
    let factory = config.connect().await.unwrap();
    let informers = [&world.namespace, &world.other_namespace].map(|n| config_maps(&factory, n));
    let streams = informers.each_ref().map(Informer::events);
    for ((informer, mut events), name) in informers.iter().zip(streams).zip(["here", "there"]) {
        informer.synced_within(PATIENCE).await.unwrap();
        assert_eq!(names(informer), [name]);
        let first = events.recv().await.unwrap();
        assert!(matches!(first, informer_http::Event::Added { .. }), "{first:?}");
    }
    assert_eq!(fs::read_to_string(dir.join("runs")).unwrap(), "\n\n");
}
