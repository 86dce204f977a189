//! The process's Prometheus recorder, which all managers share.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use informer_api::Factory;
use informer_core::{Error, ErrorKind};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::Mutex;

use super::supervisor::RenderMetrics;

/// In seconds. The last is a reconcile's default timeout.
const BUCKETS: [f64; 14] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0];
const UPKEEP_EVERY: Duration = Duration::from_secs(5);

static INSTALLED: LazyLock<Mutex<Option<PrometheusHandle>>> = LazyLock::new(Mutex::default);

pub(super) fn install(factory: &Factory) -> Result<RenderMetrics, Error> {
    let invalid = |why: String| {
        Error::new(ErrorKind::Invalid, why).during("install", "the Prometheus recorder")
    };
    let mut installed = INSTALLED.lock();
    let handle = match (&*installed, factory.informers().first()) {
        (Some(handle), _) => handle.clone(),
        (None, Some(informer)) => {
            return Err(invalid(format!(
                "the informer for {} would have no metrics; spawn the manager before it",
                informer.name()
            )));
        }
        (None, None) => {
            let builder = PrometheusBuilder::new().set_buckets(&BUCKETS);
            let handle =
                builder.and_then(PrometheusBuilder::install_recorder).map_err(|error| {
                    invalid(format!("{error}; with a recorder of your own, use `metrics_from`"))
                })?;
            installed.insert(handle).clone()
        }
    };
    // The recorder keeps each sample of a histogram until it is scraped, or until this runs.
    let handle = Arc::new(handle);
    let weak = Arc::downgrade(&handle);
    tokio::spawn(async move {
        while weak.upgrade().map(|handle| handle.run_upkeep()).is_some() {
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    });
    Ok(Box::new(move || handle.render()))
}
