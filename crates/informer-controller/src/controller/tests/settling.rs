//! Which retries a fake cluster's `settle()` waits for.

use informer_fake::{Fault, Verb, Writer};

use super::*;

/// Starts a controller that writes each pod's status, on a cluster where `fault` hits patches.
fn patching(pods: usize, fault: Fault) -> (FakeCluster, Controller) {
    let keys: Vec<_> = (0..pods).map(|number| format!("a/{number}")).collect();
    let (cluster, factory, pods) = with_pods(&keys.iter().map(String::as_str).collect::<Vec<_>>());
    cluster.fail(fault.verb(Verb::Patch));
    let reconcile = async |key: Key, pods: Arc<Writer<Value>>| {
        let patch = json!({"status": {"phase": "Running"}});
        pods.merge_patch_status(key, &patch).await.map(|_| Action::Done)
    };
    let writer = Arc::new(factory.writer(resource("pods"), "test"));
    (cluster, Controller::builder(&factory, &pods).spawn(reconcile, writer))
}

#[tokio::test(start_paused = true)]
async fn settling_waits_out_a_counted_fault_on_a_reconcilers_write() {
    for (pods, fault) in [
        (1, Fault::status(500).times(9)),
        (1, Fault::status(409).times(40)),
        (1, Fault::hang().times(12)),
        (300, Fault::forbidden().times(3000)),
    ] {
        let (cluster, controller) = patching(pods, fault);
        cluster.settle().await;
        assert_eq!(controller.status().failures(), []);
        assert_eq!(cluster.get("pods", "a/0").unwrap()["status"]["phase"], "Running");
    }
}

#[tokio::test(start_paused = true)]
async fn settling_returns_while_a_thousand_keys_keep_failing_and_waits_for_them_once_healed() {
    let (cluster, controller) = patching(1000, Fault::forbidden());
    cluster.settle().await;
    assert_eq!(controller.status().failures().len(), 1000);
    cluster.heal();
    cluster.settle().await;
    assert_eq!(controller.status().failures(), []);
}

#[tokio::test(start_paused = true)]
async fn settling_returns_while_a_key_with_a_short_longest_backoff_keeps_failing() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    let queue = crate::QueueOptions::default().backoff(SECOND / 10, SECOND / 10);
    let fail = |_, _: Arc<()>| ready(Err::<Action, _>("no"));
    let controller = Controller::builder(&factory, &pods).queue(queue).spawn(fail, Arc::new(()));
    cluster.settle().await;
    assert_eq!(controller.status().failures().len(), 1);
}
