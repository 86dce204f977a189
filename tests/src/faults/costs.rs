//! The forms of a version check and of a relist that cost the server least.

use informer_http::{Resource, Resync};
use serde_json::{Value, json};

use super::answers::expired_event;
use super::mock::{Asked, Mock, Reply, Verb};
use super::oracle::{CAST, RELISTED, RESUMED};
use super::served::{Served, config};
use super::streams::no_streaming;
use super::*;
use crate::rig::{Proxy, Server};

const BY_NAME: &str = "x=1,metadata.name=informer-version-check app";

async fn selecting(mock: &Mock) -> Oracle {
    let factory = mock.config().connect().await.unwrap().settings(paged());
    let informer = factory.informer(Resource::new("v1", "things").labels("app").fields("x=1"));
    Oracle::settled(informer, mock).await
}

/// Ends the watch. Returns the selectors of each check until the next, and the number of errors.
async fn checks_of_a_resume(mock: &Mock, oracle: &mut Oracle) -> (Vec<String>, usize) {
    mock.asked();
    mock.end_watches();
    oracle.verdict(mock).await;
    let selectors = |asked: Asked| {
        assert_eq!((&*asked.path, &*asked.query["limit"]), ("/api/v1/things", "1"));
        let selector = |name| asked.query.get(name).cloned().unwrap_or_default();
        format!("{} {}", selector("fieldSelector"), selector("labelSelector")).trim().to_owned()
    };
    let checks = mock.asked().into_iter().filter(|asked| asked.verb == Verb::Check);
    (checks.map(selectors).collect(), oracle.errors().len())
}

fn checks(selectors: &[&str], errors: usize) -> (Vec<String>, usize) {
    (selectors.iter().map(|text| text.to_string()).collect(), errors)
}

fn is_by_name(asked: &Asked) -> bool {
    asked.query.get("fieldSelector").is_some_and(|fields| fields.contains("metadata.name"))
}

#[tokio::test]
async fn the_version_is_checked_by_name_and_a_brief_refusal_does_not_change_that() {
    let mock = Mock::with("a").await;
    let mut oracle = selecting(&mock).await;
    assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME], 0));
    for _ in 0..3 {
        mock.once(Verb::Check, |_| Reply::failure(403, "just started"));
        assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME, ""], 1));
        assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME], 0));
    }
}

#[tokio::test]
async fn a_check_by_limit_waits_for_the_retry_after_of_a_check_by_name() {
    let mock = Mock::with("a").await;
    let mut oracle = selecting(&mock).await;
    // The second time, the check by limit would otherwise follow at once and with no error.
    for _ in 0..2 {
        mock.once(Verb::Check, |_| Reply::failure(500, "timed out").header("Retry-After: 1"));
        assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME, ""], 1));
    }
}

#[tokio::test]
async fn the_version_is_checked_by_limit_where_a_name_is_not_understood_or_gives_no_version() {
    let answers: [fn() -> Reply; 2] = [
        || Reply::failure(400, "no field selectors"),
        || Reply::json(&json!({"kind": "ThingList", "metadata": {"resourceVersion": "0"}})),
    ];
    for answer in answers {
        let mock = Mock::with("a").await;
        let mut oracle = selecting(&mock).await;
        mock.always(move |asked, honest| if is_by_name(asked) { answer() } else { honest });
        assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME, ""], 0));
        assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[""], 0));
    }
}

#[tokio::test]
async fn the_version_is_checked_with_the_informers_exact_selectors_if_the_server_wants_them() {
    let mock = Mock::with("a").await;
    let mut oracle = selecting(&mock).await;
    mock.always(|asked, honest| match asked.query.get("fieldSelector").map(String::as_str) {
        Some("x=1") => honest,
        _ => Reply::failure(403, "only its own"),
    });
    assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME, "", "x=1 app"], 1));
    assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&[BY_NAME, "x=1 app"], 0));
    assert_eq!(checks_of_a_resume(&mock, &mut oracle).await, checks(&["x=1 app"], 0));
}

