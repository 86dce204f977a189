//! The three sources of resources, their combination, and one of a user's own.

use tokio::sync::watch;

use super::*;
use futures_util::TryStreamExt;

/// A source that lists the resources that the test last sent to it.
pub(super) struct Steered(watch::Receiver<Vec<ApiResource>>);

impl Steered {
    pub(super) fn new(resources: &[ApiResource]) -> (watch::Sender<Vec<ApiResource>>, Self) {
        let (steer, resources) = watch::channel(resources.to_vec());
        (steer, Self(resources))
    }
}

#[async_trait]
impl ResourceSource for Steered {
    fn catalog(&self) -> Catalog {
        self.0.borrow().iter().cloned().collect()
    }

    fn is_ready(&self) -> bool {
        true
    }

    async fn changed(&mut self) {
        self.0.changed().await.expect("the test has dropped the sender");
    }
}

fn core(plural: &str, kind: &str) -> ApiResource {
    ApiResource::new("v1", plural, kind, ResourceScope::Namespaced)
}

#[tokio::test(start_paused = true)]
async fn a_fixed_resource_that_is_not_installed_is_synced_and_goes_live() {
    let cluster = FakeCluster::new();
    let all = cluster.factory().discovering().source(FixedResources::new([widgets("v1")])).spawn();
    let mut events = all.events();
    all.synced().await.unwrap();
    assert_eq!(heard(&mut events), ["widgets: Synced", "Synced"]);
    cluster.install(widgets("v1"));
    cluster.put(widget("v1", "a/one"));
    pass(&cluster, MINUTE).await;
    assert_eq!(heard(&mut events), ["widgets: Added a/one (relist)"]);
    cluster.uninstall_version("widgets", "v1");
    pass(&cluster, MINUTE).await;
    assert_eq!(heard(&mut events), ["widgets: Deleted a/one (relist)"]);
}

#[tokio::test(start_paused = true)]
async fn the_crd_source_names_only_established_and_served_versions() {
    let cluster = FakeCluster::new();
    let mut crd = definition(&["v1alpha1", "v1", "v2"]);
    crd["spec"]["versions"][2]["served"] = false.into();
    crd["status"] = json!({"conditions": [{"type": "Established", "status": "False"}]});
    cluster.put(crd);
    let factory = cluster.factory();
    let all = factory.discovering().source(CrdResources::new(&factory)).every_version().spawn();
    all.synced().await.unwrap();
    assert_eq!(names(&all), NOTHING);
    cluster.edit("customresourcedefinitions", "widgets.example.com", |crd| {
        crd["status"]["conditions"][0]["status"] = "True".into();
    });
    cluster.settle().await;
    assert_eq!(names(&all), ["widgets v1", "widgets v1alpha1"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_refused_fails_the_wait_and_leaves_the_others_running() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::forbidden().resource("customresourcedefinitions"));
    let factory = cluster.factory();
    let fixed = FixedResources::new([core("pods", "Pod")]);
    let all = factory.discovering().source(CrdResources::new(&factory)).source(fixed).spawn();
    let mut events = all.events();
    let refusal =
        "cannot list customresourcedefinitions.apiextensions.k8s.io: forbidden (HTTP 403)";
    let error = all.synced().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Refused, format!("not every informer synced: {refusal}"))
    );
    pass(&cluster, 5 * MINUTE).await;
    assert_eq!(heard(&mut events), [&format!("Error: {refusal}"), "pods: Synced"]);
    assert!(
        all.informer("widgets")
            .unwrap_err()
            .to_string()
            .ends_with(&format!("is not known yet: {refusal}"))
    );
    cluster.heal();
    cluster.settle().await;
    assert_eq!(heard(&mut events), ["Synced"]);
}

