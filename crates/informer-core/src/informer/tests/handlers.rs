//! Closures as subscribers, and panics in users' code.

use std::sync::OnceLock;

use super::*;

#[tokio::test(start_paused = true)]
async fn each_kind_of_handler_hears_its_kind_of_event() {
    let (server, informer) = started("a=1").await;
    let notes: [Notes; 5] = Default::default();
    let [added, modified, deleted, bookmarks, errors] = notes.clone();
    informer.on_added(move |object| added.add(**object));
    informer.on_modified(move |old, new| modified.add(format!("{}>{}", **old, **new)));
    informer.on_deleted(move |last| deleted.add(**last));
    informer.on_bookmark(move |version| bookmarks.add(version));
    informer.on_error(move |error| errors.add(error));
    server.put("b=2 a=3 c!").delete("b=4").bookmark();
    for (notes, expected) in notes.iter().zip(["1, 2", "1>3", "4", "5", "cannot read pods: c: bad"])
    {
        assert_eq!(notes.take().await, expected);
    }
    assert_eq!(server.requests(), "");
}

#[tokio::test(start_paused = true)]
async fn plain_async_and_blocking_handlers_hear_the_same_events_in_order() {
    let (server, informer) = started("a").await;
    let notes: [Notes; 3] = Default::default();
    let (slow, blocking) = (notes[1].handler(), notes[2].handler());
    informer.on_event(notes[0].handler());
    informer.on_event_async(move |event| {
        let slow = slow.clone();
        async move {
            sleep(if event.cause() == Some(Cause::Initial) { SECOND } else { MILLI }).await;
            slow(event);
        }
    });
    let runtime_thread = std::thread::current().id();
    informer.on_event_blocking(move |event| {
        assert_ne!(std::thread::current().id(), runtime_thread);
        blocking(event);
    });
    server.put("a").delete("a");
    recover().await;
    for notes in notes {
        let expected = "Added a (initial), Synced, Modified a (watch), Deleted a (watch)";
        assert_eq!(notes.take().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_closure_added_twice_fires_twice_and_is_removed_one_at_a_time() {
    let (server, informer) = started("").await;
    let notes = Notes::default();
    let closure = notes.handler();
    let first = informer.on_event(closure.clone());
    informer.on_event(closure);
    assert_eq!(notes.take().await, "Synced, Synced");
    first.remove();
    first.remove();
    server.put("a");
    assert_eq!(notes.take().await, "Added a (watch)");
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_add_another_and_remove_itself() {
    let (_server, informer) = started("a b").await;
    let (outer, inner, own) = (Notes::default(), Notes::default(), Arc::new(OnceLock::new()));
    let handler = informer.on_event({
        let (informer, outer, inner, own) =
            (informer.clone(), outer.clone(), inner.clone(), own.clone());
        move |event| {
            informer.on_event(inner.handler());
            own.get().map(Handler::remove).unwrap();
            outer.add(event);
        }
    });
    own.set(handler).unwrap();
    assert_eq!(outer.take().await, "Added a (initial)");
    assert_eq!(inner.take().await, "Added a (initial), Added b (initial), Synced");
    assert_eq!(own.get().unwrap().synced().await.unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(informer.status().subscribers().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_store_has_changed_by_the_time_a_handler_hears_of_it() {
    let server = Server::new("a=1 b=2");
    let (informer, notes) = (server.informer(), Notes::default());
    let (store, seen) = (informer.store(), notes.clone());
    informer.on_event(move |_| seen.add(format!("[{}]", values(store.list()))));
    assert_eq!(notes.take().await, "[a=1, b=2], [a=1, b=2], [a=1, b=2]");
    server.delete("a");
    assert_eq!(notes.take().await, "[b=2]");
}

#[tokio::test(start_paused = true)]
async fn a_handler_blocked_on_the_last_initial_object_is_not_synced_though_the_store_is() {
    let (_server, informer) = started("a b").await;
    let (handler, gate) = Notes::default().gated(informer.subscribe());
    gate.add_permits(1);
    assert!(tokio::time::timeout(MINUTE, handler.synced()).await.is_err());
    assert_eq!((informer.is_synced(), handler.is_synced()), (true, false));
    assert_eq!((handler.status().backlog(), handler.status().is_idle()), (1, false));
    gate.add_permits(2);
    handler.synced().await.unwrap();
    assert!(handler.is_synced() && handler.status().is_idle());
}

#[tokio::test(start_paused = true)]
async fn a_stuck_handler_delays_neither_the_store_nor_the_others() {
    let (server, informer) = started("a=1").await;
    let (stuck, mut events) = (Notes::default(), live(&informer));
    stuck.gated(informer.subscribe().backlog_limit(1));
    server.put("a=2 a=3 b=4");
    assert_eq!(heard(&mut events).await, "Modified a (watch), Modified a (watch), Added b (watch)");
    assert_eq!(
        (values(informer.store().list()), stuck.take().await),
        ("a=3, b=4".into(), "".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_panics_on_an_initial_object_is_reported_and_goes_on() {
    let (_server, informer) = started("a b").await;
    let mut others = informer.events();
    for kind in ["plain", "async", "blocking"] {
        let notes = Notes::default();
        let note = notes.handler();
        let handle = move |event: Event<u32>| {
            assert!(event.key().is_none_or(|key| key != "a"), "boom");
            note(event);
        };
        let handler = match kind {
            "plain" => informer.on_event(handle),
            "blocking" => informer.on_event_blocking(handle),
            _ => informer.on_event_async(move |event| {
                let handle = handle.clone();
                async move { handle(event) }
            }),
        };
        handler.synced().await.unwrap();
        assert_eq!(notes.take().await, "Added b (initial), Synced");
        let status = handler.status();
        assert_eq!(status.last_panic().unwrap().to_string(), "a: a handler panicked: boom");
        assert_eq!(status.panics(), 1);
    }
    assert_eq!(heard(&mut others).await, "Added a (initial), Added b (initial), Synced");
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_filter_is_an_error_for_that_subscriber_and_its_history_stays_legal() {
    let (server, informer) = started("a=1 b=0").await;
    let mut events = informer.subscribe().filter(|object| **object > 0 || panic!("boom")).events();
    let boom = |key| format!("Error: {key}: a filter or projection panicked: boom");
    assert_eq!(heard(&mut events).await, format!("Added a (initial), {}, Synced", boom("b")));
    server.put("a=0 b=1").delete("a");
    assert_eq!(
        heard(&mut events).await,
        format!("{}, Added b (watch), Deleted a (watch)", boom("a"))
    );
    assert_eq!(informer.status().subscribers()[0].panics(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_an_index_is_that_objects_error_and_leaves_the_store_whole() {
    let (server, informer) = started("a=0 b=1").await;
    let mut events = live(&informer);
    let index = informer.index(|object| [object.checked_sub(1).expect("boom")]);
    assert_eq!(heard(&mut events).await, "Error: a: an index closure panicked: boom");
    server.put("a=1 b=0");
    let expected =
        "Modified a (watch), Modified b (watch), Error: b: an index closure panicked: boom";
    assert_eq!(heard(&mut events).await, expected);
    assert_eq!(values(index.get(&0)), "a=1");
    assert_eq!(values(informer.store().list()), "a=1, b=0");
}

#[tokio::test(start_paused = true)]
async fn a_transform_changes_the_type_and_its_panic_is_that_objects_error() {
    let server = Server::new("a=1 b=0");
    let source = server.source().transform(|n| n.checked_sub(1).expect("boom").to_string());
    let informer = Informer::builder(source).spawn();
    let mut events = informer.events();
    server.put("c=3");
    settle().await;
    server.put("a=5").delete("c=3").bookmark();
    settle().await;
    let boom = "Error: cannot read pods: b: the decoder or transform panicked: boom";
    let after = "Synced, Modified a (watch), Deleted c (watch), Bookmark 5";
    let expected = format!("Added a (initial), {boom}, Added c (initial), {after}");
    assert_eq!(joined(events.drain()), expected);
    assert_eq!(*informer.store().get("a").unwrap(), "4");
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_list_watch_is_a_failed_request() {
    struct Flaky(Mutex<u32>);
    #[async_trait]
    impl ListWatch for Flaky {
        type Value = u32;

        async fn list(&self, _: ListRequest) -> Result<List<u32>, Error> {
            *self.0.lock() += 1;
            assert!(*self.0.lock() > 1, "in the call");
            Ok(List::new([item("a@1")], "1"))
        }

        async fn watch(&self, _: WatchRequest) -> Result<Watch<u32>, Error> {
            Ok(Watch::new(futures_util::stream::poll_fn(|_| panic!("in the stream"))))
        }
    }
    telemetry::capture_logs();
    let mut events = Informer::builder(Flaky(Mutex::new(0))).spawn().events();
    for expected in [
        "Error: cannot list Flaky: the ListWatch panicked: in the call",
        "Added a (initial)",
        "Synced",
        "Error: cannot watch Flaky: the ListWatch panicked: in the stream",
    ] {
        assert_eq!(events.recv().await.unwrap().to_string(), expected);
    }
}