#[tokio::test]
async fn a_real_server_tells_its_current_version_to_a_check_by_name() {
    for server in [Server::cached(), Server::uncached()] {
        let widgets = Served::widgets(&server).await;
        let group = &widgets.crd.as_ref().unwrap().group;
        let (nowhere, query) = (
            "namespaces/informer-version-check",
            "fieldSelector=metadata.name%3Dinformer-version-check&limit=1",
        );
        let version = |list: Value| -> u64 {
            list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
        };
        for path in [
            format!("/api/v1/{nowhere}/configmaps"),
            format!("/api/v1/{nowhere}/events"),
            format!("/apis/{group}/v1/{nowhere}/widgets"),
            "/api/v1/nodes".to_owned(),
        ] {
            widgets.put("a", json!(path)).await;
            let written = version(widgets.admin.get(&format!("{}/a", widgets.path)).await);
            assert!(
                version(widgets.admin.get(&format!("{path}?{query}")).await) >= written,
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn a_check_by_name_is_allowed_by_rights_for_all_namespaces_for_one_and_for_one_name() {
    let server = Server::cached();
    let widgets = Served::widgets(&server).await;
    let (name, ours) =
        (format!("widgets.{}", widgets.crd.as_ref().unwrap().group), &widgets.namespace);
    widgets.fill(CAST).await;
    let users = [(); 3].map(|()| server.fresh_user());
    widgets.admin.grant(&users[0], None, &["list", "watch"], &name).await;
    widgets.admin.grant(&users[1], Some(ours), &["list", "watch"], &name).await;
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}", ours.name);
    let rule = json!({"apiGroups": ["*"], "resources": ["widgets"], "resourceNames": ["changed"], "verbs": ["list", "watch"]});
    widgets
        .admin
        .create(&format!("{rbac}/roles"), json!({"metadata": {"name": "one"}, "rules": [rule]}))
        .await;
    let binding = json!({
        "metadata": {"name": "one"},
        "roleRef": {"kind": "Role", "name": "one"},
        "subjects": [{"kind": "User", "name": users[2].name}],
    });
    widgets.admin.create(&format!("{rbac}/rolebindings"), binding).await;

    let check = "informer-version-check";
    let cases = [
        (widgets.resource().all_namespaces(), check, check),
        (widgets.resource(), &*ours.name, check),
        (widgets.resource().name("changed"), &*ours.name, "changed"),
    ];
    for (user, (resource, namespace, name)) in users.iter().zip(cases) {
        let proxy = Proxy::start(&server).await;
        let factory = config(&server, proxy.url(), user).connect().await.unwrap();
        let informer = factory.settings(paged()).informer(resource);
        let change_arrives = async || {
            let value = crate::rig::unique("value");
            widgets.put("changed", json!(value)).await;
            let version = widgets.admin.get(&format!("{}/changed", widgets.path)).await;
            let version = version["metadata"]["resourceVersion"].as_str();
            let key = format!("{}/changed", ours.name);
            let stored = || informer.store().get(&*key);
            eventually("the change arrives", async || {
                stored().is_some_and(|it| it.header().resource_version() == version)
            })
            .await;
        };
        informer.synced().await.unwrap();
        change_arrives().await;
        let before = server.requests(user).len();
        proxy.cut().await;
        change_arrives().await;
        let requests = &server.requests(user)[before..];
        let wanted =
            format!("/namespaces/{namespace}/widgets?fieldSelector=metadata.name%3D{name}&limit=1");
        assert!(requests.len() == 2 && requests[0].uri.contains(&wanted), "{requests:?}");
    }
}

/// A server of this minor version with no streaming lists, and an informer that is watching it.
async fn without_streams(minor: u32) -> (Mock, Oracle) {
    let mock = Mock::with(CAST).await;
    mock.always(move |asked, honest| match asked.verb {
        Verb::Stream => no_streaming(),
        Verb::Release => Reply::json(&json!({"gitVersion": format!("v1.{minor}.4-eks-1")})),
        _ => honest,
    });
    let oracle = mock.settle(brisk()).await;
    (mock, oracle)
}

#[tokio::test]
async fn only_a_server_before_1_31_is_relisted_from_its_cache_after_a_410() {
    for (minor, relist) in [(30, "Check, List 5"), (31, "List")] {
        let (mock, mut oracle) = without_streams(minor).await;
        mock.once(Verb::Watch, |_| expired_event());
        mock.always(|asked, honest| {
            let is_cached = asked.verb == Verb::List && asked.from().is_some();
            let form = (asked.query.get("resourceVersionMatch"), asked.query.get("limit"));
            assert!(!is_cached || form == (Some(&"NotOlderThan".to_owned()), None));
            honest
        });
        mock.end_watches();
        mock.stir().await;
        assert_eq!(oracle.verdict(&mock).await, RELISTED);
        assert_eq!(mock.requests(), format!("Check, Watch 5, Release, {relist}, Watch 10"));
    }
}

#[tokio::test]
async fn a_resync_needs_a_cache_that_is_current_and_reads_etcd_if_it_lags() {
    let (mock, mut oracle) = without_streams(29).await;
    mock.edit(|collection| collection.version = 50);
    let mut resync = async || {
        oracle.informer.resync(Resync::FromServer).await.unwrap();
        mock.until_asked(Verb::Watch).await;
        assert!(oracle.errors().is_empty());
        mock.requests()
    };
    assert_eq!(resync().await, "Release, Check, List 50, Watch 50");
    mock.once(Verb::List, |_| Reply::failure(504, "Timeout: Too large resource version: 50"));
    assert_eq!(resync().await, "Check, List 50, List, Watch 50");
    for _ in 0..8 {
        assert_eq!(resync().await, "List, Watch 50");
    }
    assert_eq!(resync().await, "Check, List 50, Watch 50");
}

#[tokio::test]
async fn an_old_server_that_has_gone_back_is_not_relisted_from_its_cache() {
    let (mock, mut oracle) = without_streams(29).await;
    let backup = mock.edit(|collection| collection.clone());
    mock.stir().await;
    assert_eq!(oracle.verdict(&mock).await, RESUMED);
    // The restore comes too late for the check before the watch.
    let earlier = Reply::json(&json!({"kind": "ThingList", "metadata": {"resourceVersion": "11"}}));
    mock.once(Verb::Check, |_| earlier);
    mock.once(Verb::Watch, |_| expired_event());
    mock.end_watches();
    mock.edit(|collection| *collection = backup);
    assert_eq!(oracle.verdict(&mock).await.len(), 5);
    assert_eq!(mock.requests(), "Check, Watch 11, Release, Check, List, Watch 5");
}

#[tokio::test]
async fn a_real_server_before_1_31_serves_a_relist_from_its_watch_cache() {
    let (server, settings) = (Server::cached(), brisk().list_mode(ListMode::Cached));
    let (widgets, user) = (Served::widgets(&server).await, server.fresh_admin());
    let (crd, proxy) = (widgets.crd.as_ref().unwrap(), Proxy::start(&server).await);
    widgets.fill(CAST).await;
    let informer = widgets.informer(config(&server, proxy.url(), &user), settings).await;
    let mut oracle = Oracle::settled(informer, &widgets).await;
    proxy.disconnect().await;
    widgets.stir().await;
    widgets.admin.expire(crd).await;
    let before = server.requests(&user).len();
    proxy.resume();
    assert_eq!(oracle.verdict(&widgets).await, RELISTED);
    let requests = &server.requests(&user)[before..];
    let relist = requests.iter().rfind(|request| request.verb == "list").unwrap();
    let ending =
        if server.minor_version().await < 31 { "Match=NotOlderThan" } else { "?limit=500" };
    assert!(relist.uri.ends_with(ending) && relist.code == Some(200), "{requests:?}");

    // Another type's write leaves this cache behind etcd.
    Served::config_maps(&server).await.fill("elsewhere").await;
    oracle.errors();
    oracle.informer.resync(Resync::FromServer).await.unwrap();
    assert!(oracle.errors().is_empty());
    assert_eq!(oracle.verdict(&widgets).await.len(), 4);
}
