//! What keeps an informer running, and how it stops.

use std::any::Any;

use super::*;

#[tokio::test(start_paused = true)]
async fn each_kind_of_holder_alone_keeps_the_informer_running_until_it_is_dropped() {
    type Hold = fn(Informer<u32>) -> Box<dyn Any>;
    let holders: [Hold; 7] = [
        |informer| Box::new(informer.clone()),
        |informer| Box::new(informer.store()),
        |informer| Box::new(informer.events()),
        |informer| Box::new(informer.subscribe()),
        |informer| Box::new(informer.index(|object| [**object])),
        |informer| Box::new(informer.cluster("east")),
        |informer| Box::new(AnyInformer::from(informer)),
    ];
    for hold in holders {
        let server = Server::new("a");
        let holder = hold(server.informer());
        recover().await;
        assert!(server.is_connected());
        drop(holder);
        settle().await;
        assert!(!server.is_connected());
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_hears_on_though_every_handle_was_a_temporary() {
    let (server, notes) = (Server::new("a"), Notes::default());
    server.informer().on_event(notes.handler());
    assert_eq!(notes.take().await, "Added a (initial), Synced");
    sleep(60 * MINUTE).await;
    server.put("b");
    assert_eq!(notes.take().await, "Added b (watch)");
}

#[tokio::test(start_paused = true)]
async fn removing_the_last_handler_stops_the_informer_and_frees_everything() {
    let (server, notes) = (Server::new("a"), Notes::default());
    let informer = server.builder().resync_every(MINUTE, Resync::FromCache).spawn();
    let (hub, handler) = (Arc::downgrade(informer.hub()), informer.on_event(notes.handler()));
    drop(informer);
    handler.synced().await.unwrap();
    handler.remove();
    settle().await;
    assert!(!server.is_connected() && hub.upgrade().is_none());
    assert_eq!(Arc::strong_count(&notes.0), 1);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn stop_is_prompt_during_a_watch_a_list_and_a_backoff() {
    for phase in [Phase::Watching, Phase::Listing, Phase::BackingOff] {
        let (server, notes) = (Server::new("a"), Notes::default());
        match phase {
            Phase::Listing => server.stall(),
            Phase::BackingOff => server.fail(ErrorKind::Transport),
            _ => &server,
        };
        let informer = server.informer();
        let (handler, mut events) = (informer.on_event(notes.handler()), informer.events());
        let waiter = informer.clone();
        let waiter = tokio::spawn(async move { waiter.store().wait_present("b", MINUTE).await });
        let _before = (notes.take().await, server.requests());
        assert_eq!(informer.status().phase(), phase);

        let start = Instant::now();
        informer.stop();
        informer.stop();
        informer.stopped().await;
        assert!(!server.is_connected() && informer.is_stopped());
        assert!(events.recv().await.is_none());
        assert_eq!(waiter.await.unwrap().unwrap_err().kind(), ErrorKind::Stopped);
        for synced in [informer.synced().await, handler.synced().await] {
            let expected = (phase != Phase::Watching).then_some(ErrorKind::Stopped);
            assert_eq!(synced.err().map(|error| error.kind()), expected);
        }
        assert_eq!((start.elapsed().as_millis(), informer.status().phase()), (0, Phase::Stopped));

        server.heal().put("b");
        sleep(10 * MINUTE).await;
        assert_eq!((notes.take().await, server.requests()), ("".into(), "".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn no_callback_starts_after_a_stop_from_inside_a_handler() {
    let (server, informer) = started("a b").await;
    let notes = Notes::default();
    for _ in 0..2 {
        let (own, note) = (informer.clone(), notes.handler());
        informer.on_event(move |event| {
            own.stop();
            note(event);
        });
    }
    assert_eq!(notes.take().await, "Added a (initial)");
    assert!(!server.is_connected());
}

#[tokio::test(start_paused = true)]
async fn a_filter_or_an_index_can_stop_the_informer() {
    let (_server, informer) = started("a").await;
    let (own, notes) = (informer.clone(), Notes::default());
    let stops = move |_: &Object<u32>| {
        own.stop();
        true
    };
    informer.subscribe().filter(stops).on_event(notes.handler());
    assert_eq!((notes.take().await, informer.is_stopped()), ("".into(), true));

    let (server, informer) = started("").await;
    let own = informer.clone();
    let _index = informer.index(move |_| {
        own.stop();
        [0]
    });
    server.put("a");
    informer.stopped().await;
    assert!(informer.store().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stop_before_the_first_request_makes_none() {
    let server = Server::new("a");
    let informer = server.informer();
    informer.stop();
    informer.stopped().await;
    assert_eq!(server.requests(), "");
}

#[tokio::test(start_paused = true)]
async fn a_stopped_informer_keeps_its_content_and_refuses_new_work() {
    let (_server, informer) = started("a=1").await;
    informer.stop();
    assert_eq!(values(informer.store().list()), "a=1");
    assert!(matches!(informer.store().lookup("b"), Lookup::Unknown(Unknown::NotWatched)));
    assert_eq!(values(informer.index(|object| [**object]).get(&1)), "a=1");
    assert!(informer.events().recv().await.is_none());
    for result in [
        informer.on_event(drop).synced().await,
        informer.resync(Resync::FromCache).await,
        informer.resync(Resync::FromServer).await,
        informer.wait_for_status(|_| false).await.map(drop),
        informer.check_ready(MINUTE),
    ] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Stopped);
    }
}

#[tokio::test(start_paused = true)]
async fn stop_and_clear_delivers_the_backlog_and_a_deletion_for_each_object() {
    let (server, informer) = started("a b!").await;
    let (notes, mut events) = (Notes::default(), informer.events());
    let handler = informer.on_event(notes.handler());
    informer.stop_and_clear();
    let expected = "Added a (initial), Synced, Deleted a (unwatched)";
    assert_eq!((heard(&mut events).await, notes.take().await), (expected.into(), expected.into()));
    assert!(events.recv().await.is_none() && handler.synced().await.is_ok());
    assert!(informer.store().is_empty() && informer.status().undecodable().is_empty());
    assert!(!server.is_connected());
}

#[test]
fn an_informer_stops_with_its_runtime_and_waiters_elsewhere_wake() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let server = Server::new("a");
    let (informer, mut events) = runtime().block_on(async {
        let informer = server.stall().informer();
        tokio::task::yield_now().await;
        (informer.clone(), informer.subscribe().resync_every(MILLI).events())
    });
    runtime().block_on(async {
        assert_eq!(informer.synced().await.unwrap_err().kind(), ErrorKind::Stopped);
        assert!(events.recv().await.is_none() && !server.is_connected());
    });
}

#[tokio::test(start_paused = true)]
async fn an_erased_informer_is_the_same_informer() {
    let (server, informer) = started("a").await;
    let (any, mut events) = (AnyInformer::from(&informer), live(&informer));
    assert_eq!((any.name(), any.is_synced(), any.status().objects()), ("pods", true, 1));
    assert!(any.downcast::<String>().is_none());
    assert_eq!(any.downcast::<u32>().unwrap().store().keys(), ["a"]);
    any.synced().await.and(any.synced_within(SECOND).await).and(any.check_ready(SECOND)).unwrap();
    any.resync(Resync::FromCache).await.unwrap();
    assert_eq!(heard(&mut events).await, "Modified a (resync)");
    any.stop();
    any.stopped().await;
    assert!(any.is_stopped() && informer.is_stopped() && !server.is_connected());
}
