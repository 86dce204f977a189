//! Discovery, the mapper and optional resources.

use informer_http::{
    ApiResource, Catalog, Error, ErrorKind, Phase, RawRequest, RawResponse, Resource,
    ResourceScope, Transport, async_trait,
};

use super::*;

/// Asks with no `Accept` header, so that the server answers as those before 1.27 do.
struct Legacy(Client);

#[async_trait]
impl Transport for Legacy {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let (code, body) = self.0.send("GET", &request.path_and_query(), None).await.unwrap();
        Ok(RawResponse::new(code, body.to_string()))
    }
}

/// Other tests add and remove custom groups meanwhile.
fn builtin(catalog: &Catalog) -> Vec<ApiResource> {
    let resources = catalog.resources().into_iter().cloned();
    let is_builtin = |group: &str| !group.contains('.') || group.ends_with(".k8s.io");
    let mut resources: Vec<_> = resources.filter(|each| is_builtin(each.group())).collect();
    resources.sort_by_key(|each| (each.api_version().to_owned(), each.plural().to_owned()));
    resources
}

#[tokio::test]
async fn a_user_with_no_rights_discovers_in_two_requests_what_the_legacy_documents_say() {
    let server = Server::cached();
    let user = server.fresh_user();
    let catalog = connect(&server, &user).await.discovery().catalog().await.unwrap();
    let mut asked: Vec<_> = server.requests(&user).into_iter().map(|request| request.uri).collect();
    asked.sort();
    // Before 1.27 there is no aggregated discovery, and each group version takes a request too.
    let mut expected = vec!["/api".to_owned(), "/apis".to_owned()];
    if server.minor_version().await < 27 {
        let versions = catalog.groups().iter().flat_map(|group| group.versions());
        expected.extend(versions.map(|version| match version.group() {
            "" => format!("/api/{}", version.api_version()),
            _ => format!("/apis/{}", version.api_version()),
        }));
        expected.sort();
    }
    assert_eq!(asked, expected);
    let legacy =
        Factory::from_transport(Legacy(server.admin())).discovery().catalog().await.unwrap();
    assert_eq!(builtin(&catalog), builtin(&legacy));

    for name in ["deploy", "Deployment", "deployment", "deployments.apps", "deployments.v1.apps"] {
        let found = catalog.resolve(name).unwrap();
        assert_eq!((found.api_version(), found.plural()), ("apps/v1", "deployments"));
    }
    assert_eq!(catalog.resolve("hpa").unwrap().version(), "v2");
    assert_eq!(
        catalog.resolve_kind("autoscaling/v1", "HorizontalPodAutoscaler").unwrap().version(),
        "v1"
    );
    assert_eq!(catalog.resolve("events").unwrap().group(), "");
    assert_eq!(catalog.resolve("no").unwrap().scope(), ResourceScope::Cluster);
    let namespaced: Vec<_> =
        catalog.preferred_namespaced_resources().iter().map(|each| each.plural()).collect();
    assert!(namespaced.contains(&"pods") && !namespaced.contains(&"nodes"));
    let batch: Vec<_> =
        catalog.resources_in("batch/v1").unwrap().iter().map(ApiResource::plural).collect();
    assert_eq!(batch, ["cronjobs", "jobs"]);
    let unknown = catalog.resolve("deploymnets").unwrap_err().to_string();
    assert!(unknown.ends_with("did you mean deployments.apps?"), "{unknown}");
}

#[tokio::test]
async fn the_mapper_finds_a_new_type_and_refuses_a_name_that_two_groups_have() {
    let server = Server::cached();
    let discovery = connect(&server, &server.fresh_user()).await.discovery();
    let kind = unique("Thing").replace('-', "x");
    assert_eq!(discovery.resolve(&kind).await.unwrap_err().kind(), ErrorKind::NotFound);
    let (first, second) = (fresh_group(), fresh_group());
    server.admin().install_crd(definition(&first, &kind, &["v1"])).await;
    eventually("the type is found", async || discovery.resolve(&kind).await.is_ok()).await;
    server.admin().install_crd(definition(&second, &kind, &["v1"])).await;
    assert_eq!(
        discovery.resolve(&kind).await.unwrap().group(),
        first,
        "from the remembered catalog"
    );
    eventually("the name is ambiguous", async || {
        discovery.reset();
        discovery.resolve(&kind).await.is_err()
    })
    .await;
    let error = discovery.resolve(&kind).await.unwrap_err().to_string();
    assert!(
        error.contains("is ambiguous") && error.contains(&first) && error.contains(&second),
        "{error}"
    );
}

#[tokio::test]
async fn an_optional_resource_follows_its_type_with_no_right_to_read_crds() {
    let server = Server::cached();
    let (admin, user, group) = (server.admin(), server.fresh_user(), fresh_group());
    admin.grant(&user, None, &["list", "watch"], &format!("widgets.{group}")).await;
    let api_version = format!("{group}/v1");
    let factory = crate::informers::connect(&server.kubeconfig(&user)).await;
    let informer = factory.informer(Resource::<Value>::new(&api_version, "widgets").optional());
    informer.synced_within(PATIENCE).await.unwrap();
    let store = informer.store();
    for name in ["first", "second"] {
        informer.wait_for_status(|status| status.phase() == Phase::Absent).await.unwrap();
        assert!(store.is_empty());
        eventually("the CRD is made", async || {
            let made = admin.send("POST", CRDS, Some(definition(&group, "Widget", &["v1"]))).await;
            matches!(made, Ok((201, _)))
        })
        .await;
        create(&admin, &api_version, "Widget", name).await;
        store.wait_present(name, PATIENCE).await.unwrap();
        admin.delete(&format!("{CRDS}/widgets.{group}")).await;
        store.wait_gone(name, PATIENCE).await.unwrap();
    }
    assert!(server.requests(&user).iter().all(|request| request.code != Some(403)));
}
