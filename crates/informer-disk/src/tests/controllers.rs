//! A controller on a saved cache.

use informer_controller::{Action, Controller};

use super::*;

type Seen = Arc<Mutex<Vec<String>>>;

/// A controller that notes each key, and whether its object exists.
fn controller(factory: &Factory, informer: &Informer<Value>) -> (Controller, Seen) {
    let (seen, store) = (Seen::default(), informer.store());
    let reconcile = move |key: Key, seen: Seen| {
        let found = store.lookup(&key).known().unwrap();
        seen.lock().push(format!("{key} {}", if found.is_some() { "exists" } else { "is gone" }));
        async { Ok::<_, Error>(Action::Done) }
    };
    (
        Controller::builder(factory, informer)
            .workers(1)
            .reconcile_all_every(Duration::ZERO)
            .spawn(reconcile, seen.clone()),
        seen,
    )
}

fn sorted(seen: &Seen) -> Vec<String> {
    let mut seen = seen.lock().clone();
    seen.sort();
    seen
}

#[tokio::test(start_paused = true)]
async fn a_controller_never_acts_on_saved_state_and_reconciles_what_was_deleted_meanwhile() {
    for (is_fleet, expires) in [(false, false), (false, true), (true, false), (true, true)] {
        let scene = Scene::with(&["n/a", "n/b"]);
        let factory = || {
            let set = ClusterSet::new();
            set.insert("c", &scene.factory()).unwrap();
            if is_fleet { Factory::from_cluster_set(&set) } else { scene.factory() }
        };
        scene.run_once(factory(), maps()).await;
        scene.cluster.delete("configmaps", "n/b");
        expires.then(|| scene.cluster.expire_history());
        scene.cluster.fail(Fault::unreachable());

        let factory = factory();
        let informer = factory.informer(maps());
        let (_controller, seen) = controller(&factory, &informer);
        sleep(HOUR).await;
        assert_eq!((informer.store().len(), sorted(&seen)), (2, vec![]));
        scene.cluster.heal();
        sleep(60 * SECOND).await;
        let prefix = if is_fleet { "c|" } else { "" };
        assert_eq!(sorted(&seen), [format!("{prefix}n/a exists"), format!("{prefix}n/b is gone")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_starts_after_the_sync_still_reconciles_those_deletions() {
    let scene = Scene::saved(&["n/a", "n/b"]).await;
    scene.cluster.delete("configmaps", "n/b");
    let factory = scene.factory();
    let informer = factory.informer(maps());
    informer.synced().await.unwrap();
    assert_eq!(informer.events().drain(), ["Added n/a (initial)", "Synced"]);
    for expected in [&["n/a exists", "n/b is gone"][..], &["n/a exists"]] {
        let (_controller, seen) = controller(&factory, &informer);
        sleep(HOUR).await;
        assert_eq!(sorted(&seen), expected);
    }
}
