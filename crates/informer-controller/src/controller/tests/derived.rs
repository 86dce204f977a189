//! A derived collection as a controller's input.

use super::*;

/// The ConfigMaps that have no pod of their name yet.
fn unserved(factory: &Factory) -> Informer<Value> {
    let (maps, pods) =
        (factory.informer(resource("configmaps")), factory.informer(resource("pods")));
    maps.derive("unserved", &pods, |map, pods| {
        pods.get(map).is_none().then(|| (map.key().clone(), Value::Null))
    })
}

#[tokio::test(start_paused = true)]
async fn a_key_is_held_until_a_derived_input_shows_its_write() {
    let (cluster, factory, _) = with_pods(&[]);
    let (unserved, log) = (unserved(&factory), Arc::new(Log::default()));
    let (store, writer) = (unserved.store(), factory.writer(resource("pods"), "test"));
    let reconcile = move |key: Key, log: Arc<Log>| {
        let (is_unserved, writer) = (store.get(&key).is_some(), writer.clone());
        async move {
            log.push(format!("{key} {is_unserved}"));
            if !is_unserved {
                return Ok::<_, Error>(Action::Done);
            }
            writer.create(&key, &object("Pod", key.as_str())).await?;
            Ok(Action::RequeueAfter(SECOND / 100))
        }
    };
    let _controller = Controller::builder(&factory, &unserved).spawn(reconcile, log.clone());
    cluster.settle().await;
    cluster.hold_events_of("pods");
    cluster.put(object("ConfigMap", "a/x"));
    tokio::time::sleep(5 * SECOND).await;
    assert_eq!(log.take(), ["a/x true"]);
    cluster.release_events();
    let mut later = log.settled(&cluster).await;
    later.dedup();
    assert_eq!(later, ["a/x false"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_waits_until_the_inputs_of_a_derived_input_have_caught_up() {
    let (cluster, factory, _) = with_pods(&[]);
    for key in ["a/x", "a/y"] {
        cluster.put(object("ConfigMap", key));
    }
    let unserved = unserved(&factory);
    cluster.settle().await;
    cluster.hang_watches();
    cluster.put(object("Pod", "a/x"));
    let election = crate::Election::builder(&factory, "a/lease").spawn().unwrap();
    let (store, log) = (unserved.store(), Arc::new(Log::default()));
    let reconcile = move |key: Key, log: Arc<Log>| {
        log.push(format!("{key} {}", store.get(&key).is_some()));
        ready(Ok::<_, Error>(Action::Done))
    };
    let builder = Controller::builder(&factory, &unserved).leader_election(election).workers(1);
    let _controller = builder.spawn(reconcile, log.clone());
    tokio::time::sleep(10 * SECOND).await;
    assert_eq!(log.take(), ["a/x false", "a/y true"]);
}
