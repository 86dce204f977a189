//! Resyncs from the cache and from the server.

use super::*;

const REPLAY: &str = "Modified a (resync)";

/// Lets time pass, and returns the seconds in which the subscriber received a resync.
async fn resyncs_within(seconds: u64, subscription: Subscription<u32>) -> Vec<u64> {
    let (start, mut events, mut times) = (Instant::now(), subscription.events(), Vec::new());
    let end = start + seconds as u32 * SECOND;
    while let Ok(Some(event)) = tokio::time::timeout_at(end, events.recv()).await {
        if event == REPLAY {
            times.push(start.elapsed().as_secs());
        }
    }
    times
}

#[tokio::test(start_paused = true)]
async fn a_resync_from_the_cache_replays_the_store_at_once_and_makes_no_request() {
    let (server, informer) = started("a").await;
    let mut events = live(&informer);
    drop(informer.resync(Resync::FromCache));
    let [Event::Modified { old, new, cause: Cause::Resync }] = &events.drain()[..] else {
        panic!()
    };
    assert!(Object::ptr_eq(old, new));
    assert_eq!((heard(&mut events).await, server.requests()), ("".into(), "".into()));
}

#[tokio::test(start_paused = true)]
async fn a_resync_from_the_server_ends_once_its_events_are_queued() {
    let (server, informer) = started("a b").await;
    let (mut events, start) = (live(&informer), Instant::now());
    server.delete("b");
    informer.resync(Resync::FromServer).await.unwrap();
    assert_eq!(joined(events.drain()), "Deleted b (relist), Modified a (resync)");
    assert_eq!(start.elapsed().as_millis(), 0);
    drop(informer.resync(Resync::FromServer));
    assert_eq!(heard(&mut events).await, REPLAY);
    assert_eq!(server.requests().matches("list").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_resync_from_the_server_rides_out_an_outage_and_fails_on_a_refusal_or_a_stop() {
    let (server, informer) = started("a").await;
    server.fail(ErrorKind::Transport);
    let mut resync = informer.resync(Resync::FromServer);
    assert!(tokio::time::timeout(MINUTE, &mut resync).await.is_err());
    server.heal();
    resync.await.unwrap();

    server.fail(ErrorKind::Refused);
    let refusal = informer.resync(Resync::FromServer).await.unwrap_err();
    assert_eq!(refusal.to_string(), "cannot list pods: refused");
    let resync = informer.resync(Resync::FromServer);
    informer.stop();
    assert_eq!(resync.await.unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test(start_paused = true)]
async fn periodic_resyncs_are_on_time_on_a_quiet_cluster_and_on_a_busy_one() {
    for (mode, lists) in [(Resync::FromCache, 1), (Resync::FromServer, 4)] {
        for writes in ["", "b"] {
            let server = Server::new("a");
            let informer = server.builder().resync_every(10 * SECOND, mode).spawn();
            let write = async {
                loop {
                    server.put(writes);
                    sleep(70 * MILLI).await;
                }
            };
            tokio::select! {
                times = resyncs_within(35, informer.subscribe()) => assert_eq!(times, [10, 20, 30]),
                () = write => {}
            }
            assert_eq!(server.requests().matches("list").count(), lists);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn of_the_periods_asked_of_a_running_informer_the_shortest_counts() {
    for mode in [Resync::FromCache, Resync::FromServer] {
        let (_server, informer) = started("a").await;
        for seconds in [15, 10, 20, 0] {
            informer.resync_every(seconds * SECOND, mode);
        }
        assert_eq!(resyncs_within(35, informer.subscribe()).await, [10, 20, 30]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscribers_own_period_replaces_the_informers_for_it_alone() {
    let server = Server::new("a");
    let informer = server.builder().resync_every(10 * SECOND, Resync::FromCache).spawn();
    let unchanging = || informer.subscribe().changes_of(|_| ());
    let times = tokio::join!(
        resyncs_within(25, informer.subscribe()),
        resyncs_within(25, informer.subscribe().resync_every(7 * SECOND)),
        resyncs_within(25, informer.subscribe().resync_every(Duration::ZERO)),
        resyncs_within(25, unchanging()),
        resyncs_within(25, unchanging().resync_every(12 * SECOND)),
    );
    assert_eq!(times, (vec![10, 20], vec![7, 14, 21], vec![], vec![], vec![12, 24]));
}

#[tokio::test(start_paused = true)]
async fn a_period_set_on_the_builder_survives_later_settings() {
    let builder = Server::new("a").builder().resync_every(10 * SECOND, Resync::FromCache);
    let informer = builder.settings(Settings::default()).spawn();
    assert_eq!(resyncs_within(15, informer.subscribe()).await, [10]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_durations_overflow_nothing() {
    let max = Duration::MAX;
    let settings = Settings::default().request_timeout(max).watch_timeout(max).backoff(max, max);
    let settings = settings.resync_every(max, Resync::FromCache).backlog_limit(usize::MAX);
    let server = Server::new("a");
    let informer =
        server.builder().settings(settings).resync_every(max, Resync::FromServer).spawn();
    let mut events = informer.subscribe().resync_every(max).events();
    informer.synced_within(max).await.unwrap();
    informer.store().wait_present("a", max).await.unwrap();
    settle().await;
    server.cut(ErrorKind::Transport);
    let expected = "Added a (initial), Synced, Error: cannot watch pods: transport";
    assert_eq!((heard(&mut events).await, informer.is_stopped()), (expected.into(), false));
}
