//! The hook that decides when a failed key runs again.

use std::num::ParseIntError;

use informer_fake::Resync;
use tokio::time::{Instant, sleep};

use super::*;
use crate::Retry;

#[tokio::test(start_paused = true)]
async fn a_hook_gets_the_error_and_the_tries_and_can_give_up_until_the_next_change() {
    let ((cluster, factory, pods), log) = (with_pods(&["a/x"]), Arc::<Log>::default());
    let (start, notes) = (Instant::now(), log.clone());
    let hook = move |key: &Key, error: &ParseIntError, tries| {
        notes.push(format!("{key} {:?} {tries} at {}", error.kind(), start.elapsed().as_secs()));
        [Retry::After(70 * SECOND), Retry::WithBackoff, Retry::OnChange][tries as usize - 1]
    };
    let reconcile = |key: Key, _| ready(key.name().parse::<u8>().map(|_| Action::Done));
    let controller =
        Controller::builder(&factory, &pods).spawn_with_failure_hook(reconcile, hook, Arc::new(()));
    sleep(3000 * SECOND).await;
    pods.resync(Resync::FromCache).await.unwrap();
    sleep(600 * SECOND).await;
    let expected =
        ["a/x InvalidDigit 1 at 0", "a/x InvalidDigit 2 at 70", "a/x InvalidDigit 3 at 70"];
    assert_eq!(log.take(), expected);
    assert_eq!(controller.status().failures()[0].message(), "invalid digit found in string");

    cluster.delete("pods", "a/x");
    sleep(600 * SECOND).await;
    assert_eq!(log.take()[0], "a/x InvalidDigit 1 at 3600");
    assert_eq!(controller.status().failures(), []);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_panics_is_a_failure_like_any_other() {
    let (cluster, factory, pods) = with_pods(&["a/x"]);
    let controller = Controller::builder(&factory, &pods).spawn_with_failure_hook(
        |_, _| ready(Err::<Action, _>("no")),
        |_, _, tries| if tries < 3 { panic!("oh") } else { Retry::OnChange },
        Arc::new(()),
    );
    cluster.settle().await;
    assert_eq!((controller.status().reconciles(), controller.status().failures().len()), (3, 1));
}
