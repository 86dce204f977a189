//! Keeps a replica from becoming a candidate until all the controllers of its manager have synced.
//! Otherwise it could hold the Lease while one of them never runs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::watch;

/// Counts the controllers that have not synced.
#[derive(Clone, Default)]
pub(crate) struct StartGate(watch::Sender<usize>);

/// One controller's part in the count.
pub(crate) struct GatePass {
    gate: StartGate,
    has_arrived: AtomicBool,
}

impl StartGate {
    pub(crate) fn pass(&self) -> GatePass {
        self.0.send_modify(|unsynced| *unsynced += 1);
        GatePass { gate: self.clone(), has_arrived: false.into() }
    }

    pub(crate) async fn all_arrived(&self) {
        _ = self.0.subscribe().wait_for(|unsynced| *unsynced == 0).await;
    }
}

impl GatePass {
    pub(super) fn arrive(&self) {
        if !self.has_arrived.swap(true, Relaxed) {
            self.gate.0.send_modify(|unsynced| *unsynced -= 1);
        }
    }

    pub(super) async fn all_arrived(&self) {
        self.gate.all_arrived().await;
    }
}

impl Drop for GatePass {
    fn drop(&mut self) {
        self.arrive();
    }
}
