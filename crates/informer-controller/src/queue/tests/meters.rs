//! The names and values of the metrics.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, SharedString, Unit};

use super::*;

#[derive(Default)]
struct Recorder(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

/// Keeps the sum of a histogram.
struct Sum(Gauge);

impl HistogramFn for Sum {
    fn record(&self, value: f64) {
        self.0.increment(value);
    }
}

impl Recorder {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let labels: Vec<_> = key.labels().map(|label| (label.key(), label.value())).collect();
        assert_eq!(labels, [("queue", "sites")]);
        let name = key.name().strip_prefix("informer_queue_").unwrap();
        self.0.lock().entry(name.to_owned()).or_default().clone()
    }

    fn values(&self) -> Vec<String> {
        let show = |(name, cell): (&String, &Arc<AtomicU64>)| match cell.load(SeqCst) {
            count if name.ends_with("_total") => format!("{name} {count}"),
            bits => format!("{name} {}", f64::from_bits(bits)),
        };
        self.0.lock().iter().map(show).collect()
    }
}

impl metrics::Recorder for Recorder {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Sum(Gauge::from_arc(self.cell(key)))))
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_follow_the_queue() {
    let recorder = Recorder::default();
    let options = QueueOptions::default().name("sites");
    let queue = metrics::with_local_recorder(&recorder, || WorkQueue::with_options(options));
    (0..5).for_each(|key| queue.add(key, Live));
    queue.add_after(5, Live, ms(60_000));
    sleep(ms(2000)).await;
    let (failing, held) = (queue.recv().await.unwrap(), queue.recv().await.unwrap());
    sleep(ms(500)).await;
    failing.retry();
    let expected = [
        "adds_total 6",
        "delayed 2",
        "depth 3",
        "in_work 1",
        "oldest_age_seconds 2.5",
        "retries_total 1",
        "wait_duration_seconds 4",
        "work_duration_seconds 0.5",
    ];
    assert_eq!(recorder.values(), expected);
    drop((queue, held));
    assert_eq!(
        recorder.values()[1..5],
        ["delayed 0", "depth 0", "in_work 0", "oldest_age_seconds 0"]
    );
}
