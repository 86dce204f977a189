//! Waiting for one object.

use super::*;

/// The result of `wait`, which must end only because of `change`.
async fn after<R>(change: impl FnOnce(), wait: impl Future<Output = Result<R, Error>>) -> R {
    let mut wait = std::pin::pin!(wait);
    assert!(tokio::time::timeout(SECOND, &mut wait).await.is_err(), "it did not wait");
    change();
    wait.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn waits_end_when_the_object_is_present_fits_is_replaced_or_is_gone() {
    let (server, informer) = started("").await;
    let store = informer.store();
    assert_eq!(*after(|| _ = server.put("a#1=1"), store.wait_present("a", MINUTE)).await, 1);
    let grown = store.wait_for("a", MINUTE, |object| **object > 1);
    assert_eq!(*after(|| _ = server.put("a#1=2"), grown).await, 2);
    after(|| _ = server.put("a#2"), store.wait_gone("a", MINUTE)).await;
    after(|| _ = server.delete("a#2"), store.wait_gone("a", MINUTE)).await;
}

#[tokio::test(start_paused = true)]
async fn an_object_is_not_gone_before_the_first_list_nor_while_it_is_undecodable() {
    let server = Server::new("a!");
    let store = server.stall().informer().store();
    for why in ["its state is unknown, and the cache of pods is not live", "bad"] {
        let error = store.wait_gone("a", 10 * SECOND).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("cannot wait for pods: a: timed out after 10s: {why}")
        );
        server.heal();
        sleep(MINUTE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_cannot_end_well_says_why() {
    let server = Server::new("ns/a");
    let source = server.source().scope(Scope::all().in_namespace("ns"));
    let store = Informer::builder(source).spawn().store();
    let why =
        async |key| store.wait_for(key, MINUTE, |_| false).await.unwrap_err().message().to_owned();
    assert_eq!(why("ns/a").await, "timed out after 60s: it is at version 1");
    assert_eq!(why("other/a").await, "this key is not watched");
    server.fail(ErrorKind::Transport);
    let stale = "the cache of pods is not live: cannot watch pods: transport";
    assert_eq!(why("ns/b").await, format!("timed out after 60s: it is absent, and {stale}"));
    server.fail(ErrorKind::Refused);
    assert_eq!(why("ns/b").await, "refused");
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_version_gives_the_object_as_it_is_once_the_store_has_got_there() {
    let (server, informer) = started("a=1").await;
    let store = informer.store();
    let at = |key, version| store.wait_for_version(key, version, MINUTE);
    assert_eq!(values(after(|| _ = server.put("a=2 a=3"), at("a", "2")).await), "a=3");
    assert_eq!(after(|| _ = server.put("b").delete("b"), at("b", "4")).await, None);
    server.put("a!");
    assert_eq!(at("a", "6").await.unwrap_err().kind(), ErrorKind::Undecodable);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_selector_hides_is_answered_by_asking_the_server() {
    struct Selected;
    #[async_trait]
    impl ListWatch for Selected {
        type Value = u32;

        async fn list(&self, _: ListRequest) -> Result<List<u32>, Error> {
            Ok(List::new([], "1"))
        }

        async fn watch(&self, _: WatchRequest) -> Result<Watch<u32>, Error> {
            Ok(Watch::new(futures_util::stream::pending()))
        }

        async fn contains(&self, key: &Key) -> Result<bool, Error> {
            Ok(key == "late")
        }
    }
    telemetry::capture_logs();
    let store = Informer::builder(Source::new(Selected).transform(|n| n)).spawn().store();
    let start = Instant::now();
    assert_eq!(store.wait_for_version("hidden", "2", MINUTE).await.unwrap(), None);
    assert_eq!(start.elapsed(), 500 * MILLI);
    let late = store.wait_for_version("late", "2", MINUTE).await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn events_do_not_wake_a_task_that_waits_for_a_sync_or_a_stop() {
    let (server, polls) = (Server::new("a/1"), Notes::default());
    let (informer, sources) = Informer::empty("pods", Settings::default());
    let scoped = |server: &Server, name| server.source().scope(Scope::all().in_namespace(name));
    sources.add([scoped(&server, "a"), scoped(Server::new("").stall(), "b")]).unwrap();
    informer.on_event(drop);
    settle().await;
    let (waiter, notes) = (informer.clone(), polls.clone());
    let waiting = tokio::spawn(async move {
        let mut waits = std::pin::pin!(async { tokio::join!(waiter.synced(), waiter.stopped()) });
        std::future::poll_fn(|cx| {
            notes.add("polled");
            waits.as_mut().poll(cx)
        })
        .await
    });
    assert_eq!(polls.take().await, "polled");
    server.put("a/2 a/3");
    assert_eq!((polls.take().await, informer.store().len()), (String::new(), 3));
    informer.stop();
    assert_eq!(waiting.await.unwrap().0.unwrap_err().kind(), ErrorKind::Stopped);
}
