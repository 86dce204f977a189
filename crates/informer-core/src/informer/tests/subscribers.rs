//! What a subscriber receives when it is late, slow, filtered, or away during an outage.

use super::*;

#[tokio::test(start_paused = true)]
async fn early_and_late_subscribers_share_one_watch_and_get_objects_synced_and_changes() {
    let server = Server::new("b a");
    let informer = server.informer();
    let mut early = informer.events();
    assert_eq!(heard(&mut early).await, "Added a (initial), Added b (initial), Synced");
    server.put("c").delete("a");
    settle().await;
    let mut late = informer.events();
    server.put("b");
    assert_eq!(heard(&mut early).await, "Added c (watch), Deleted a (watch), Modified b (watch)");
    let expected = "Added b (initial), Added c (initial), Synced, Modified b (watch)";
    assert_eq!(heard(&mut late).await, expected);
    assert_eq!(
        (server.requests(), informer.resource_version()),
        ("list, watch".into(), Some("5".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn half_a_list_is_visible_to_nobody() {
    let (server, informer) = started("a=1").await;
    server.cut(ErrorKind::Expired).stall().put("a=2 b=3");
    recover().await;
    let mut late = informer.events();
    assert_eq!(
        (informer.status().phase(), informer.status().sources()[0].listed()),
        (Phase::Listing, 2)
    );
    assert_eq!(values(informer.store().list()), "a=1");
    server.heal();
    sleep(MINUTE).await;
    let stall = "Error: cannot list pods: the server sent nothing for 20s";
    let expected =
        format!("Added a (initial), Synced, {stall}, Modified a (relist), Added b (relist)");
    assert_eq!(heard(&mut late).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_held_handler_that_sees_an_add_sees_the_delete_that_a_relist_found() {
    let (server, informer) = started("").await;
    let notes = Notes::default();
    let (_, gate) = notes.gated(informer.subscribe());
    server.put("x").cut(ErrorKind::Expired).delete("x");
    recover().await;
    gate.add_permits(100);
    let expected = "Synced, Added x (watch), Error: cannot watch pods: expired, Deleted x (relist)";
    assert_eq!(notes.take().await, expected);
}

#[tokio::test(start_paused = true)]
async fn an_object_made_again_during_an_outage_is_deleted_and_then_added() {
    let (server, informer) = started("x#1").await;
    let mut events = live(&informer);
    server.cut(ErrorKind::Expired).delete("x#1").put("x#2");
    recover().await;
    let expected = "Error: cannot watch pods: expired, Deleted x (relist), Added x (relist)";
    assert_eq!(heard(&mut events).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_change_during_an_outage_reaches_a_subscriber_that_ignores_resyncs() {
    let (server, informer) = started("x=1 y=1").await;
    let mut events = informer.subscribe().changes_of(|object| **object).events();
    server.cut(ErrorKind::Expired).put("x=2");
    events.drain();
    informer.resync(Resync::FromServer).await.unwrap();
    let changes = events.drain().into_iter().filter(|event| event.object().is_some());
    assert_eq!(joined(changes), "Modified x (relist)");
}

#[tokio::test(start_paused = true)]
async fn a_blocked_handler_holds_two_events_a_key_at_most_and_then_gets_the_final_state() {
    let all = |round: u32| (0..100).map(|n| format!("k{n}={round} ")).collect::<String>();
    let (server, informer) = started(&all(0)).await;
    let (replica, gate) = (Arc::new(Mutex::new(Replica::default())), Arc::new(Semaphore::new(0)));
    let shared = (replica.clone(), gate.clone());
    let handler = informer.subscribe().backlog_limit(50).on_event_async(move |event| {
        let (replica, gate) = shared.clone();
        async move {
            let _open = gate.acquire().await;
            replica.lock().apply(&event);
        }
    });
    for round in 1..=50 {
        server.put(&all(round));
        settle().await;
        let backlog = if round == 1 { 100 + 50 + 1 + 50 } else { 100 + 50 + 1 + 100 };
        assert_eq!((handler.status().backlog(), handler.status().is_merging()), (backlog, true));
    }
    gate.close();
    informer.wait_for_status(|status| status.subscribers()[0].is_idle()).await.unwrap();
    assert_eq!(replica.lock().values(), values(informer.store().list()));
    assert_eq!((handler.status().panics(), handler.status().is_merging()), (0, false));
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_keeps_up_gets_every_event_of_a_burst_larger_than_its_limit() {
    let (server, informer) = started("").await;
    let notes = Notes::default();
    informer.subscribe().backlog_limit(200).on_event(notes.handler());
    assert_eq!(notes.take().await, "Synced");
    server.put(&"a ".repeat(2000));
    assert_eq!(
        notes.take().await,
        format!("Added a (watch){}", ", Modified a (watch)".repeat(1999))
    );
}

#[tokio::test(start_paused = true)]
async fn the_informers_backlog_limit_is_each_subscribers_default() {
    let server = Server::new("a b");
    let informer = server.builder().settings(Settings::default().backlog_limit(1)).spawn();
    let mut events = informer.events();
    assert_eq!(heard(&mut events).await, "Added a (initial), Added b (initial), Synced");
    server.put("a b b c").delete("c");
    assert_eq!(heard(&mut events).await, "Modified a (watch), Merging, Modified b (watch)");
}

#[tokio::test(start_paused = true)]
async fn entering_a_filter_is_added_and_leaving_is_deleted() {
    let (server, informer) = started("a=2 b=1 c=12").await;
    let even = informer.subscribe().filter(|object| **object % 2 == 0);
    let mut events = even.filter(|object| **object < 10).events();
    assert_eq!(heard(&mut events).await, "Added a (initial), Synced");
    server.put("a=4 b=6 a=5").delete("a=5 c=12 b=6");
    settle().await;
    let events = events.drain();
    let expected = "Modified a (watch), Added b (watch), Deleted a (watch), Deleted b (watch)";
    assert_eq!(joined(&events), expected);
    assert_eq!(values(events.iter().filter_map(Event::object).cloned()), "a=4, b=6, a=4, b=6");
}

#[tokio::test(start_paused = true)]
async fn a_projection_hears_only_its_changes_with_the_old_state_that_it_last_saw() {
    let (server, informer) = started("a=10").await;
    let notes = Notes::default();
    let (seen, tens) = (notes.clone(), informer.subscribe().changes_of(|object| **object / 10));
    tens.changes_of(|object| object.header().label("app").map(str::to_owned))
        .on_modified(move |old, new| seen.add(format!("{}>{}", **old, **new)));
    server.put("a=11 a=12 a=20 a=21 a=22+web");
    informer.resync(Resync::FromCache).await.unwrap();
    assert_eq!(notes.take().await, "10>20, 20>22");
}

#[tokio::test(start_paused = true)]
async fn a_stream_wakes_after_a_drain_and_unsubscribes_when_dropped() {
    let (server, informer) = started("").await;
    let mut events = live(&informer);
    assert!(tokio::time::timeout(SECOND, events.recv()).await.is_err());
    server.put("a");
    assert_eq!(events.recv().await.unwrap().to_string(), "Added a (watch)");
    drop(events);
    assert!(informer.status().subscribers().is_empty());
}
