//! Queries on a catalog, and the mapper.

use super::*;

fn resource(api_version: &str, kind: &str, short_names: &[&str]) -> ApiResource {
    ApiResource::new(api_version, &plural(kind), kind, ResourceScope::Namespaced)
        .with_short_names(short_names.iter().copied())
}

fn catalog() -> Catalog {
    Catalog::from_iter([
        resource("events.k8s.io/v1", "Event", &["ev"]),
        resource("apps/v1beta1", "Deployment", &["deploy"]),
        resource("apps/v1", "Deployment", &["deploy", "gadget"]),
        resource("one.io/v1", "Widget", &["wi"]),
        resource("two.io/v1", "Widget", &["wi"]),
        resource("two.io/v1alpha1", "Gadget", &[]),
        resource("v1.two.io/v3", "Thing", &[]),
        resource("v1", "Event", &["ev"]),
        resource("v1", "Pod", &["po"]),
        ApiResource::new("metrics.k8s.io/v1", "pods", "PodMetrics", ResourceScope::Namespaced),
    ])
}

#[test]
fn every_kind_of_name_resolves() {
    let catalog = catalog();
    for (names, path) in [
        ("po pod pods Pod PODS pods. pods.v1.", "v1/pods"),
        ("events ev Event", "v1/events"),
        ("events.events.k8s.io ev.v1.events.k8s.io", "events.k8s.io/v1/events"),
        ("PodMetrics pods.metrics.k8s.io", "metrics.k8s.io/v1/pods"),
        ("deploy deploy.apps deployments.apps Deployment.v1.apps", "apps/v1/deployments"),
        ("deployments.v1beta1.apps deploy.v1beta1.apps", "apps/v1beta1/deployments"),
        ("widgets.two.io wi.v1.two.io", "two.io/v1/widgets"),
        ("gadget gadgets.two.io", "two.io/v1alpha1/gadgets"),
        ("things.v1.two.io", "v1.two.io/v3/things"),
    ] {
        for name in names.split(' ') {
            assert_eq!(path_of(catalog.resolve(name).unwrap()), path, "{name}");
            assert_eq!(path_of(catalog.resolve_first(name).unwrap()), path, "{name}");
        }
    }
    assert_eq!(path_of(catalog.resolve_kind("two.io/v1", "Widget").unwrap()), "two.io/v1/widgets");
    for (api_version, kind) in [("v1", "pod"), ("v1", "Widget"), ("v2", "Pod")] {
        let error = catalog.resolve_kind(api_version, kind).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
    }
}

#[test]
fn only_resolve_first_guesses() {
    let catalog = catalog();
    let error = catalog.resolve("wi").unwrap_err();
    let message = r#"the resource name "wi" is ambiguous: use widgets.one.io or widgets.two.io"#;
    assert_eq!((error.kind(), error.message()), (ErrorKind::Invalid, message));
    assert_eq!(path_of(catalog.resolve_first("wi").unwrap()), "one.io/v1/widgets");
    assert_eq!(catalog.resolve("wi.two").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(path_of(catalog.resolve_first("wi.two").unwrap()), "two.io/v1/widgets");
}

#[test]
fn resolve_all_gives_every_match_once_in_order_of_priority() {
    let catalog = catalog();
    assert_eq!(paths(catalog.resolve_all("ev").unwrap()), ["v1/events", "events.k8s.io/v1/events"]);
    assert_eq!(paths(catalog.resolve_all("deploy").unwrap()), ["apps/v1/deployments"]);
    assert_eq!(catalog.resolve_all("zebras").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_category_has_each_of_its_resources_at_the_preferred_version() {
    let catalog = Catalog::from_iter([
        resource("apps/v1beta1", "Deployment", &[]).with_categories(["all"]),
        resource("apps/v1", "Deployment", &[]).with_categories(["apps", "all"]),
        resource("v1", "Pod", &[]).with_categories(["all"]),
        resource("v1", "Event", &[]),
    ]);
    assert_eq!(paths(catalog.in_category("all")), ["v1/pods", "apps/v1/deployments"]);
    assert!(catalog.in_category("pods").is_empty());
}

#[test]
fn an_unknown_name_gets_the_nearest_suggestions() {
    for (name, hint) in [
        ("deplyoments", "; did you mean deployments.apps?"),
        ("deployments.v9.apps", "; did you mean deployments.apps?"),
        ("pdos", "; did you mean pods or pods.metrics.k8s.io?"),
        ("Gadgte", "; did you mean deployments.apps or gadgets.two.io?"),
        ("zebras", ""),
        ("xy", ""),
        ("", ""),
        ("é..", ""),
    ] {
        let error = catalog().resolve_first(name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert_eq!(error.message(), format!("the server has no resource {name:?}{hint}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_in_an_unread_group_is_not_called_unknown() {
    let (script, discovery) = aggregated(&[group("x.io", &[stale("v1")])]);
    let catalog = discovery.catalog().await.unwrap();
    for answer in [catalog.resolve("widgets.x.io"), catalog.resolve_kind("x.io/v1", "Widget")] {
        assert_eq!(answer.unwrap_err().target(), Some("x.io/v1"));
    }
    let message = r#"the server has no resource "widgets" (could not read x.io/v1)"#;
    assert_eq!(catalog.resolve("widgets").unwrap_err().message(), message);

    script.set("/api", group_list(&[group("", &[stale("v1")])]));
    script.set("/apis", group_list(&[group("metrics.k8s.io", &[version("v1", &["Pod"])])]));
    let error =
        Factory::from_transport(script).discovery().resolve_first("pods").await.unwrap_err();
    assert_eq!((error.kind(), error.target()), (ErrorKind::Transport, Some("v1")));
}

#[test]
fn a_collected_catalog_ranks_versions_as_a_server_does() {
    let ranked = ["v10", "v2", "v1", "v11beta2", "v3beta10", "v3beta2", "v12alpha1", "a1", "vx"];
    let twice = ranked.iter().rev().chain(&ranked);
    let catalog: Catalog = twice.map(|v| resource(&format!("x.io/{v}"), "Widget", &[])).collect();
    let versions: Vec<_> = catalog.resources().into_iter().map(ApiResource::version).collect();
    assert_eq!(versions, ranked);
    assert_eq!(paths(catalog.preferred_resources()), ["x.io/v10/widgets"]);
    assert_eq!(catalog.resources_in("x.io/v2").unwrap(), [resource("x.io/v2", "Widget", &[])]);
}
