//! The start of a term. The caches may not show the previous leader's last writes, so each source
//! has to prove that it is current before its keys run.

use std::sync::Arc;
use std::time::Duration;

use informer_core::internal::CatchUp;
use informer_core::{Phase, SourceStatus};
use tokio::time::{Instant, sleep};

use super::holds::not_caught_up;
use super::keys::KeyTracker;

/// A list that is arriving gets this many times the timeout.
const LIST_FACTOR: u32 = 10;
/// A list counts as arriving if it has sent something within this time.
const LIST_PAUSE: Duration = Duration::from_secs(5);

/// Waits until every input has a source that has caught up. Without that no key could run, so after
/// `timeout` this fails with the reason.
pub(super) async fn until_keys_can_run(
    tracker: &Arc<KeyTracker>,
    timeout: Duration,
) -> Result<(), String> {
    let start = Instant::now();
    loop {
        refresh_later(tracker, start).await;
        let state = tracker.state.lock();
        let mut stuck = state.holds.catch_ups.iter().filter(|it| it.has_none_current()).peekable();
        if stuck.peek().is_none() {
            return Ok(());
        }
        let is_overdue = |input: &&CatchUp| {
            let factor = if input.behind().any(is_listing) { LIST_FACTOR } else { 1 };
            start.elapsed() >= timeout.saturating_mul(factor)
        };
        if let Some(source) = stuck.find(is_overdue).and_then(|input| input.behind().next()) {
            return Err(not_caught_up(source));
        }
    }
}

/// Releases the keys of each remaining source when it catches up, and returns after the last.
pub(super) async fn until_all_caught_up(tracker: &Arc<KeyTracker>) {
    let start = Instant::now();
    while tracker.state.lock().holds.catch_ups.iter().any(|it| it.behind().next().is_some()) {
        refresh_later(tracker, start).await;
    }
}

/// Looking at intervals, and not on each change, keeps the cost linear in the number of sources. The
/// intervals grow from 2 ms to a second.
async fn refresh_later(tracker: &Arc<KeyTracker>, start: Instant) {
    sleep((start.elapsed() / 16).clamp(Duration::from_millis(2), Duration::from_secs(1))).await;
    let mut has_progressed = false;
    for input in &mut tracker.state.lock().holds.catch_ups {
        has_progressed |= input.refresh();
    }
    if has_progressed {
        tracker.recheck();
    }
}

fn is_listing(source: &SourceStatus) -> bool {
    let is_arriving = source.listed() > 0 && source.since_heard().is_some_and(|it| it < LIST_PAUSE);
    source.phase() == Phase::Listing && is_arriving
}
