//! Waiting for sync, the status, and readiness.

use super::*;
use crate::internal::outside_deadline;

#[tokio::test(start_paused = true)]
async fn a_wait_for_sync_rides_out_faults_that_pass() {
    for (kind, lasts) in [(ErrorKind::Transport, 10 * MINUTE), (ErrorKind::Refused, 4 * SECOND)] {
        let server = Server::new("a");
        let informer = server.fail(kind).informer();
        let heal = async {
            sleep(lasts).await;
            server.heal();
        };
        tokio::join!(informer.synced(), heal).0.unwrap();
        assert_eq!(informer.store().keys(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_sync_fails_on_a_refusal_that_lasts_while_the_informer_keeps_trying() {
    for (kind, seconds) in
        [(ErrorKind::Invalid, 0), (ErrorKind::Refused, 5), (ErrorKind::NotFound, 5)]
    {
        let (server, start) = (Server::new("a"), Instant::now());
        let informer = server.fail(kind).informer();
        let refusal = informer.synced().await.unwrap_err();
        assert_eq!(refusal.to_string(), format!("cannot list pods: {}", kind.as_str()));
        assert_eq!((refusal.kind(), start.elapsed().as_secs()), (kind, seconds));
        server.heal();
        informer.wait_for_status(Status::is_synced).await.unwrap();
        informer.synced().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_with_a_timeout_carries_the_last_error() {
    let informer = Server::new("a").fail(ErrorKind::Transport).informer();
    let error = informer.synced_within(MINUTE).await.unwrap_err();
    let expected = "the cache of pods did not sync within 60s: cannot list pods: transport";
    assert_eq!((error.kind(), error.to_string()), (ErrorKind::TimedOut, expected.into()));
}

#[tokio::test(start_paused = true)]
async fn the_status_and_the_probe_say_how_stale_the_store_is_and_why() {
    let server = Server::new("a b!");
    let informer = server.builder().name("things").spawn();
    assert_eq!(
        informer.check_ready(MINUTE).unwrap_err().to_string(),
        "the cache of things is not synced"
    );
    assert_eq!(
        (informer.status().phase(), informer.status().since_heard()),
        (Phase::Listing, None)
    );
    sleep(MINUTE).await;
    let status = informer.status();
    assert_eq!((status.name(), status.phase(), status.objects()), ("things", Phase::Watching, 1));
    assert_eq!((status.stale_for(), status.since_heard()), (None, Some(MINUTE)));
    assert_eq!((status.resource_version(), status.undecodable()), (Some("2"), &["b".into()][..]));
    assert!(status.last_error().is_none() && informer.check_ready(Duration::ZERO).is_ok());

    server.fail(ErrorKind::Transport);
    sleep(MINUTE).await;
    let status = informer.status();
    assert_eq!((status.phase(), status.stale_for()), (Phase::BackingOff, Some(MINUTE)));
    assert!(status.sources()[0].retry_in().is_some_and(|wait| wait <= 30 * SECOND));
    informer.check_ready(MINUTE).unwrap();
    let expected = "the cache of things has been stale for 60.0s: cannot watch things: transport";
    assert_eq!(informer.check_ready(MINUTE - MILLI).unwrap_err().to_string(), expected);

    server.heal();
    let status = informer.wait_for_status(|status| status.stale_for().is_none()).await.unwrap();
    assert_eq!(status.last_error().map(Error::kind), Some(ErrorKind::Transport));
    let watches = server.requests().matches("watch").count() as u64;
    assert_eq!((status.relists(), status.reconnects()), (0, watches - 1));
}

#[tokio::test(start_paused = true)]
async fn a_wait_on_the_status_notices_time_passing() {
    let (_server, informer) = started("").await;
    let quiet = informer.wait_for_status(|status| status.since_heard() > Some(10 * SECOND)).await;
    assert_eq!(quiet.unwrap().since_heard().unwrap().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn the_status_shows_each_subscriber_by_its_name_or_its_place_in_the_code() {
    let (_server, informer) = started("a").await;
    let (_unread, line) = (informer.events(), line!());
    informer.subscribe().name("mine").on_event(drop);
    settle().await;
    let status = informer.status();
    let [stream, handler] = status.subscribers() else { panic!("{status:?}") };
    assert!(stream.name().starts_with(&format!("{}:{line}:", file!())), "{}", stream.name());
    assert_eq!(
        (stream.backlog(), stream.is_idle(), stream.runs_in_background()),
        (2, false, false)
    );
    assert_eq!(
        (handler.name(), handler.is_idle(), handler.runs_in_background()),
        ("mine", true, true)
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_may_wait_for_a_login_as_long_as_it_takes_and_then_has_its_deadline() {
    struct Login;
    #[async_trait]
    impl ListWatch for Login {
        type Value = u32;

        async fn list(&self, _: ListRequest) -> Result<List<u32>, Error> {
            outside_deadline(sleep(110 * SECOND)).await;
            std::future::pending().await
        }

        async fn watch(&self, _: WatchRequest) -> Result<Watch<u32>, Error> {
            unreachable!()
        }
    }
    telemetry::capture_logs();
    let start = Instant::now();
    let event = Informer::builder(Login).spawn().events().recv().await.unwrap();
    assert_eq!(event.to_string(), "Error: cannot list Login: the server sent nothing for 20s");
    assert_eq!(start.elapsed(), 130 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_login_that_holds_up_the_next_watch_makes_the_store_stale() {
    struct Expiring;
    #[async_trait]
    impl ListWatch for Expiring {
        type Value = u32;

        async fn list(&self, _: ListRequest) -> Result<List<u32>, Error> {
            Ok(List::new([], "1"))
        }

        async fn watch(&self, _: WatchRequest) -> Result<Watch<u32>, Error> {
            outside_deadline(std::future::pending()).await
        }
    }
    telemetry::capture_logs();
    let source: Box<dyn ListWatch<Value = u32>> = Box::new(Expiring);
    let informer = Informer::builder(Source::new(source).name("pods")).spawn();
    sleep(2 * MINUTE).await;
    let error = informer.check_ready(MINUTE).unwrap_err();
    assert_eq!(error.to_string(), "the cache of pods has been stale for 120.0s");
    assert_eq!(Informer::builder(Arc::new(Expiring)).spawn().name(), "Expiring");
}
