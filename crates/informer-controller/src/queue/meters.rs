//! A work queue's metrics. Without the `metrics` feature they do nothing.

use informer_core::internal::{Counter, Gauge, Histogram, counter, gauge, histogram};

use super::status::QueueStatus;

pub(super) struct Meters {
    depth: Gauge,
    oldest_age: Gauge,
    in_work: Gauge,
    delayed: Gauge,
    pub(super) adds: Counter,
    pub(super) retries: Counter,
    pub(super) wait_duration: Histogram,
    pub(super) work_duration: Histogram,
}

impl Meters {
    pub(super) fn new(name: &str) -> Self {
        let labels = &[("queue", name)];
        Self {
            depth: gauge("informer_queue_depth", labels),
            oldest_age: gauge("informer_queue_oldest_age_seconds", labels),
            in_work: gauge("informer_queue_in_work", labels),
            delayed: gauge("informer_queue_delayed", labels),
            adds: counter("informer_queue_adds_total", labels),
            retries: counter("informer_queue_retries_total", labels),
            wait_duration: histogram("informer_queue_wait_duration_seconds", labels),
            work_duration: histogram("informer_queue_work_duration_seconds", labels),
        }
    }

    pub(super) fn set_gauges(&self, status: &QueueStatus) {
        self.depth.set(status.depth as f64);
        self.oldest_age.set(status.oldest_age.unwrap_or_default());
        self.in_work.set(status.in_work as f64);
        self.delayed.set(status.delayed as f64);
    }
}

/// Zeroes the gauges, so that a queue that is gone does not go on showing a backlog.
impl Drop for Meters {
    fn drop(&mut self) {
        for gauge in [&self.depth, &self.oldest_age, &self.in_work, &self.delayed] {
            gauge.set(0.0);
        }
    }
}
