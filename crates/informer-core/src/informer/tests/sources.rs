//! Several sources behind one store.

use super::*;

fn namespace(name: &str) -> Scope {
    Scope::all().in_namespace(name)
}

fn source_in(server: &Server, name: &str) -> Source<u32> {
    server.source().scope(namespace(name)).name(format!("pods in {name}"))
}

fn empty() -> (Informer<u32>, Sources<u32>) {
    Informer::empty("pods", Settings::default().seed(1))
}

#[tokio::test(start_paused = true)]
async fn sources_come_and_go_with_their_objects_and_a_relist_touches_only_its_own() {
    let (one, two, (informer, sources)) =
        (Server::new("one/a"), Server::new("two/a two/b!"), empty());
    sources.add([source_in(&one, "one")]).unwrap();
    let mut events = informer.events();
    assert_eq!(heard(&mut events).await, "Added one/a (initial), Synced");
    sources.add([source_in(&two, "two")]).unwrap();
    assert!(!informer.is_synced());
    let expected = "Added two/a (initial), Error: cannot read pods in two: two/b: bad";
    assert_eq!((heard(&mut events).await, informer.resource_version()), (expected.into(), None));

    one.cut(ErrorKind::Expired).delete("one/a").put("one/b");
    recover().await;
    let expected =
        "Error: cannot watch pods in one: expired, Deleted one/a (relist), Added one/b (relist)";
    assert_eq!(heard(&mut events).await, expected);

    two.put("two/c");
    assert!(sources.remove(&namespace("two")) && !sources.remove(&namespace("two")));
    assert_eq!(heard(&mut events).await, "Deleted two/a (unwatched)");
    assert!(matches!(informer.store().lookup("two/b"), Lookup::Unknown(Unknown::NotWatched)));
    assert_eq!(
        (one.is_connected(), two.is_connected(), informer.is_stopped()),
        (true, false, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_replaced_at_once_is_not_heard_from_again() {
    let (old, new, (informer, sources)) = (Server::new("ns/a=1"), Server::new("ns/a=2"), empty());
    sources.add([source_in(&old, "ns")]).unwrap();
    settle().await;
    let mut events = live(&informer);
    old.put("ns/b");
    sources.remove(&namespace("ns"));
    sources.add([source_in(&new, "ns")]).unwrap();
    assert_eq!(heard(&mut events).await, "Deleted ns/a (unwatched), Added ns/a (initial)");
    assert_eq!((values(informer.store().list()), informer.is_stopped()), ("ns/a=2".into(), false));
}

#[tokio::test(start_paused = true)]
async fn one_forbidden_source_of_three_is_named_leaves_the_others_working_and_recovers() {
    let (servers, (informer, sources)) = (["a/x", "b/x", "c/x"].map(Server::new), empty());
    servers[1].fail(ErrorKind::Refused);
    sources.add(servers.iter().zip(["a", "b", "c"]).map(|(s, name)| source_in(s, name))).unwrap();
    let (mut events, handler) = (informer.events(), informer.on_event(drop));
    for synced in [informer.synced().await, handler.synced().await] {
        assert_eq!(synced.unwrap_err().to_string(), "cannot list pods in b: refused");
    }
    let phases: Vec<_> = informer.status().sources().iter().map(SourceStatus::phase).collect();
    assert_eq!(phases, [Phase::Watching, Phase::BackingOff, Phase::Watching]);
    assert_eq!(informer.store().keys(), ["a/x", "c/x"]);
    events.drain();
    servers[2].put("c/y");
    assert_eq!(heard(&mut events).await, "Added c/y (watch)");

    servers[1].heal();
    sleep(MINUTE).await;
    assert_eq!(heard(&mut events).await, "Added b/x (initial), Synced");
    informer.synced().await.and(handler.synced().await).unwrap();
}

#[tokio::test(start_paused = true)]
async fn removing_the_source_that_lags_ends_the_waits_for_it() {
    let (server, (informer, sources)) = (Server::new("ns/a"), empty());
    sources.add([source_in(server.stall(), "ns")]).unwrap();
    let (mut events, resync) = (informer.events(), informer.resync(Resync::FromServer));
    assert_eq!(heard(&mut events).await, "");
    sources.remove(&namespace("ns"));
    informer.synced().await.and(resync.await).unwrap();
    assert_eq!(heard(&mut events).await, "Synced");
}

#[tokio::test(start_paused = true)]
async fn sources_that_overlap_or_come_too_late_are_refused_whole() {
    let (server, (informer, sources)) = (Server::new(""), empty());
    let east = server.source().scope(Scope::all().in_cluster("east"));
    let overlap = sources.add([source_in(&server, "a"), east]).unwrap_err();
    assert_eq!(overlap.to_string(), "cannot add pods: its scope overlaps that of pods in a");
    assert!(informer.status().sources().is_empty() && !sources.is_stopped());
    informer.stop();
    assert_eq!(sources.add([server.source()]).unwrap_err().kind(), ErrorKind::Stopped);
    drop(informer);
    assert_eq!(sources.add([server.source()]).unwrap_err().kind(), ErrorKind::Stopped);
    settle().await;
    assert_eq!((server.requests(), sources.is_stopped()), ("".into(), true));
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_is_down_keeps_its_objects_and_does_not_concern_anothers_view() {
    let (east, west, (informer, sources)) = (Server::new("a=1"), Server::new("a=2"), empty());
    let cluster = |server: &Server, name| server.source().scope(Scope::all().in_cluster(name));
    sources
        .add([cluster(&east, "east"), cluster(west.fail(ErrorKind::Transport), "west")])
        .unwrap();
    let view = informer.cluster("east");
    let mut events = view.events();
    view.synced().await.unwrap();
    view.resync(Resync::FromServer).await.unwrap();
    assert_eq!(
        heard(&mut events).await,
        "Added east|a (initial), Synced, Modified east|a (resync)"
    );
    assert_eq!((view.check_ready(SECOND).is_ok(), informer.is_synced()), (true, false));

    west.heal();
    informer.synced().await.unwrap();
    west.fail(ErrorKind::Transport);
    sleep(MINUTE).await;
    assert_eq!(values(informer.store().list()), "east|a=1, west|a=2");
    assert_eq!(heard(&mut events).await, "");
    assert_eq!(
        (view.check_ready(SECOND).is_ok(), informer.check_ready(SECOND).is_ok()),
        (true, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_source_added_later_takes_the_period_of_resyncs() {
    let (server, (informer, sources)) = (Server::new("a"), empty());
    informer.resync_every(10 * SECOND, Resync::FromServer);
    sources.add([server.source()]).unwrap();
    sleep(15 * SECOND).await;
    assert_eq!(server.requests(), "list, watch, list, watch");
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_comes_and_goes_is_absent_meanwhile_and_needs_no_restart() {
    let server = Server::new("a");
    let (informer, sources) = empty();
    sources.add([server.source().optional()]).unwrap();
    let mut events = informer.events();
    for expected in ["Synced", "Deleted a (relist)"] {
        server.fail(ErrorKind::Absent);
        sleep(5 * MINUTE).await;
        assert_eq!(
            (heard(&mut events).await, informer.status().phase()),
            (expected.into(), Phase::Absent)
        );
        assert!(informer.check_ready(SECOND).is_ok() && informer.store().is_empty());
        assert!(server.requests().matches("list").count() < 30);
        server.heal();
        sleep(MINUTE).await;
        assert_eq!(heard(&mut events).await, "Added a (relist)");
    }
}

/// Asserts that every way of asking finds that the view's cluster is not there.
async fn assert_missing(view: &Informer<u32>, message: &str) {
    let (store, status, handler) = (view.store(), view.status(), view.on_event(drop));
    let synced = [view.is_synced(), store.is_synced(), store.snapshot().is_synced()];
    assert_eq!((synced, status.is_synced()), ([false; 3], false));
    assert_eq!((status.phase(), status.sources().len()), (Phase::Absent, 0));
    assert_eq!(heard(&mut view.events()).await, "");
    assert!(matches!(store.lookup("a"), Lookup::Unknown(Unknown::NotWatched)));
    for outcome in [
        view.check_ready(MINUTE),
        view.synced().await,
        view.synced_within(MINUTE).await,
        handler.synced().await,
        view.resync(Resync::FromServer).await,
        store.wait_gone("a", MINUTE).await,
    ] {
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.message()), (ErrorKind::Invalid, message));
    }
}

#[tokio::test(start_paused = true)]
async fn a_view_of_a_cluster_that_is_not_there_is_neither_synced_nor_ready() {
    let (server, (informer, sources)) = (Server::new("a"), empty());
    sources.add([server.source().scope(Scope::all().in_cluster("east"))]).unwrap();
    informer.cluster("east").synced().await.unwrap();
    let no_typo = r#"the informer for pods has no cluster "typo""#;
    assert_missing(&informer.cluster("typo"), no_typo).await;
    let no_name = "this view of pods has an empty cluster name, or left its parent's cluster";
    assert_missing(&informer.cluster(""), no_name).await;
    assert_missing(&informer.cluster("east").cluster("typo"), no_name).await;

    let (_server, one_server) = started("a").await;
    assert_missing(&one_server.cluster("typo"), no_typo).await;
    let (_server, wildcard) = started("east|a").await;
    wildcard.cluster("typo").synced().await.unwrap();
    assert_missing(&wildcard.cluster(""), no_name).await;
}

#[tokio::test(start_paused = true)]
async fn a_declared_cluster_is_synced_with_no_source_until_it_is_taken_back() {
    let (informer, sources) = empty();
    let (east, missing) =
        (informer.cluster("east"), r#"the informer for pods has no cluster "east""#);
    let mut events = east.events();
    assert_eq!(heard(&mut events).await, "");
    for name in ["east", "*"] {
        sources.add_clusters([name]);
        east.synced().await.and(east.check_ready(SECOND)).unwrap();
        sources.remove_cluster(name);
        assert_missing(&east, missing).await;
    }
    assert_eq!(heard(&mut events).await, "Synced");

    sources.add_clusters([""]);
    sources.add([Server::new("").source()]).unwrap();
    informer.synced().await.unwrap();
    assert_missing(&east, missing).await;
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_cluster_fails_when_its_last_source_goes() {
    let (server, (informer, sources)) = (Server::new("a"), empty());
    let (scope, east) = (Scope::all().in_cluster("east"), informer.cluster("east"));
    sources.add([server.stall().source().scope(scope.clone())]).unwrap();
    let wait = tokio::spawn(async move { east.synced().await });
    settle().await;
    sources.remove(&scope);
    assert_eq!(wait.await.unwrap().unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test(start_paused = true)]
async fn a_derived_output_that_waits_for_a_new_slot_is_computed_once_that_is_listed_empty() {
    let (first, names) = started("").await;
    let (server, (informer, sources)) = (Server::new(""), empty());
    sources.add([server.source().shard(Shard::of_slots(crate::slots::SlotBy::Name, 0))]).unwrap();
    let found = names.derive("found", &informer, |name, others| {
        [(name.key().clone(), others.get(name.key()).is_some())]
    });
    found.synced().await.unwrap();

    server.fail(ErrorKind::Transport);
    sources.set_slots(u128::MAX);
    settle().await;
    first.put("a=1");
    settle().await;
    assert!(found.store().is_empty());
    server.heal();
    recover().await;
    assert_eq!(found.store().get("a").as_deref(), Some(&false));
}
