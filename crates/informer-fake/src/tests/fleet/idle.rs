//! Stopping the informers that nobody uses.

use std::any::Any;

use super::*;

async fn runs_after(cluster: &FakeCluster, time: Duration) -> bool {
    pass(cluster, time).await;
    !cluster.open_watches().is_empty()
}

#[tokio::test(start_paused = true)]
async fn an_informer_stops_a_while_after_its_last_user_of_any_kind_and_starts_again_on_demand() {
    let cluster = FakeCluster::new();
    cluster.put(pod("a/web"));
    let factory = cluster.factory().stop_when_idle(MINUTE);
    type MakeUser = fn(Informer<Value>) -> Box<dyn Any>;
    let users: [MakeUser; 7] = [
        |pods| Box::new(pods.clone()),
        |pods| Box::new(AnyInformer::from(pods.cluster("east"))),
        |pods| Box::new(pods.store()),
        |pods| Box::new(pods.index(|_| [0])),
        |pods| Box::new(pods.ordered_index(|_| [0])),
        |pods| Box::new(pods.events()),
        |pods| Box::new(pods.on_event(drop)),
    ];
    for make_user in users {
        let user = make_user(factory.informer(pods()));
        assert!(runs_after(&cluster, 70 * SECOND).await);
        assert_eq!(factory.informers()[0].status().objects(), 1);
        let _handler = user.downcast::<Handler>().ok().inspect(|handler| handler.remove());
        assert!(runs_after(&cluster, 59 * SECOND).await);
        assert!(!runs_after(&cluster, 2 * SECOND).await && factory.informers().is_empty());
        assert_eq!(cluster.take_requests()[0], "stream pods");
    }
}

#[tokio::test(start_paused = true)]
async fn each_request_restarts_the_idle_time_and_a_health_check_does_not() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory().stop_when_idle(MINUTE);
    for _ in 0..5 {
        drop(factory.informer(pods()));
        assert!(runs_after(&cluster, 50 * SECOND).await);
        factory.synced().await.unwrap();
        assert_eq!(factory.informers().len(), 1);
    }
    assert!(!runs_after(&cluster, 11 * SECOND).await);
    assert_eq!(cluster.requests().iter().filter(|it| **it == "stream pods").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_handle_from_the_list_of_informers_keeps_an_idle_one_running_and_shared() {
    let cluster = FakeCluster::new();
    let factory = cluster.factory().stop_when_idle(MINUTE);
    drop(factory.informer(pods()));
    let listed = factory.informers();
    assert!(runs_after(&cluster, 2 * MINUTE).await);
    assert!(factory.informer(pods()).is_synced());
    drop(listed);
    assert!(runs_after(&cluster, 59 * SECOND).await);
    assert!(!runs_after(&cluster, 2 * SECOND).await);
}

#[tokio::test(start_paused = true)]
async fn a_shared_informer_is_idle_for_the_longest_time_that_anyone_allows() {
    for (other, runs) in [(Some(SECOND), false), (Some(Duration::MAX), true), (None, true)] {
        let cluster = FakeCluster::new();
        let factory = cluster.factory();
        drop(factory.clone().stop_when_idle(MINUTE).informer(pods()));
        drop(other.into_iter().fold(factory.clone(), Factory::stop_when_idle).informer(pods()));
        assert!(runs_after(&cluster, 59 * SECOND).await);
        assert_eq!(runs_after(&cluster, 60 * MINUTE).await, runs);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_request_that_races_with_an_idle_stop_gets_a_running_informer() {
    let cluster = FakeCluster::new();
    cluster.put(pod("a/web"));
    let factory = cluster.factory().stop_when_idle(Duration::ZERO);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let informer = factory.informer(pods());
        informer.resync(Resync::FromServer).await.unwrap();
        assert!(!informer.is_stopped() && informer.store().len() == 1);
        drop(informer);
        std::thread::sleep(Duration::from_micros(rng.u64(..2000)));
    }
}
