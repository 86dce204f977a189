//! Sharing a process, and a type, with kube-rs.

use informer_http::{Event, Kubeconfig, custom};
use kube::api::{Api, PostParams};
use kube::{CustomResource, ResourceExt as _};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::rig::{PATIENCE, Server};

#[derive(Clone, CustomResource, Debug, Deserialize, Serialize)]
#[kube(group = "beside-kube.informer.test", version = "v1", kind = "Goose", plural = "geese")]
#[kube(namespaced, schema = "disabled")]
struct GooseSpec {
    eggs: u32,
}

#[tokio::test]
async fn both_clients_work_in_either_order_on_one_derived_type() {
    let server = Server::cached();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({
        "group": "beside-kube.informer.test", "scope": "Namespaced", "versions": [version],
        "names": {"kind": "Goose", "plural": "geese"},
    });
    let name = "geese.beside-kube.informer.test";
    server.admin().install_crd(json!({"metadata": {"name": name}, "spec": spec})).await;
    let namespace = server.admin().namespace().await.name;
    let file = server.kubeconfig(&server.access().admin());
    let ours = async || {
        let factory = Kubeconfig::new().path(&file).load().unwrap().connect().await.unwrap();
        let geese = factory.informer(custom!(Goose).namespace(&namespace));
        geese.synced_within(PATIENCE).await.unwrap();
        geese.events()
    };

    let before = ours().await;
    let theirs = kube::config::Kubeconfig::read_from(&file).unwrap();
    let mut theirs =
        kube::Config::from_custom_kubeconfig(theirs, &Default::default()).await.unwrap();
    // kube-rs would send loopback traffic to the machine's HTTPS_PROXY.
    theirs.proxy_url = None;
    let theirs = Api::<Goose>::namespaced(kube::Client::try_from(theirs).unwrap(), &namespace);
    let after = ours().await;

    theirs
        .create(&PostParams::default(), &Goose::new("grey", GooseSpec { eggs: 3 }))
        .await
        .unwrap();
    for mut events in [before, after] {
        let mut next = async || loop {
            match tokio::time::timeout(PATIENCE, events.recv()).await.unwrap().unwrap() {
                Event::Bookmark { .. } => {}
                event => return event,
            }
        };
        assert!(matches!(next().await, Event::Synced));
        let Event::Added { object, .. } = next().await else { panic!("no goose came") };
        assert_eq!((object.name_any(), object.spec.eggs), ("grey".to_owned(), 3));
    }
}
