//! Makes a fake cluster's `settle()` wait until the controller is idle.

use std::time::Duration;

use informer_api::Activity;
use informer_core::internal::CatchUp;
use informer_core::{AnyInformer, Key, Phase};
use tokio::time::Instant;

use super::holds::{Held, Holds, Verdict};
use super::keys::{KeyTracker, State};
use super::status::{ControllerPhase, HoldReason};

/// `settle()` waits for a retry or a requeue that is due this soon, and for this long for a key's
/// own write. A write that takes longer to show is among events that the test is holding.
const WINDOW: Duration = Duration::from_secs(1);
/// Long enough to learn what came of a write, unless the source is failing.
const UNKNOWN_OUTCOME_WINDOW: Duration = Duration::from_secs(6);

fn ends_soon(holds: &Holds, key: &Key, held: &Held) -> bool {
    match holds.verdict(key) {
        Verdict::Hold(HoldReason::OwnWrite) => held.since.elapsed() < WINDOW,
        Verdict::Hold(HoldReason::UnknownOutcome) => held.since.elapsed() < UNKNOWN_OUTCOME_WINDOW,
        Verdict::Hold(_) => false,
        Verdict::Run | Verdict::Drop => true,
    }
}

/// Whether some source that is behind has not failed since.
fn is_catching_up(input: &CatchUp) -> bool {
    input.is_out_of_date() || input.behind().any(|source| source.phase() != Phase::BackingOff)
}

impl KeyTracker {
    fn settle_window(&self) -> Duration {
        self.debounce.max(WINDOW)
    }
}

impl Activity for KeyTracker {
    fn pending(&self) -> Option<String> {
        let (state, queue) = (self.state.lock(), self.queue.status());
        let (election, holds) = (self.election.as_ref().map(|it| it.borrow()), &state.holds);
        let is_busy = match state.phase {
            ControllerPhase::Syncing if state.waits_for_others => false,
            ControllerPhase::Syncing => self.informers().iter().all(AnyInformer::is_synced),
            ControllerPhase::Standby => {
                election.is_some_and(|it| it.term(Instant::now()).is_some() || !it.has_tried)
            }
            ControllerPhase::CatchingUp => {
                holds.catch_ups.iter().any(is_catching_up)
                    || !holds.catch_ups.iter().any(CatchUp::has_none_current)
            }
            ControllerPhase::Draining => true,
            ControllerPhase::Running => {
                !queue.is_idle()
                    || self.share.iter().any(|it| *it.announced.borrow() != holds.known_gain)
                    || self.queue.has_timer_within(self.settle_window())
                    || holds.catch_ups.iter().any(is_catching_up)
                    || holds.held.iter().any(|(key, held)| ends_soon(holds, key, held))
            }
            ControllerPhase::Stopped => false,
        };
        is_busy.then(|| {
            let State { phase, reconciles, last, failures, .. } = &*state;
            let (name, running) = (&self.name, queue.in_work());
            let mut text = format!(
                "the controller {name} is {phase:?}, with {running} running and {} waiting",
                queue.depth() + queue.delayed() + holds.held.len()
            );
            text.extend(
                last.iter().map(|key| format!(", after {reconciles} reconciles, last of {key}")),
            );
            text.extend(failures.iter().take(3).map(|(key, why)| format!("; {key} fails: {why}")));
            text
        })
    }

    fn pending_retries(&self, since_fault: Option<Duration>) -> usize {
        let is_running = self.state.lock().phase == ControllerPhase::Running;
        if is_running { self.queue.pending_retries(self.settle_window(), since_fault) } else { 0 }
    }

    fn progress(&self) -> u64 {
        self.state.lock().reconciles
    }
}
