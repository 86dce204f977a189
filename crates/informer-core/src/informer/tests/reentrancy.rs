//! Users' code that calls back into the informer: index closures, keys, destructors and logging.
//!
//! If any of that code ran under one of the informer's locks, these tests would deadlock.

use std::hash::{Hash, Hasher};
use std::sync::mpsc;

use super::*;

/// Takes each of the informer's locks.
#[derive(Clone)]
struct Probe(Informer<u32>, Sources<u32>);

impl Probe {
    fn run(&self) {
        take_every_lock(&self.0, &self.1);
    }
}

fn take_every_lock<T: Send + Sync + 'static>(informer: &Informer<T>, sources: &Sources<T>) {
    sources.remove(&Scope::all().in_namespace("none"));
    informer.resync_every(100 * MINUTE, Resync::FromServer);
    informer.status();
}

async fn with_source(server: &Server) -> (Informer<u32>, Sources<u32>) {
    let (informer, sources) = Informer::empty("pods", Settings::default().seed(1));
    sources.add([server.source().scope(Scope::all().in_namespace("ns"))]).unwrap();
    settle().await;
    (informer, sources)
}

/// An index by value that notes each call of its closure.
fn noting_index(informer: &Informer<u32>, calls: &Notes) -> Index<u32, u32> {
    let calls = calls.clone();
    informer.index(move |object| {
        calls.add(values([object.clone()]));
        [**object]
    })
}

#[tokio::test(start_paused = true)]
async fn an_index_added_by_an_index_closure_covers_the_change_under_way_with_one_call() {
    let (server, informer) = started("a=1 b=2 c=3").await;
    let (calls, inner) = (Notes::default(), Arc::new(Mutex::new(None)));
    let (informer2, calls2, inner2) = (informer.clone(), calls.clone(), inner.clone());
    let _outer = informer.index(move |object| {
        if **object == 4 {
            *inner2.lock() = Some(noting_index(&informer2, &calls2));
        }
        [0]
    });
    server.put("a=4 d=5").delete("b");
    assert_eq!(calls.take().await, "a=1, b=2, c=3, a=4, d=5");
    let inner = inner.lock().take().unwrap();
    assert_eq!((inner.keys(), inner.get(&1), inner.get(&2)), (vec![4, 3, 5], vec![], vec![]));
    assert_eq!((values(inner.get(&4)), calls.take().await), ("a=4".into(), "".into()));
}

