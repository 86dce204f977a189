//! Reading, caching and refreshing a catalog.

use futures_util::future::join_all;

use super::*;

#[tokio::test(start_paused = true)]
async fn both_forms_give_the_same_resources() {
    let expected = [
        ApiResource::new("x.io/v2", "mice", "Mouse", ResourceScope::Cluster)
            .with_singular("rodent")
            .with_short_names(["mi"])
            .with_verbs(["list", "watch"]),
        ApiResource::new("x.io/v1", "widgets", "Widget", ResourceScope::Namespaced)
            .with_verbs([""; 0]),
    ];
    let v2 = json!({"version": "v2", "resources": [
        {"resource": "mice", "singularResource": "rodent", "scope": "Cluster", "shortNames": ["mi"],
         "responseKind": {"group": "", "version": "", "kind": "Mouse"}, "verbs": ["watch", "list"],
         "subresources": [{"subresource": "status"}]},
        {"resource": "holders", "responseKind": {"kind": ""}, "verbs": null},
        {"resource": "others", "responseKind": null},
    ]});
    let (script, discovery) = aggregated(&[group("x.io", &[v2, version("v1", &["Widget"])])]);
    let catalog = discovery.catalog().await.unwrap();
    assert_eq!(catalog.resources()[1..], expected.each_ref());
    assert_eq!(script.take_asked(), ["/api", "/apis"]);

    let (script, discovery) = legacy(&["x.io"]);
    let groups = json!([{"name": "x.io", "versions": [{"version": "v1"}, {"version": "v2"}],
        "preferredVersion": {"version": "v2"}}]);
    script.set("/apis", json!({"kind": "APIGroupList", "groups": groups}));
    let v2 = json!({"groupVersion": "x.io/v2", "resources": [
        {"name": "mice/status", "kind": "Mouse", "singularName": "", "verbs": null},
        {"name": "mice", "kind": "Mouse", "singularName": "rodent", "namespaced": false,
         "shortNames": ["mi"], "verbs": ["list", "watch"]},
    ]});
    script.set("/apis/x.io/v2", v2);
    let catalog = discovery.catalog().await.unwrap();
    assert_eq!(catalog.resources()[1..], expected.each_ref());
    assert_eq!(paths(catalog.preferred_namespaced_resources()), ["v1/pods", "x.io/v1/widgets"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_group_is_reported_and_hides_nothing() {
    let (script, discovery) = legacy(&["a", "b", "c", "d", "e", "f", ".."]);
    script.fail("/apis/a/v1", SILENCE);
    script.fail("/apis/b/v1", 503);
    script.fail("/apis/c/v1", 404);
    script.set("/apis/d/v1", "<html>");
    script.set("/apis/e/v1", "{}");
    let start = Instant::now();
    let catalog = discovery.catalog().await.unwrap();
    assert_eq!(start.elapsed(), LATENCY + server::DEADLINE);
    assert_eq!(paths(catalog.resources()), ["v1/pods", "f/v1/widgets"]);
    use ErrorKind::*;
    let versions = ["a/v1", "b/v1", "c/v1", "d/v1", "e/v1", "../v1"];
    let kinds = [TimedOut, Transport, NotFound, Undecodable, Undecodable, Invalid];
    assert_eq!(failures(&catalog), versions.into_iter().zip(kinds).collect::<Vec<_>>());
    let error = catalog.resources_in("b/v1").unwrap_err();
    assert_eq!(error.to_string(), "cannot discover b/v1: no (HTTP 503)");
}

#[tokio::test(start_paused = true)]
async fn a_stale_version_keeps_its_resources_until_it_is_removed() {
    let old = || version("v1", &["Widget"]);
    let (script, discovery) = aggregated(&[group("x.io", &[version("v2", &["Widget"]), old()])]);
    discovery.catalog().await.unwrap();
    script.set("/apis", group_list(&[group("x.io", &[stale("v2"), old()])]));
    for _ in 0..2 {
        discovery.reset();
        let catalog = discovery.catalog().await.unwrap();
        assert_eq!(failures(&catalog), [("x.io/v2", ErrorKind::Transport)]);
        assert_eq!(paths(catalog.preferred_resources()), ["v1/pods", "x.io/v2/widgets"]);
    }
    script.set("/apis", json!({"kind": "APIGroupDiscoveryList", "items": null}));
    assert_eq!(paths(discovery.refresh().await.unwrap().resources()), ["v1/pods"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_may_lack_the_core_group_but_not_lose_it() {
    let (script, discovery) = aggregated(&[group("x.io", &[version("v1", &["Widget"])])]);
    discovery.catalog().await.unwrap();
    script.fail("/api", 404);
    let catalog = discovery.refresh().await.unwrap();
    assert_eq!(paths(catalog.resources()), ["v1/pods", "x.io/v1/widgets"]);
    assert_eq!(failures(&catalog), [("v1", ErrorKind::NotFound)]);
    let catalog = Factory::from_transport(script).discovery().catalog().await.unwrap();
    assert_eq!(paths(catalog.resources()), ["x.io/v1/widgets"]);
    assert_eq!(failures(&catalog), []);
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_list_of_groups_fails_and_leaves_the_catalog() {
    let (script, discovery) = aggregated(&[]);
    discovery.catalog().await.unwrap();
    script.set("/apis", json!({"kind": "Status"}));
    assert_eq!(
        discovery.refresh().await.unwrap_err().to_string(),
        r#"cannot discover /apis: the answer is not a discovery document: its kind is "Status""#
    );
    assert_eq!(paths(discovery.catalog().await.unwrap().resources()), ["v1/pods"]);
}

#[tokio::test(start_paused = true)]
async fn legacy_requests_go_a_few_at_a_time() {
    let names: Vec<_> = (1..5 * server::CONCURRENCY).map(|n| format!("g{n}")).collect();
    let (_, discovery) = legacy(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let start = Instant::now();
    let catalog = discovery.catalog().await.unwrap();
    assert_eq!(start.elapsed(), LATENCY * (1 + 5));
    assert_eq!(catalog.groups()[1..].iter().map(ApiGroup::name).collect::<Vec<_>>(), names);
}

#[tokio::test(start_paused = true)]
async fn one_fetch_serves_all_who_wait_even_when_it_fails() {
    let (script, discovery) = aggregated(&[]);
    script.fail("/apis", 403);
    for answer in join_all((0..5).map(|_| discovery.catalog())).await {
        assert_eq!(answer.unwrap_err().kind(), ErrorKind::Refused);
    }
    assert_eq!(script.take_asked(), ["/api", "/apis"]);
    script.set("/apis", group_list(&[]));
    assert!(join_all((0..5).map(|_| discovery.catalog())).await.iter().all(Result::is_ok));
    discovery.clone().catalog().await.unwrap();
    assert_eq!(script.take_asked(), ["/api", "/apis"]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_over_from_a_cancelled_caller() {
    let (_, discovery) = aggregated(&[]);
    let cancelled = tokio::time::timeout(LATENCY / 2, discovery.catalog());
    let (cancelled, waiter) = tokio::join!(biased; cancelled, discovery.catalog());
    assert!(cancelled.is_err());
    assert_eq!(paths(waiter.unwrap().resources()), ["v1/pods"]);
}

#[tokio::test(start_paused = true)]
async fn a_fetch_under_way_does_not_answer_for_a_later_reset() {
    let (script, discovery) = aggregated(&[]);
    let later = async {
        sleep(LATENCY / 2).await;
        script.set("/apis", group_list(&[group("x.io", &[version("v1", &["Widget"])])]));
        discovery.reset();
        discovery.catalog().await
    };
    let (first, later) = tokio::join!(discovery.catalog(), later);
    assert_eq!((first.unwrap().groups().len(), later.unwrap().groups().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_name_costs_one_fetch() {
    let (script, discovery) = aggregated(&[]);
    for _ in 0..2 {
        assert_eq!(discovery.resolve("widgets").await.unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(script.take_asked(), ["/api", "/apis"]);
    }
    script.set("/apis", group_list(&[group("x.io", &[version("v1", &["Widget"])])]));
    let spawned = discovery.clone();
    let found = tokio::spawn(async move { spawned.resolve_kind("x.io/v1", "Widget").await });
    assert_eq!(found.await.unwrap().unwrap(), discovery.resolve_first("widgets.x").await.unwrap());
    assert_eq!(script.take_asked(), ["/api", "/apis"]);
}

#[tokio::test(start_paused = true)]
async fn documents_that_would_decode_to_far_more_than_their_size_are_refused() {
    let list = |item: &str, count| vec![item; count].join(",");
    let groups = |items: String| format!(r#"{{"kind":"APIGroupDiscoveryList","items":[{items}]}}"#);
    let long_name = json!(group(&"g".repeat(400), &[version("v1", &["Widget"])]));
    for (body, why) in [
        (groups(list("{}", 300_000)), "would take more than 134217728 bytes of memory"),
        (groups(long_name.to_string()), "an API version is over 317 bytes"),
        (groups(list(r#"{"versions":[{}]}"#, 20_001)), "it has over 20000 group versions"),
    ] {
        let (script, discovery) = aggregated(&[]);
        script.set("/apis", body);
        let error = discovery.catalog().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Undecodable && error.message().contains(why), "{error}");
    }

    // The documents of a legacy server share the limit.
    let (script, discovery) = legacy(&["a", "b"]);
    let padded = format!(r#"{{"kind":"APIResourceList","x":[{}]}}"#, list("{}", 120_000));
    ["/apis/a/v1", "/apis/b/v1"].iter().for_each(|path| script.set(path, &padded));
    assert_eq!(failures(&discovery.catalog().await.unwrap()), [("b/v1", ErrorKind::Undecodable)]);
}
