//! Logs and metrics.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Level, Metadata};

use super::*;

thread_local! {
    static LOG: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static ON_LOG: RefCell<Box<dyn Fn()>> = RefCell::new(Box::new(|| {}));
}

/// Calls `hook` for each line that this thread logs.
pub(super) fn on_log(hook: impl Fn() + 'static) {
    ON_LOG.set(Box::new(hook));
}

/// Keeps, for each thread, what is logged at level INFO and above.
struct Capture;

impl tracing::Subscriber for Capture {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &tracing::Event<'_>) {
        ON_LOG.with_borrow(|hook| hook());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                LOG.with_borrow_mut(|log| {
                    log.push(format!("{} {value:?}", event.metadata().level()))
                });
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Every test calls this first, because `tracing` caches a call site as disabled if it logs while
/// no subscriber is set.
pub(super) fn capture_logs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::subscriber::set_global_default(Capture).unwrap());
    LOG.take();
}

async fn logged() -> String {
    recover().await;
    joined(LOG.take())
}

#[tokio::test(start_paused = true)]
async fn the_log_is_quiet_when_healthy_and_has_one_warning_for_each_failure() {
    let (server, informer) = started("a").await;
    let _subscribers = (informer.events(), informer.on_event(drop));
    server.put("a b").delete("a").bookmark();
    informer.resync(Resync::FromServer).await.unwrap();
    sleep(60 * MINUTE).await;
    assert_eq!(logged().await, "");

    server.put("c!").cut(ErrorKind::Expired);
    assert_eq!(logged().await, "WARN cannot read pods: c: bad, WARN cannot watch pods: expired");
    let handler = informer.on_added(|_| panic!("boom"));
    assert_eq!(logged().await, "WARN b: a handler panicked: boom");
    handler.remove();
    let _unread = informer.subscribe().backlog_limit(1).events();
    for expected in ["WARN a subscriber has fallen behind; its events merge per key", ""] {
        server.put("b b b");
        assert_eq!(logged().await, expected);
    }
}

#[cfg(feature = "metrics")]
mod metered {
    use std::collections::BTreeMap;
    use std::sync::atomic::{AtomicU64, Ordering};

    use metrics::{Counter, Gauge, Histogram, KeyName, Metadata, SharedString, Unit};

    use super::*;

    #[derive(Default)]
    struct Recorder(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

    impl Recorder {
        fn cell(&self, key: &metrics::Key) -> Arc<AtomicU64> {
            let labels = key.labels().map(|label| format!(" {}", label.value()));
            let name = format!("{}{}", key.name(), labels.collect::<String>());
            self.0.lock().entry(name).or_default().clone()
        }

        /// Every series that is not zero.
        fn read(&self) -> Vec<String> {
            let series = self.0.lock();
            let series = series.iter().map(|(name, cell)| match cell.load(Ordering::SeqCst) {
                count if name.contains("_total") => format!("{name} {count}"),
                bits => format!("{name} {}", f64::from_bits(bits)),
            });
            series.filter(|line| !line.ends_with(" 0")).collect()
        }
    }

    impl metrics::Recorder for Recorder {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, key: &metrics::Key, _: &Metadata<'_>) -> Counter {
            Counter::from_arc(self.cell(key))
        }

        fn register_gauge(&self, key: &metrics::Key, _: &Metadata<'_>) -> Gauge {
            Gauge::from_arc(self.cell(key))
        }

        fn register_histogram(&self, _: &metrics::Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn metrics_count_what_happened_and_gauges_go_with_the_informer() {
        let recorder = Recorder::default();
        let _installed = metrics::set_default_local_recorder(&recorder);
        let server = Server::new("a b c!");
        let events = server.informer().events();
        assert_eq!(
            recorder.read(),
            ["informer_stale_sources pods 1", "informer_unsynced_sources pods 1"]
        );
        settle().await;
        server.put("a").cut(ErrorKind::Expired).delete("b");
        recover().await;
        let expected = [
            "informer_backlog_events pods 7",
            "informer_errors_total pods expired 1",
            "informer_errors_total pods undecodable 1",
            "informer_events_total pods added 2",
            "informer_events_total pods deleted 1",
            "informer_events_total pods modified 1",
            "informer_objects pods 1",
            "informer_reconnects_total pods 1",
            "informer_relists_total pods 1",
            "informer_undecodable_objects pods 1",
        ];
        assert_eq!(recorder.read(), expected);
        drop(events);
        settle().await;
        let counters: Vec<_> =
            expected.into_iter().filter(|line| line.contains("_total")).collect();
        assert_eq!(recorder.read(), counters);
    }
}
