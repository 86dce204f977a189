//! How the default list mode reads a collection, and that a named one is obeyed.

use futures_util::{StreamExt, stream};

use super::*;

/// Syncs an informer with these settings, and returns how each list asked: `stream`, or its limit.
async fn lists(scene: &Scene, user: &User, settings: Settings) -> (usize, Vec<String>) {
    let factory = connect(&scene.server.kubeconfig(user)).await.settings(settings);
    let informer = factory.informer(configmaps().namespace(&scene.namespace.name));
    informer.synced().await.unwrap();
    assert!(informer.status().last_error().is_none());
    let mut asked = Vec::new();
    eventually("the watch is in the audit log", async || {
        asked = scene.server.requests(user);
        asked.iter().any(|request| request.open && request.verb == "watch")
    })
    .await;
    let describe = |uri: &str| match uri.contains("sendInitialEvents") {
        true => Some("stream".to_owned()),
        false => uri.split(['?', '&']).find_map(|it| it.strip_prefix("limit=")).map(str::to_owned),
    };
    (informer.store().len(), asked.iter().filter_map(|request| describe(&request.uri)).collect())
}

#[tokio::test]
async fn from_1_34_the_default_is_pages_that_grow_and_a_named_mode_or_size_is_obeyed() {
    let scene = Scene::on(Server::uncached()).await;
    let create = async |number| _ = scene.create(&format!("c{number}"), "1", json!({})).await;
    stream::iter(0..501).for_each_concurrent(8, create).await;
    let read = async |settings| {
        let (objects, lists) = lists(&scene, &scene.server.fresh_admin(), settings).await;
        assert_eq!(objects, 501);
        lists
    };
    assert_eq!(read(quick_retries().list_mode(ListMode::Paged)).await, ["500", "500"]);
    assert_eq!(read(quick_retries().list_mode(ListMode::Streaming)).await[0], "stream");
    let default = read(quick_retries()).await;
    if scene.server.minor_version().await < 34 {
        return assert_eq!(default[0], "stream");
    }
    assert!(
        matches!(&default[..], [first, next] if first == "500" && next != "500"),
        "{default:?}"
    );
    assert_eq!(read(quick_retries().page_size(300)).await, ["300", "300"]);
}

#[tokio::test]
async fn a_program_that_may_watch_but_not_list_syncs_where_the_server_streams() {
    let scene = Scene::on(Server::uncached()).await;
    scene.create("a", "1", json!({})).await;
    let user = scene.server.fresh_user();
    scene.admin.grant(&user, Some(&scene.namespace), &["watch"], "configmaps").await;
    if matches!(scene.server.minor_version().await, 32 | 34..) {
        let (objects, lists) = lists(&scene, &user, quick_retries()).await;
        assert_eq!((objects, lists.last().unwrap().as_str()), (1, "stream"));
    } else {
        let factory = connect(&scene.server.kubeconfig(&user)).await;
        let informer = factory.informer(configmaps().namespace(&scene.namespace.name));
        assert_eq!(informer.synced().await.unwrap_err().code(), Some(403));
    }
}
