//! Readers, subscribers and stops that race with commits on other threads.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::*;

const OBJECTS: usize = 20;

/// Each list gives every object the next value, and watches send no events.
fn rounds() -> Informer<u32> {
    telemetry::capture_logs();
    let (mut mock, mut round) = (MockListWatch::new(), 0);
    mock.expect_list().returning(move |_| {
        round += 1;
        let items = (0..OBJECTS).map(|n| item(&format!("k{n}@{round}={round}")));
        Ok(List::new(items, round.to_string()))
    });
    mock.expect_watch().returning(|_| Ok(Watch::new(futures_util::stream::pending())));
    Informer::builder(mock).spawn()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn readers_and_subscribers_that_join_while_lists_commit_see_whole_states_and_no_gap() {
    let (informer, done) = (rounds(), Arc::new(AtomicBool::new(false)));
    informer.synced().await.unwrap();
    let joins = Arc::new(AtomicU32::new(0));
    let joiners = [(); 2].map(|()| {
        let (informer, done, joins) = (informer.clone(), done.clone(), joins.clone());
        tokio::spawn(async move {
            while !done.load(Ordering::SeqCst) {
                let mut events = informer.subscribe().backlog_limit(usize::MAX).events();
                let (index, mut replica) =
                    (informer.index(|object| [**object]), Replica::default());
                for position in 0..=2 * OBJECTS {
                    let event = events.recv().await.unwrap();
                    replica.apply(&event);
                    assert_eq!(matches!(event, Event::Synced), position == OBJECTS);
                    let snapshot = informer.store().snapshot();
                    let round = *snapshot.get("k0").unwrap();
                    assert!(event.object().is_none_or(|object| **object <= round));
                    assert_eq!(snapshot.by_index(&index, &round), snapshot.list());
                    // A read by key is never older than a snapshot before it, nor newer than one
                    // after it.
                    let by_key = *informer.store().get("k9").unwrap();
                    let later = *informer.store().snapshot().get("k0").unwrap();
                    assert!((round..=later).contains(&by_key));
                }
                joins.fetch_add(1, Ordering::SeqCst);
            }
        })
    });
    while !joiners.iter().all(|joiner| joiner.is_finished()) {
        informer.resync(Resync::FromServer).await.unwrap();
        done.store(joins.load(Ordering::SeqCst) >= 100, Ordering::SeqCst);
    }
    for joiner in joiners {
        joiner.await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_stop_that_races_with_lists_starts_at_most_the_call_that_had_its_event() {
    for _ in 0..50 {
        let (informer, calls) = (rounds(), Arc::new(AtomicU32::new(0)));
        informer.resync_every(MILLI, Resync::FromServer);
        let (counter, (alive, ended)) = (calls.clone(), tokio::sync::oneshot::channel::<()>());
        let handler = informer.on_event(move |_| {
            let _dropped_with_the_handler = &alive;
            counter.fetch_add(1, Ordering::SeqCst);
        });
        handler.synced().await.unwrap();
        informer.resync(Resync::FromServer).await.unwrap();
        informer.stop();
        let (at_the_stop, content) = (calls.load(Ordering::SeqCst), informer.store().list());
        informer.stopped().await;
        ended.await.unwrap_err();
        assert!(calls.load(Ordering::SeqCst) <= at_the_stop + 1);
        assert_eq!(informer.store().list(), content);
    }
}
