//! A work queue's metrics. Without the `metrics` feature they do nothing.

#[cfg(not(feature = "metrics"))]
pub(super) use off::Meters;
#[cfg(feature = "metrics")]
pub(super) use on::Meters;

#[cfg(feature = "metrics")]
mod on {
    use std::time::Duration;

    use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

    use crate::QueueStatus;

    pub(crate) struct Meters {
        depth: Gauge,
        oldest_age: Gauge,
        in_work: Gauge,
        delayed: Gauge,
        adds: Counter,
        retries: Counter,
        wait: Histogram,
        work: Histogram,
    }

    impl Meters {
        pub(crate) fn new(name: &str) -> Self {
            let labels = [("queue", name.to_owned())];
            Self {
                depth: gauge!("informer_queue_depth", &labels),
                oldest_age: gauge!("informer_queue_oldest_age_seconds", &labels),
                in_work: gauge!("informer_queue_in_work", &labels),
                delayed: gauge!("informer_queue_delayed", &labels),
                adds: counter!("informer_queue_adds_total", &labels),
                retries: counter!("informer_queue_retries_total", &labels),
                wait: histogram!("informer_queue_wait_duration_seconds", &labels),
                work: histogram!("informer_queue_work_duration_seconds", &labels),
            }
        }

        pub(crate) fn show(&self, status: &QueueStatus) {
            self.depth.set(status.depth as f64);
            self.oldest_age.set(status.oldest_age.unwrap_or_default());
            self.in_work.set(status.in_work as f64);
            self.delayed.set(status.delayed as f64);
        }

        pub(crate) fn added(&self) {
            self.adds.increment(1);
        }

        pub(crate) fn retried(&self) {
            self.retries.increment(1);
        }

        pub(crate) fn waited(&self, time: Duration) {
            self.wait.record(time);
        }

        pub(crate) fn worked(&self, time: Duration) {
            self.work.record(time);
        }
    }

    /// A queue that is gone must not go on showing a backlog.
    impl Drop for Meters {
        fn drop(&mut self) {
            for gauge in [&self.depth, &self.oldest_age, &self.in_work, &self.delayed] {
                gauge.set(0.0);
            }
        }
    }
}

#[cfg(not(feature = "metrics"))]
mod off {
    use std::time::Duration;

    use crate::QueueStatus;

    pub(crate) struct Meters;

    impl Meters {
        pub(crate) fn new(_: &str) -> Self {
            Self
        }
        pub(crate) fn show(&self, _: &QueueStatus) {}
        pub(crate) fn added(&self) {}
        pub(crate) fn retried(&self) {}
        pub(crate) fn waited(&self, _: Duration) {}
        pub(crate) fn worked(&self, _: Duration) {}
    }
}
