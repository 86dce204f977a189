//! Workers, failures and shutdown.

use tokio::time::{Instant, sleep};

use super::*;
use crate::ControllerPhase;

/// Takes ten seconds.
pub(super) async fn slow(key: Key, log: Arc<Log>) -> Result<Action, Error> {
    log.push(format!("start {key}"));
    sleep(10 * SECOND).await;
    log.push(format!("end {key}"));
    Ok(Action::Done)
}

#[tokio::test(start_paused = true)]
async fn workers_run_side_by_side_but_never_on_one_key() {
    let ((cluster, factory, pods), log) = (with_pods(&["a/1", "a/2"]), Arc::<Log>::default());
    let controller = Controller::builder(&factory, &pods).workers(3).spawn(slow, log.clone());
    sleep(SECOND).await;
    controller.reconcile("a/1");
    sleep(SECOND).await;
    assert_eq!(log.take(), ["start a/1", "start a/2"]);
    let mut rest = log.settled(&cluster).await;
    rest.retain(|line| line != "end a/2");
    assert_eq!(rest, ["end a/1", "start a/1", "end a/1"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_and_a_timeout_are_their_keys_alone_and_are_retried() {
    let (cluster, factory, pods) = with_pods(&["a/error", "a/fine", "a/panic", "a/slow"]);
    let reconcile = async |key: Key, healed: Arc<Mutex<bool>>| {
        let healed = *healed.lock();
        match key.name() {
            "error" if !healed => return Err("no"),
            "panic" if !healed => panic!("boom"),
            "slow" if !healed => std::future::pending().await,
            _ => {}
        }
        Ok(Action::Done)
    };
    let healed = Arc::new(Mutex::new(false));
    let builder = Controller::builder(&factory, &pods).workers(1).timeout(SECOND);
    let controller = builder.spawn(reconcile, healed.clone());
    cluster.settle().await;
    let status = controller.status();
    assert_eq!(
        status.failures().iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "a/error: no",
            "a/panic: the reconciler panicked: boom",
            "a/slow: the reconciler timed out after 1s"
        ]
    );
    *healed.lock() = true;
    sleep(30 * SECOND).await;
    assert_eq!(controller.status().failures(), []);
}

#[tokio::test(start_paused = true)]
async fn a_requeue_runs_after_its_delay() {
    let ((_cluster, factory, pods), start) = (with_pods(&["a/1"]), Instant::now());
    let reconcile = move |_, log: Arc<Log>| {
        log.push(start.elapsed().as_secs());
        ready(Ok::<_, Error>(Action::RequeueAfter(30 * SECOND)))
    };
    let log = Arc::<Log>::default();
    Controller::builder(&factory, &pods).spawn(reconcile, log.clone());
    sleep(80 * SECOND).await;
    assert_eq!(log.take(), ["0", "30", "60"]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drains_the_queue_for_as_long_as_it_may() {
    let (cluster, factory, pods) = with_pods(&["a/1", "a/2", "a/3"]);
    let log = Arc::<Log>::default();
    let controller = Controller::builder(&factory, &pods).workers(1).spawn(slow, log.clone());
    let start = Instant::now();
    controller.run_until(sleep(SECOND)).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 21);
    assert_eq!(controller.status().phase(), ControllerPhase::Stopped);
    cluster.put(object("Pod", "a/4"));
    sleep(60 * SECOND).await;
    assert_eq!(log.take(), ["start a/1", "end a/1", "start a/2", "end a/2", "start a/3"]);
    assert!(pods.status().subscribers().is_empty());
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "as in a hot loop")]
async fn settling_diagnoses_a_reconciler_that_wakes_itself() {
    let (cluster, factory, pods) = with_pods(&["a/1"]);
    let reconcile = async |key: Key, pods: Arc<informer_fake::Writer<Value>>| {
        let patch = json!({"status": {"message": fastrand::u64(..).to_string()}});
        pods.merge_patch_status(key, &patch).await.map(|_| Action::Done)
    };
    let writer = Arc::new(factory.writer(resource("pods"), "test"));
    Controller::builder(&factory, &pods).spawn(reconcile, writer);
    cluster.settle().await;
}
