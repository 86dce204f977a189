//! How a test makes requests fail.

use std::time::Duration;

use tokio::time::Instant;

use super::handle::{FakeCluster, or_panic};
use crate::Fault;

impl FakeCluster {
    /// Makes new requests fail. Open watches continue, as they do when permissions are revoked. To
    /// simulate an outage, call [`drop_watches`](Self::drop_watches) too. If several faults match a
    /// request, the oldest applies.
    ///
    /// # Panics
    ///
    /// If there is no such resource.
    #[track_caller]
    pub fn fail(&self, mut fault: Fault) {
        let mut state = self.0.lock();
        if let Some(resource) = &mut fault.resource {
            *resource = or_panic(state.registry.named(resource)).name.to_string();
        }
        state.faults.active.retain(|fault| fault.times != Some(0));
        state.faults.active.push(fault);
    }

    /// Ends every [`Fault`]. Requests that are already hanging keep hanging.
    pub fn heal(&self) {
        let faults = &mut self.0.lock().faults;
        faults.active.clear();
        faults.ended_at = Some(Instant::now());
        faults.forget_outcomes();
    }

    /// Makes each request take this long to arrive, so that things can happen between two pages.
    pub fn set_latency(&self, latency: Duration) {
        self.0.lock().faults.latency = latency;
    }

    /// Refuses streaming lists from now on, as most servers before 1.34 do. Informers then list
    /// in pages and watch.
    pub fn disable_streaming_lists(&self) {
        self.0.lock().faults.lacks_streaming = true;
    }
}
