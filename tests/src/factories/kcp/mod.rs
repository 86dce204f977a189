//! kcp's form over HTTP, against a mock.

mod mock;

use informer_http::{Config, ErrorKind, Resource};

use self::mock::{IDENTITY, Kcp};
use super::*;

async fn shard(keys: &[&str]) -> (Kcp, Factory) {
    let kcp = Kcp::start().await;
    keys.iter().for_each(|key| kcp.put(key, json!({})));
    let factory = Config::new(&kcp.url).connect().await.unwrap().across_logical_clusters().unwrap();
    (kcp, factory)
}

fn configmaps() -> Resource<Value> {
    Resource::new("v1", "configmaps")
}

fn watches(kcp: &Kcp) -> Vec<String> {
    kcp.requests().into_iter().filter(|request| request.starts_with("WATCH")).collect()
}

#[tokio::test]
async fn one_wildcard_watch_holds_equal_names_of_different_logical_clusters() {
    let (kcp, factory) = shard(&["configmaps/root/a/web", "configmaps/2x9k/a/web"]).await;
    let (whole, root) =
        (factory.informer(configmaps()), factory.cluster("root").unwrap().informer(configmaps()));
    let mut events = root.events();
    factory.synced_within(PATIENCE).await.unwrap();
    assert_eq!(whole.store().keys(), ["2x9k|a/web", "root|a/web"]);
    kcp.delete("configmaps/2x9k/a/web");
    kcp.put("configmaps/root/a/db", json!({}));
    root.store().wait_present("a/db", PATIENCE).await.unwrap();
    assert_eq!(whole.store().keys(), ["root|a/db", "root|a/web"]);
    assert_eq!(events.drain(), ["Added root|a/web (initial)", "Synced", "Added root|a/db (watch)"]);
    assert_eq!(watches(&kcp), ["WATCH /clusters/*/api/v1/configmaps"]);
}

#[tokio::test]
async fn a_namespace_or_a_name_is_found_in_every_logical_cluster() {
    let keys = [
        "configmaps/root/a/web",
        "configmaps/root/b/web",
        "namespaces/root/a",
        "namespaces/root/b",
    ];
    let (kcp, factory) = shard(&keys).await;
    let in_a = factory.informer(configmaps().namespace("a")).store();
    let named = factory.informer(Resource::<Value>::new("v1", "namespaces").name("a")).store();
    factory.synced_within(PATIENCE).await.unwrap();
    for key in
        ["configmaps/team/b/web", "configmaps/team/a/web", "namespaces/team/b", "namespaces/team/a"]
    {
        kcp.put(key, json!({}));
    }
    in_a.wait_present("team|a/web", PATIENCE).await.unwrap();
    named.wait_present("team|a", PATIENCE).await.unwrap();
    assert_eq!(in_a.keys(), ["root|a/web", "team|a/web"]);
    assert_eq!(named.keys(), ["root|a", "team|a"]);
}

#[tokio::test]
async fn a_discovering_factory_finds_the_types_that_workspaces_define() {
    let (kcp, factory) = shard(&["configmaps/root/a/web"]).await;
    let all =
        factory.discovering().only(|each| each.plural() != "customresourcedefinitions").spawn();
    let mut events = all.events();
    all.synced_within(PATIENCE).await.unwrap();
    expect(&mut events, &["+configmaps root|a/web"]).await;

    let mut crd = definition("example.com", "Widget", &["v1"]);
    crd["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    for cluster in ["root", "team"] {
        kcp.put(&format!("customresourcedefinitions/{cluster}/widgets.example.com"), crd.clone());
        kcp.put(&format!("widgets/{cluster}/one"), json!({}));
    }
    expect(&mut events, &["+widgets root|one", "+widgets team|one"]).await;
    assert_eq!(
        all.cluster("team").unwrap().informer("widget").unwrap().store().keys(),
        ["team|one"]
    );
    let in_team = factory.cluster("team").unwrap().discovery().resolve("widget").await;
    assert_eq!(in_team.unwrap().api_version(), "example.com/v1");
    let elsewhere = factory.cluster("other").unwrap().discovery().resolve("widget").await;
    assert_eq!(elsewhere.unwrap_err().kind(), ErrorKind::NotFound);

    kcp.delete("widgets/root/one");
    kcp.delete("customresourcedefinitions/root/widgets.example.com");
    kcp.put("widgets/team/two", json!({}));
    expect(&mut events, &["-widgets root|one", "+widgets team|two"]).await;
    kcp.delete("customresourcedefinitions/team/widgets.example.com");
    expect(&mut events, &["-widgets team|one", "-widgets team|two"]).await;
    assert_eq!(watches(&kcp).iter().filter(|watch| watch.ends_with("/widgets")).count(), 1);
}

#[tokio::test]
async fn an_exported_type_is_watched_by_its_identity_and_read_in_one_cluster_without_it() {
    let (kcp, factory) = shard(&["widgets/team/one"]).await;
    let mut crd = definition("example.com", "Widget", &["v1"]);
    crd["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    kcp.put("customresourcedefinitions/team/widgets.example.com", crd);
    let widgets = |hash| Resource::<Value>::new("example.com/v1", &format!("widgets:{hash}"));
    let informer = factory.informer(widgets(IDENTITY));
    informer.synced_within(PATIENCE).await.unwrap();
    kcp.put("widgets/team/two", json!({}));
    informer.store().wait_present("team|two", PATIENCE).await.unwrap();
    assert_eq!(informer.store().keys(), ["team|one", "team|two"]);
    assert_eq!(informer.name(), "widgets.example.com");
    assert_eq!(
        watches(&kcp),
        [format!("WATCH /clusters/*/apis/example.com/v1/widgets:{IDENTITY}")]
    );

    let _answer = factory.writer(widgets(IDENTITY), "test").get("team|one").await;
    assert_eq!(kcp.requests().pop().unwrap(), "GET /clusters/team/apis/example.com/v1/widgets/one");
    let error = factory.informer(widgets("")).synced().await.unwrap_err();
    assert_eq!(error.message(), "the identity hash after the plural's `:` is empty");
}
