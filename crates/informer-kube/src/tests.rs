//! kube's client and controller on a fake cluster. `tests/` compares the same calls with a real
//! server.

use informer_fake::{FakeCluster, Fault, Value, Verb, json};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, LogParams};

use super::*;

fn put(cluster: &FakeCluster, kind: &str, name: &str) -> Value {
    cluster.put(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}))
}

#[tokio::test(start_paused = true)]
async fn a_kube_client_meets_the_fakes_faults() {
    let cluster = FakeCluster::new();
    put(&cluster, "ConfigMap", "a");
    let maps = Api::<ConfigMap>::default_namespaced(client(cluster.clone(), "default"));
    cluster.fail(Fault::forbidden().verb(Verb::Get).times(1));
    assert!(matches!(maps.get("a").await, Err(kube::Error::Api(status)) if status.code == 403));
    assert_eq!(maps.get_opt("a b?").await.unwrap(), None);

    let mut map = maps.get("a").await.unwrap();
    map.data = Some([("k".into(), "v".into())].into());
    cluster.fail(Fault::cut().verb(Verb::Update).times(1));
    let lost = maps.replace("a", &Default::default(), &map).await;
    assert!(matches!(lost, Err(kube::Error::Service(_))), "{lost:?}");
    assert_eq!(cluster.get("configmaps", "default/a").unwrap()["data"]["k"], "v");
    assert_eq!(cluster.requests()[1], "get configmaps default/a b?");
    assert_eq!(cluster.take_writes(), ["update configmaps default/a"]);
}

#[tokio::test(start_paused = true)]
async fn what_the_fake_cannot_answer_goes_to_answer_raw() {
    let cluster = FakeCluster::new();
    cluster.answer_raw(|request| Ok(request.to_string().into()));
    let pods = Api::<Pod>::default_namespaced(client(cluster, "shop"));
    let log = pods.logs("web", &LogParams::default()).await.unwrap();
    assert_eq!(log, r#""GET /api/v1/namespaces/shop/pods/web/log""#);
}

#[tokio::test(start_paused = true)]
async fn an_informer_on_a_kube_client_resumes_after_a_broken_watch() {
    let cluster = FakeCluster::new();
    put(&cluster, "Pod", "a");
    let pods = factory(client(cluster.clone(), "default")).informer(builtin!(Pod));
    pods.synced().await.unwrap();
    cluster.drop_watches();
    put(&cluster, "Pod", "b");
    pods.store().wait_present("default/b", std::time::Duration::from_secs(5)).await.unwrap();
    assert_eq!(cluster.requests(), ["stream pods", "probe pods", "watch pods"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_login_is_a_refusal_that_shows_nothing_of_the_plugin() {
    let service = tower::service_fn(|_| async {
        let error = kube::client::AuthError::AuthExec("token=hunter2".into());
        Err::<http::Response<kube::client::Body>, _>(error)
    });
    let pods = factory(kube::Client::new(service, "default")).informer(builtin!(Pod));
    let error = pods.synced().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

#[cfg(feature = "runtime")]
mod runtime {
    use std::sync::Arc;
    use std::time::Duration;

    use futures_util::{FutureExt, StreamExt};
    use kube::api::{Patch, PatchParams};
    use kube::runtime::controller::Action;
    use kube::{Resource as _, ResourceExt};
    use tokio::time::sleep;

    use super::*;

    /// A reconciler as a kube-rs program has it.
    async fn reconcile(map: Arc<ConfigMap>, pods: Arc<Api<Pod>>) -> Result<Action, kube::Error> {
        let metadata =
            json!({"name": map.name_any(), "ownerReferences": [map.controller_owner_ref(&())]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
        pods.patch(&map.name_any(), &PatchParams::apply("test"), &Patch::Apply(pod)).await?;
        Ok(Action::await_change())
    }

    #[tokio::test(start_paused = true)]
    async fn kubes_controller_runs_on_informers_and_on_its_own_watches() {
        for uses_informers in [true, false] {
            let cluster = FakeCluster::new();
            put(&cluster, "ConfigMap", "early");
            let (factory, client) = (cluster.factory(), client(cluster.clone(), "default"));
            let pods = Api::<Pod>::default_namespaced(client.clone());
            let controller = match uses_informers {
                true => controller(&factory.informer(builtin!(ConfigMap)))
                    .owns_stream(changes(&factory.informer(builtin!(Pod)))),
                false => kube::runtime::Controller::new(Api::all(client), Default::default())
                    .owns(pods.clone(), Default::default()),
            };
            let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(30));
            tokio::spawn(controller.run(reconcile, retry, Arc::new(pods)).count());
            sleep(Duration::from_secs(1)).await;
            assert_eq!(cluster.keys("pods"), ["default/early"]);

            cluster.fail(Fault::status(500).verb(Verb::Apply).times(1));
            cluster.drop_watches();
            cluster.delete("pods", "default/early");
            put(&cluster, "ConfigMap", "late");
            cluster.expire_history();
            sleep(Duration::from_secs(60)).await;
            assert_eq!(cluster.keys("pods"), ["default/early", "default/late"]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_list_is_whole_and_a_relist_is_its_differences() {
        let cluster = FakeCluster::new();
        ["gone", "kept", "later"].iter().for_each(|name| _ = put(&cluster, "Pod", name));
        cluster.fail(Fault::forbidden().namespace("slow"));
        let pods = cluster.factory().informer(builtin!(Pod).namespaces(["default", "slow"]));
        let mut events = watcher(&pods);
        let mut drain = || {
            let ready = std::iter::from_fn(|| events.next().now_or_never()?);
            let name = |event| match event {
                kube::runtime::watcher::Event::<Pod>::InitApply(pod) => {
                    format!("={}", pod.name_any())
                }
                kube::runtime::watcher::Event::Apply(pod) => format!("+{}", pod.name_any()),
                kube::runtime::watcher::Event::Delete(pod) => format!("-{}", pod.name_any()),
                other => format!("{other:?}"),
            };
            ready.map(Result::unwrap).map(name).collect::<Vec<_>>().join(" ")
        };
        sleep(Duration::from_secs(1)).await;
        cluster.delete("pods", "default/gone");
        cluster.heal();
        sleep(Duration::from_secs(60)).await;
        assert_eq!(drain(), "Init =kept =later InitDone");

        cluster.drop_watches();
        cluster.delete("pods", "default/later");
        put(&cluster, "Pod", "new");
        cluster.expire_history();
        sleep(Duration::from_secs(60)).await;
        assert_eq!(drain(), "-later +new");
    }
}
