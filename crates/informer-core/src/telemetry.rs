//! Logs and metrics. Without the `metrics` feature the meters compile to nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::metrics_facade::{Counter, Gauge, counter, gauge};
use crate::state::State;
use crate::{ErrorKind, Event, SourceStatus};

/// One contribution to a gauge. Contributions to the same gauge add up, and each is subtracted when
/// it is dropped.
pub(crate) struct GaugeShare {
    gauge: Gauge,
    share: AtomicUsize,
}

impl GaugeShare {
    fn new(gauge: Gauge) -> Self {
        // Shows the gauge at zero rather than not at all.
        gauge.increment(0.0);
        Self { gauge, share: AtomicUsize::new(0) }
    }

    pub(crate) fn set(&self, share: usize) {
        if cfg!(feature = "metrics") {
            let before = self.share.swap(share, Ordering::Relaxed);
            self.gauge.increment(share as f64 - before as f64);
        }
    }
}

impl Drop for GaugeShare {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Adds one to the errors of the informer of this name.
pub(crate) fn count_error(informer: &str, kind: ErrorKind) {
    let labels = [("informer", informer), ("kind", kind.as_str())];
    counter("informer_errors_total", &labels).increment(1);
}

/// The meters of one informer.
pub(crate) struct Meters {
    pub(crate) name: Arc<str>,
    changes: [Counter; 3],
    relists: Counter,
    reconnects: Counter,
    objects: GaugeShare,
    undecodable: GaugeShare,
    unsynced: GaugeShare,
    stale: GaugeShare,
    backlog: Gauge,
}

impl Meters {
    pub(crate) fn new(name: Arc<str>) -> Self {
        let informer = ("informer", &*name);
        let share = |metric| GaugeShare::new(gauge(metric, &[informer]));
        Self {
            changes: ["added", "modified", "deleted"]
                .map(|change| counter("informer_events_total", &[informer, ("type", change)])),
            relists: counter("informer_relists_total", &[informer]),
            reconnects: counter("informer_reconnects_total", &[informer]),
            objects: share("informer_objects"),
            undecodable: share("informer_undecodable_objects"),
            unsynced: share("informer_unsynced_sources"),
            stale: share("informer_stale_sources"),
            backlog: gauge("informer_backlog_events", &[informer]),
            name,
        }
    }

    pub(crate) fn backlog_share(&self) -> GaugeShare {
        GaugeShare::new(self.backlog.clone())
    }

    /// Records the events of one change to the store. Each error is one warning.
    pub(crate) fn record_events<T>(&self, events: &[Event<T>]) {
        for event in events {
            tracing::trace!(informer = &*self.name, "{event}");
            match event {
                Event::Added { .. } => self.changes[0].increment(1),
                Event::Modified { .. } => self.changes[1].increment(1),
                Event::Deleted { .. } => self.changes[2].increment(1),
                Event::Error(error) => {
                    tracing::warn!(informer = &*self.name, kind = error.kind().as_str(), "{error}");
                    count_error(&self.name, error.kind());
                }
                _ => {}
            }
        }
    }

    pub(crate) fn record_state<T>(&self, state: &State<T>) {
        self.objects.set(state.objects.len());
        self.undecodable.set(state.undecodable.len());
        self.unsynced.set(state.sources.unsynced.len());
        self.stale.set(state.sources.stale.len());
    }

    pub(crate) fn record_source(&self, before: &SourceStatus, after: &SourceStatus) {
        self.relists.increment(after.relists - before.relists);
        self.reconnects.increment(after.reconnects - before.reconnects);
        if before.phase != after.phase {
            let resource_version = after.resource_version();
            tracing::debug!(phase = ?after.phase, resource_version, "phase changed");
        }
    }
}