#[tokio::test(start_paused = true)]
async fn an_index_closure_can_add_and_remove_sources_and_clear_the_store() {
    let (server, other) = (Server::new("ns/a=1"), Server::new("other/a=0"));
    let (informer, sources) = with_source(&server).await;
    let (mut events, handle) = (live(&informer), informer.clone());
    let source = other.source().scope(Scope::all().in_namespace("other"));
    let index = informer.index(move |object| {
        match **object {
            1 => sources.add([source.clone()]).unwrap(),
            2 => assert!(sources.remove(&Scope::all().in_namespace("ns"))),
            3 => handle.stop_and_clear(),
            _ => {}
        }
        [0]
    });
    assert_eq!(heard(&mut events).await, "Added other/a (initial)");
    server.put("ns/b=2");
    assert_eq!(heard(&mut events).await, "Deleted ns/a (unwatched)");
    assert_eq!(values(index.get(&0)), "other/a=0");
    other.put("other/b=3");
    assert_eq!(heard(&mut events).await, "Deleted other/a (unwatched)");
    assert_eq!((index.get(&0), informer.is_stopped()), (vec![], true));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocked_index_closure_holds_up_no_change_of_sources_and_no_other_index() {
    let server = Server::new("ns/a=1");
    let (informer, sources) = with_source(&server).await;
    informer.synced().await.unwrap();
    let ((entered, has_entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let _blocked = informer.index(move |object| {
        if **object == 2 {
            entered.send(()).unwrap();
            released.lock().recv().unwrap()
        }
        [0]
    });
    server.put("ns/a=2");
    has_entered.recv().unwrap();
    let (calls, scope) = (Notes::default(), Scope::all().in_namespace("other"));
    let other = || Server::new("").source().scope(scope.clone());
    sources.add([other()]).unwrap();
    assert!(sources.replace(other()) && sources.remove(&scope));
    let index = noting_index(&informer, &calls);
    assert_eq!(index.keys(), [1]);
    release.send(()).unwrap();
    informer.store().wait_for("ns/a", MINUTE, |a| **a == 2).await.unwrap();
    assert_eq!((index.keys(), calls.take().await), (vec![2], "ns/a=1, ns/a=2".into()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn objects_that_change_while_an_index_is_filled_are_indexed_at_their_new_state() {
    let server = Server::new("ns/a=1 ns/b=2 ns/c=3");
    let (informer, _sources) = with_source(&server).await;
    informer.synced().await.unwrap();
    let (store, midway) = (informer.store(), Arc::new(Mutex::new(None)));
    let snapshot = midway.clone();
    let index = informer.index(move |object| {
        if **object == 1 && snapshot.lock().is_none() {
            server.put("ns/b=4 ns/d=5").delete("ns/c");
            while store.get("ns/c").is_some() {
                std::thread::yield_now();
            }
            *snapshot.lock() = Some(store.snapshot());
        }
        [**object]
    });
    let midway = midway.lock().clone().unwrap();
    for snapshot in [informer.store().snapshot(), midway] {
        let found = (1..=5).flat_map(|value| snapshot.by_index(&index, &value));
        assert_eq!(values(found), "ns/a=1, ns/b=4, ns/d=5");
    }
    informer.stop();
}

#[tokio::test(start_paused = true)]
async fn an_index_key_can_call_the_informer_when_it_is_hashed_compared_or_dropped() {
    struct Meddler(u32, Probe);

    impl Hash for Meddler {
        fn hash<H: Hasher>(&self, _: &mut H) {
            self.1.run();
        }
    }

    impl PartialEq for Meddler {
        fn eq(&self, other: &Self) -> bool {
            self.1.run();
            self.0 == other.0
        }
    }

    impl Eq for Meddler {}

    impl Drop for Meddler {
        fn drop(&mut self) {
            self.1.run();
        }
    }

    let server = Server::new("ns/a=1 ns/b=1 ns/c=1");
    let (informer, sources) = with_source(&server).await;
    let probe = Probe(informer.clone(), sources.clone());
    let wanted = Meddler(1, probe.clone());
    let index = informer.index(move |object| [Meddler(**object, probe.clone())]);
    server.put("ns/a=2 ns/a=1 ns/b=3 ns/b=2 ns/d=1").delete("ns/c");
    settle().await;
    assert_eq!(values(index.get(&wanted)), "ns/a=1, ns/d=1");
    sources.remove(&Scope::all().in_namespace("ns"));
    assert_eq!(index.get(&wanted), []);
}

#[tokio::test(start_paused = true)]
async fn a_value_can_call_the_informer_when_it_is_dropped() {
    struct Value(Informer<Value>, Sources<Value>, Notes);

    impl Drop for Value {
        fn drop(&mut self) {
            take_every_lock(&self.0, &self.1);
            self.2.add("dropped");
        }
    }

    let (server, drops) = (Server::new("a"), Notes::default());
    let (informer, sources) = Informer::empty("pods", Settings::default());
    let parts = (informer.clone(), sources.clone(), drops.clone());
    let make = move |_| Value(parts.0.clone(), parts.1.clone(), parts.2.clone());
    sources.add([server.source().transform(make)]).unwrap();
    let dropped = async |change: &dyn Fn()| {
        change();
        drops.take().await.matches("dropped").count()
    };
    assert_eq!(dropped(&|| {}).await, 0);
    // The last reference is the store's, then a merged event's, then an unread event's.
    assert_eq!(dropped(&|| _ = server.put("a")).await, 1);
    let merging = informer.subscribe().backlog_limit(0).events();
    assert_eq!(dropped(&|| _ = server.put("a")).await, 0);
    assert_eq!(dropped(&|| _ = server.put("a")).await, 1);
    drop(merging);
    assert_eq!(dropped(&|| {}).await, 1);
    let _unread = informer.events();
    assert_eq!(dropped(&|| _ = sources.remove(&Scope::all())).await, 0);
    assert_eq!(dropped(&|| informer.stop()).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_log_subscriber_can_call_the_informer() {
    let server = Server::new("");
    let (informer, sources) = with_source(&server).await;
    let (probe, warnings) = (Probe(informer.clone(), sources), Notes::default());
    let notes = warnings.clone();
    telemetry::on_log(move || {
        probe.run();
        notes.add("warned");
    });
    let _falls_behind = informer.subscribe().backlog_limit(0).events();
    server.put("ns/bad!");
    assert_eq!(warnings.take().await, "warned, warned");
    telemetry::on_log(|| {});
}

#[tokio::test(start_paused = true)]
async fn a_dropped_index_is_freed_at_once_on_a_quiet_or_stopped_informer() {
    let (_server, informer) = started("east|a").await;
    for is_stopped in [false, true] {
        let key = Arc::new(0);
        let in_closure = key.clone();
        let index = informer.index(move |_| [in_closure.clone()]);
        let view = index.cluster("east");
        drop(index);
        assert_eq!((values(view.get(&key)), Arc::strong_count(&key)), ("east|a=0".into(), 3));
        is_stopped.then(|| informer.stop());
        drop(view);
        assert_eq!(Arc::strong_count(&key), 1);
    }
}
