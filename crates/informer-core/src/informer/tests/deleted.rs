//! Recently deleted objects.

use super::*;

/// Prints objects as `a=1, b=2 (watch)`, with the cause for those that are deleted.
fn recent(objects: impl IntoIterator<Item = Recent<u32>>) -> String {
    joined(objects.into_iter().map(|each| {
        let cause = each.deletion_cause().map(|cause| format!(" ({cause})"));
        format!("{}={}{}", each.key(), **each, cause.unwrap_or_default())
    }))
}

#[tokio::test(start_paused = true)]
async fn a_deleted_object_is_found_by_key_uid_and_index_and_nothing_else_changes() {
    let (server, informer) = started("a#1=7 b#2=8").await;
    let (store, index, mut events) = (informer.store(), informer.index(|o| [**o]), live(&informer));
    assert_eq!(recent(store.recent_by_uid("2")), "b=8");
    informer.keep_deleted(MINUTE, 10);
    let before = store.snapshot();
    server.delete("a#1=7");
    assert_eq!(heard(&mut events).await, "Deleted a (watch)");
    for found in [store.recent("a"), store.recent_by_uid("1"), index.recent(&7).pop()] {
        assert_eq!(recent(found), "a=7 (watch)");
    }
    assert_eq!(recent(store.recent_by_uid("2")), "b=8");
    assert!(store.get("a").is_none() && matches!(store.lookup("a"), Lookup::Absent));
    assert_eq!((store.len(), index.get(&7), index.keys()), (1, vec![], vec![8]));
    assert_eq!(recent(before.recent_by_index(&index, &7)), "a=7");
}

#[tokio::test(start_paused = true)]
async fn the_live_object_comes_first_and_then_the_newest_even_within_one_batch() {
    let (server, informer) = started("").await;
    informer.keep_deleted(MINUTE, 10);
    let (store, early) = (informer.store(), informer.index(|o| [**o / 10]));
    server.put("a#1=11").delete("a#1=11").put("z#2=12").delete("z#2=12");
    server.put("a#3=13").delete("a#3=13").put("a#4=14");
    settle().await;
    assert_eq!(recent(store.recent("a")), "a=14");
    assert_eq!(recent(store.recent_all("a")), "a=14, a=13 (watch), a=11 (watch)");
    let (before, late) = (store.snapshot(), informer.index(|o| [**o / 10]));
    for found in [early.recent(&1), late.recent(&1), before.recent_by_index(&late, &1)] {
        assert_eq!(recent(found), "a=14, a=13 (watch), z=12 (watch), a=11 (watch)");
    }
}

#[tokio::test(start_paused = true)]
async fn deleted_objects_are_freed_on_time_on_a_quiet_or_stopped_informer() {
    let (server, witness) = (Server::new("a b c"), Arc::new(()));
    let (in_value, in_key) = (witness.clone(), Arc::downgrade(&witness));
    let source = server.source().transform(move |_| in_value.clone());
    let informer = Informer::builder(source).keep_deleted(10 * SECOND, 10).spawn();
    let (store, index) = (informer.store(), informer.index(move |_| in_key.upgrade()));
    settle().await;
    let held = Arc::strong_count(&witness);
    server.delete("a");
    sleep(5 * SECOND).await;
    server.delete("b");
    sleep(5 * SECOND - MILLI).await;
    assert_eq!(store.recent("a").unwrap().deleted_for(), Some(10 * SECOND - MILLI));
    assert_eq!((index.recent(&()).len(), Arc::strong_count(&witness)), (3, held));
    sleep(2 * MILLI).await;
    assert_eq!((index.recent(&()).len(), Arc::strong_count(&witness)), (2, held - 2));
    informer.stop();
    sleep(5 * SECOND).await;
    assert_eq!((index.recent(&()).len(), store.recently_deleted().len()), (1, 0));
    drop((informer, store, index));
    settle().await;
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    assert_eq!((Arc::strong_count(&witness), tasks), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_shared_informer_keeps_the_longest_time_and_the_highest_limit() {
    let (server, informer) = started("a b c").await;
    informer.keep_deleted(MINUTE, 1);
    informer.keep_deleted(SECOND, 2);
    informer.keep_deleted(Duration::ZERO, 100);
    server.delete("a b c");
    sleep(30 * SECOND).await;
    informer.keep_deleted(Duration::MAX, 1);
    sleep(60 * MINUTE).await;
    assert_eq!(recent(informer.store().recently_deleted()), "c=0 (watch), b=0 (watch)");
}

#[tokio::test(start_paused = true)]
async fn the_batch_during_which_keeping_begins_is_kept_and_indexed() {
    let (server, informer) = started("a=1").await;
    let handle = informer.clone();
    let index = informer.index(move |object| {
        if **object == 2 {
            handle.keep_deleted(MINUTE, 10);
        }
        [**object]
    });
    server.delete("a=1").put("b=2").delete("b=3");
    settle().await;
    assert_eq!(
        recent([1, 2, 3].iter().flat_map(|key| index.recent(key))),
        "a=1 (watch), b=3 (watch)"
    );
}

#[tokio::test(start_paused = true)]
async fn an_index_covers_the_objects_of_a_source_that_is_removed_while_it_is_filled() {
    let settings = Settings::default().keep_deleted(MINUTE, 10);
    let (informer, sources) = Informer::empty("pods", settings);
    sources.add([Server::new("a=1 b=1").source()]).unwrap();
    settle().await;
    let index = informer.index(move |object| {
        sources.remove(&Scope::all());
        [**object]
    });
    assert_eq!(recent(index.recent(&1)), "b=1 (unwatched), a=1 (unwatched)");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_reader_on_another_thread_never_finds_an_object_in_neither_place() {
    let server = Server::new(&(0..300).map(|n| format!("o{n}#{n}={n} ")).collect::<String>());
    let informer = server.builder().keep_deleted(60 * MINUTE, 300).spawn();
    let (store, index) = (informer.store(), informer.index(|object| [**object]));
    informer.synced().await.unwrap();
    for n in 0..300 {
        server.delete(&format!("o{n}#{n}={n}"));
        loop {
            assert!(store.recent_by_uid(&n.to_string()).is_some() && index.recent(&n).len() == 1);
            if store.recent(format!("o{n}")).unwrap().is_deleted() {
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_object_is_found_by_its_uid_after_a_change() {
    let (server, informer) = started("a#1=7").await;
    informer.keep_deleted(MINUTE, 10);
    server.put("a#1=8").put("b=1").put("b#2=2");
    settle().await;
    let found = ["1", "2"].map(|uid| recent(informer.store().recent_by_uid(uid)));
    assert_eq!(found, ["a=8", "b=2"]);
}