#[tokio::test(start_paused = true)]
async fn a_resource_is_watched_while_any_source_names_it() {
    let cluster = FakeCluster::new();
    cluster.put(definition(&["v1", "v2"]));
    let (first, first_source) = Steered::new(&[widgets("v1")]);
    let (second, second_source) = Steered::new(&[widgets("v2"), core("pods", "Pod")]);
    let all = cluster.factory().discovering().source(first_source).source(second_source).spawn();
    all.synced().await.unwrap();
    assert_eq!(names(&all), ["pods v1", "widgets v1"]);
    let informer = all.informer("widgets").unwrap();
    first.send_replace(Vec::new());
    cluster.settle().await;
    assert_eq!(names(&all), ["pods v1", "widgets v2"]);
    assert!(!informer.is_stopped());
    second.send_replace(Vec::new());
    cluster.settle().await;
    assert_eq!((names(&all).len(), watches(&cluster).len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_panics_is_reported_and_its_resources_stay() {
    let cluster = FakeCluster::new();
    let (steer, source) = Steered::new(&[core("pods", "Pod")]);
    let all = cluster.factory().discovering().source(source).spawn();
    all.synced().await.unwrap();
    drop(steer);
    cluster.put(pod("a/web"));
    cluster.settle().await;
    let heard = heard(&mut all.events());
    assert!(heard[0].contains("panicked: the test has dropped the sender"), "{heard:?}");
    assert_eq!(heard[1..], ["pods: Added a/web (initial)", "pods: Synced", "Synced"]);
}

#[tokio::test(start_paused = true)]
async fn the_default_source_follows_crds_at_once_and_polls_where_it_may_not() {
    for (may_read_crds, within) in [(true, 2 * SECOND), (false, 20 * SECOND)] {
        let cluster = FakeCluster::new();
        if !may_read_crds {
            cluster.fail(Fault::forbidden().resource("customresourcedefinitions"));
        }
        let all = custom(&cluster.factory()).poll_every(20 * SECOND).spawn();
        let mut events = all.events();
        all.synced_within(SECOND).await.unwrap();
        tokio::time::sleep(3 * SECOND).await;
        cluster.put(definition(&["v1"]));
        cluster.put(widget("v1", "a/one"));
        tokio::time::sleep(within).await;
        assert_eq!(
            heard(&mut events),
            ["Synced", "widgets: Added a/one (initial)", "widgets: Synced"]
        );
        cluster.delete("customresourcedefinitions", "widgets.example.com");
        tokio::time::sleep(within + SECOND).await;
        assert_eq!(names(&all), NOTHING);
        assert_eq!(heard(&mut events), ["widgets: Deleted a/one (watch)"]);
    }
}

#[tokio::test(start_paused = true)]
async fn discovery_that_is_down_is_retried_gently_reported_once_and_removes_nothing() {
    let cluster = FakeCluster::new();
    cluster.install(widgets("v1"));
    let all = custom(&cluster.factory()).spawn();
    let mut events = all.events();
    cluster.settle().await;
    events.drain();
    cluster.fail(Fault::status(503).verb(Verb::Discover));
    cluster.take_requests();
    tokio::time::sleep(5 * MINUTE).await;
    assert_eq!(heard(&mut events), ["Error: cannot discover /api: injected fault (HTTP 503)"]);
    assert_eq!(names(&all), ["widgets v1"]);
    let tries = cluster.requests().iter().filter(|request| **request == "discover /apis").count();
    assert!((10..=25).contains(&tries), "{tries} tries");
}

/// A server whose list of groups can leave out the custom ones or mark them as stale.
struct Unsteady {
    cluster: FakeCluster,
    edit: watch::Receiver<fn(&mut Value)>,
}

#[async_trait]
impl Transport for Unsteady {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if request.path() != ["apis"] {
            return self.cluster.send(request).await;
        }
        let body: Vec<_> = self.cluster.send(request).await?.try_collect().await?;
        let mut document: Value = serde_json::from_slice(&body.concat()).unwrap();
        let groups = document.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
        groups
            .filter(|group| group["metadata"]["name"] == "example.com")
            .for_each(*self.edit.borrow());
        Ok(RawResponse::new(200, document.to_string()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_is_left_out_or_failing_keeps_its_informers_and_hides_no_other() {
    let left_out: fn(&mut Value) = |group| group["versions"] = json!([]);
    let failing: fn(&mut Value) =
        |group| group["versions"] = json!([{"version": "v1", "freshness": "Stale"}]);
    for (fault, errors) in [(left_out, 0), (failing, 1)] {
        let cluster = FakeCluster::new();
        cluster.install(widgets("v1"));
        cluster.put(widget("v1", "a/one"));
        let (steer, edit) = watch::channel::<fn(&mut Value)>(|_| {});
        let unsteady = Unsteady { cluster: cluster.clone(), edit };
        let factory = Factory::from_transport(unsteady);
        let all = factory.discovering().only(|each| each.group().starts_with("example.")).spawn();
        let mut events = all.events();
        all.synced().await.unwrap();
        events.drain();

        steer.send_replace(fault);
        cluster.install(ApiResource::new(
            "example.org/v1",
            "gadgets",
            "Gadget",
            ResourceScope::Cluster,
        ));
        tokio::time::sleep(5 * MINUTE).await;
        assert_eq!(names(&all), ["widgets v1", "gadgets v1"]);
        let heard = heard(&mut events);
        assert_eq!(heard[errors..], ["gadgets.example.org: Synced"]);
        assert!(
            heard[..errors]
                .iter()
                .all(|line| line.starts_with("Error: cannot discover example.com/v1"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_source_asks_for_crds_that_it_may_not_read_only_once_an_hour() {
    let cluster = FakeCluster::new();
    cluster.fail(Fault::forbidden().resource("customresourcedefinitions"));
    let _all = custom(&cluster.factory()).spawn();
    let asks_within = async |time| {
        tokio::time::sleep(time).await;
        cluster.take_requests().iter().any(|request| request.to_string().contains("customresource"))
    };
    assert!(asks_within(MINUTE).await);
    assert!(!asks_within(58 * MINUTE).await);
    assert!(asks_within(3 * MINUTE).await);
}

#[tokio::test(start_paused = true)]
async fn each_outage_of_the_crd_source_is_reported() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory();
    let source: Box<dyn ResourceSource> = Box::new(CrdResources::new(&factory));
    let mut events = factory.discovering().source(source).spawn().events();
    cluster.settle().await;
    events.drain();
    for _ in 0..2 {
        cluster.drop_watches();
        pass(&cluster, MINUTE).await;
        let heard = heard(&mut events);
        assert!(
            matches!(&heard[..], [line] if line.starts_with("Error: cannot watch")),
            "{heard:?}"
        );
    }
}
