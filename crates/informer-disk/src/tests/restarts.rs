//! What a program sees after a restart.

use super::*;

#[tokio::test(start_paused = true)]
async fn saved_objects_are_readable_before_any_request_but_are_not_synced() {
    let scene = Scene::saved(&["n/a", "n/b"]).await;
    scene.cluster.fail(Fault::hang());
    let informer = scene.factory().informer(maps());
    let by_name = informer.index(|map| [map.key().name().to_owned()]);
    let (mut events, start) = (informer.events(), tokio::time::Instant::now());
    informer.readable().await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(events.drain(), ["Added n/a (initial)", "Added n/b (initial)"]);
    assert_eq!(by_name.get("b").len(), 1);

    let store = informer.store();
    assert!(matches!(store.lookup("n/a"), Lookup::Present(_)));
    assert!(matches!(store.lookup("n/c"), Lookup::Unknown(Unknown::NotSynced)));
    assert_eq!(store.wait_present("n/a", HOUR).await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(informer.is_readable() && !informer.is_synced() && informer.check_ready(HOUR).is_err());
    let status = informer.status();
    assert!(status.saved_age() >= Some(HOUR) && status.stale_for() == status.saved_age());

    scene.cluster.heal();
    informer.synced().await.unwrap();
    assert_eq!(changes(&mut events), ["Synced"]);
    assert!(matches!(store.lookup("n/c"), Lookup::Absent));
    assert_eq!((informer.status().saved_age(), informer.status().stale_for()), (None, None));
}

#[tokio::test(start_paused = true)]
async fn with_nothing_saved_the_store_is_readable_once_it_is_synced() {
    let scene = Scene::with(&["n/a"]);
    scene.cluster.fail(Fault::forbidden());
    let informer = scene.factory().informer(maps());
    assert_eq!(informer.readable().await.unwrap_err().kind(), ErrorKind::Refused);
    assert!(!informer.is_readable() && informer.status().storage_error().is_none());
    scene.cluster.heal();
    scene.cluster.settle().await;
    informer.readable().await.unwrap();
}

/// Changes `b`, deletes `c`, makes `d` anew and adds `e`.
fn stir(scene: &Scene) {
    scene.put("n/b", 1);
    scene.cluster.delete("configmaps", "n/c");
    scene.cluster.delete("configmaps", "n/d");
    scene.put("n/d", 0);
    scene.put("n/e", 0);
}

/// What a new run hears after its saved objects.
async fn heard_after_restart(factory: Factory) -> Vec<Event<Value>> {
    let informer = factory.informer(maps());
    let mut events = informer.events();
    informer.synced().await.unwrap();
    let mut heard = changes(&mut events);
    heard.retain(|event| event.cause() != Some(Cause::Initial));
    factory.shutdown().await;
    heard
}

#[tokio::test(start_paused = true)]
async fn a_restart_resumes_with_no_list_and_hears_the_missed_events() {
    let scene = Scene::saved(&["n/a", "n/b", "n/c", "n/d"]).await;
    stir(&scene);
    let expected = [
        "Modified n/b (watch)",
        "Deleted n/c (watch)",
        "Deleted n/d (watch)",
        "Added n/d (watch)",
        "Added n/e (watch)",
        "Synced",
    ];
    assert_eq!(heard_after_restart(scene.factory()).await, expected);
    assert_eq!(heard_after_restart(scene.factory()).await, ["Synced"]);
    let verbs: Vec<_> = scene.cluster.requests().iter().map(Request::verb).collect();
    assert_eq!(verbs, [Verb::Probe, Verb::Watch, Verb::Probe, Verb::Watch]);
}

#[tokio::test(start_paused = true)]
async fn after_its_version_has_expired_a_restart_hears_exactly_the_differences() {
    let scene = Scene::saved(&["n/a", "n/b", "n/c", "n/d"]).await;
    stir(&scene);
    scene.cluster.expire_history();
    let expected = [
        "Deleted n/c (relist)",
        "Modified n/b (relist)",
        "Deleted n/d (relist)",
        "Added n/d (relist)",
        "Added n/e (relist)",
        "Synced",
    ];
    assert_eq!(heard_after_restart(scene.factory()).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_restore_is_noticed_even_once_the_server_has_passed_the_saved_version() {
    let scene = Scene::with(&["n/a", "n/b"]);
    let backup = scene.cluster.backup();
    scene.put("n/a", 1);
    scene.put("n/c", 1);
    scene.run_once(scene.factory(), maps()).await;
    scene.cluster.restore(&backup);
    (1..=9).for_each(|value| scene.put("n/b", value));
    let expected =
        ["Deleted n/c (relist)", "Modified n/a (relist)", "Modified n/b (relist)", "Synced"];
    assert_eq!(heard_after_restart(scene.factory()).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_new_cluster_at_the_same_address_is_listed() {
    let (old, new) = (Scene::with(&["n/a", "n/b"]), Scene::with(&["n/c", "n/d", "n/e"]));
    let factory = |of: &Scene| {
        Factory::from_transport(At(of.cluster.clone(), Some("there"))).save_to(old.dir.path())
    };
    old.run_once(factory(&old), maps()).await;
    let heard = heard_after_restart(factory(&new)).await;
    assert_eq!(heard[..2], ["Deleted n/a (relist)", "Deleted n/b (relist)"]);
    assert_eq!(heard[2..5], ["Added n/c (relist)", "Added n/d (relist)", "Added n/e (relist)"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_did_not_decode_is_reported_again_after_a_restart() {
    let scene = Scene::with(&["n/a", "n/b"]);
    scene.cluster.corrupt("configmaps", "n/a");
    scene.put("n/b", 1);
    scene.run_once(scene.factory(), maps()).await;
    let informer = scene.factory().informer(maps());
    informer.synced().await.unwrap();
    assert_eq!(informer.status().undecodable(), ["n/a"]);
}

#[tokio::test(start_paused = true)]
async fn a_state_that_is_too_old_is_not_used_and_a_quiet_one_is_kept_young() {
    let scene = Scene::with(&["n/a"]);
    let limited = || scene.cluster.factory().save_to(Folder::new(scene.dir.path()).max_age(HOUR));
    let factory = limited();
    factory.informer(maps()).synced().await.unwrap();
    sleep(SECOND).await;
    let size = || fs::metadata(scene.file()).unwrap().len();
    let first = size();
    sleep(HOUR / 2 - 2 * SECOND).await;
    assert_eq!(size(), first);
    sleep(20 * SECOND).await;
    assert!(size() > first);
    factory.shutdown().await;
    assert_eq!(scene.offline(limited(), maps()).await, ["n/a=0"]);

    // The state was last known to be true when the outage began.
    let factory = limited();
    factory.informer(maps()).synced().await.unwrap();
    scene.cluster.fail(Fault::unreachable());
    scene.cluster.drop_watches();
    sleep(2 * HOUR).await;
    factory.shutdown().await;
    assert_eq!(scene.offline(limited(), maps()).await, NOTHING);
    assert_eq!(scene.offline(scene.factory(), maps()).await, ["n/a=0"]);
}

#[test]
fn the_last_changes_are_saved_when_the_runtime_ends_with_no_shutdown() {
    let scene = Scene::with(&["n/a"]);
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let _still_held = runtime().block_on(async {
        let informer = scene.factory().informer(maps());
        sleep(SECOND).await;
        scene.put("n/a", 1);
        scene.cluster.settle().await;
        informer
    });
    assert_eq!(runtime().block_on(scene.offline(scene.factory(), maps())), ["n/a=1"]);
}
