//! The form of lists, their pages and their selectors.

use informer_fake::Resource;
use serde_json::{Value, json};

use super::{Side, names, version};

on_both! {
    built_in_items_lack_their_kind_and_custom_ones_have_it: cached,
    pages_show_the_moment_of_the_first: uncached,
    selectors_pick_the_same_objects: cached,
    bad_requests_get_the_same_status: cached,
    a_metadata_only_informer_sees_the_same: cached,
}

async fn built_in_items_lack_their_kind_and_custom_ones_have_it(side: Side) {
    let (maps, widgets) = (side.configmaps(), side.widgets().await);
    for of in [&maps, &widgets] {
        assert_eq!(side.list(of, "").await["items"], json!([]));
        side.create(of, "a", json!({})).await;
    }
    let form = |list: Value| {
        let item = &list["items"][0];
        json!([list["kind"], list["metadata"]["continue"], item["kind"], item["apiVersion"]])
    };
    assert_eq!(form(side.list(&maps, "").await), json!(["ConfigMapList", null, null, null]));
    let custom = json!(["WidgetList", "", "Widget", widgets.api_version]);
    assert_eq!(form(side.list(&widgets, "").await), custom);
}

async fn pages_show_the_moment_of_the_first(side: Side) {
    let maps = side.configmaps();
    for name in ["d", "b", "a", "c"] {
        side.create(&maps, name, json!({"data": {"k": "old"}})).await;
    }
    let first = side.list(&maps, "limit=2").await;
    side.delete(&maps, "c").await;
    side.edit(&maps, "d", |map| map["data"]["k"] = json!("new")).await;
    side.create(&maps, "e", json!({})).await;
    let token = first["metadata"]["continue"].as_str().unwrap();
    let last = side.list(&maps, &format!("limit=2&continue={token}")).await;
    assert_eq!([names(&first), names(&last)], [["a", "b"], ["c", "d"]]);
    assert_eq!(last["items"][1]["data"]["k"], "old");
    assert_eq!((version(&last), last["metadata"].get("continue")), (version(&first), None));
}

async fn selectors_pick_the_same_objects(side: Side) {
    let pods = side.kind("v1", "pods", "Pod");
    for (name, app, node) in [("a", "web", Some("n1")), ("b", "db", Some("n2")), ("c", "web", None)]
    {
        let spec = json!({"nodeName": node, "containers": [{"name": "c", "image": "i"}]});
        side.create(&pods, name, json!({"metadata": {"labels": {"app": app}}, "spec": spec})).await;
    }
    for (query, wanted) in [
        ("labelSelector=app%3Dweb", &["a", "c"][..]),
        ("labelSelector=app+notin+(web),!tier", &["b"]),
        ("fieldSelector=metadata.name%3D%3Db", &["b"]),
        ("fieldSelector=metadata.name%3Da%5C,b", &[]),
        ("fieldSelector=metadata.namespace%3Dother", &[]),
        ("fieldSelector=spec.nodeName%3Dn1", &["a"]),
        ("fieldSelector=spec.nodeName%3D", &["c"]),
        ("fieldSelector=spec.nodeName!%3Dn1,metadata.name!%3Dc", &["b"]),
        ("fieldSelector=spec.nodeName!%3D&labelSelector=app%3Dweb", &["a"]),
    ] {
        assert_eq!(names(&side.list(&pods, query).await), wanted, "{query}");
    }
}

async fn bad_requests_get_the_same_status(side: Side) {
    for (target, status) in [
        ("/api/v1/namespaces/no-such/configmaps", 200),
        ("/api/v1/configmaps?labelSelector=a+in", 400),
        ("/api/v1/configmaps?fieldSelector=data.k%3Dv", 400),
        ("/api/v1/configmaps?fieldSelector=metadata.name", 400),
        ("/api/v1/configmaps?fieldSelector=metadata.name%3Da%3Db", 400),
        ("/api/v1/configmaps?limit=1&continue=garbled", 400),
        ("/api/v1/geese", 404),
        ("/api/v1/namespaces/default/nodes", 404),
        ("/apis/no.such.io/v1/geese", 404),
        ("/apis/no.such.io/v1", 404),
    ] {
        assert_eq!(side.get(target).await.err().unwrap_or(200), status, "{target}");
    }
}

async fn a_metadata_only_informer_sees_the_same(side: Side) {
    let maps = side.configmaps();
    let resource = Resource::<Value>::new("v1", maps.plural).namespace(&side.namespace);
    let informer = side.factory.informer(resource.metadata_only().decode_as::<Value>());
    let mut events = informer.events();
    assert_eq!(events.recv().await.unwrap(), "Synced");
    let mut made = side.create(&maps, "a", json!({"data": {"k": "v"}})).await;
    made["metadata"].as_object_mut().unwrap().remove("managedFields");
    let (kind, metadata) = ("PartialObjectMetadata", made["metadata"].take());
    let added = events.recv().await.unwrap();
    let wanted = json!({"apiVersion": "meta.k8s.io/v1", "kind": kind, "metadata": metadata});
    assert_eq!(**added.object().unwrap(), wanted);
}
