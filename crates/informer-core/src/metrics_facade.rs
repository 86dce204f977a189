//! Counters, gauges and histograms: those of the `metrics` crate if the `metrics` feature is on,
//! and otherwise empty types that compile to nothing.

pub use self::chosen::{Counter, Gauge, Histogram, counter, gauge, histogram};

/// Pairs of a label's name and its value.
type Labels<'a> = &'a [(&'static str, &'a str)];

#[cfg(feature = "metrics")]
mod chosen {
    pub use metrics::{Counter, Gauge, Histogram};

    use super::Labels;

    fn owned(labels: Labels<'_>) -> Vec<metrics::Label> {
        labels.iter().map(|(key, value)| metrics::Label::new(*key, value.to_string())).collect()
    }

    /// Registers a counter with the current recorder.
    pub fn counter(name: &'static str, labels: Labels<'_>) -> Counter {
        metrics::counter!(name, owned(labels))
    }

    /// Registers a gauge with the current recorder.
    pub fn gauge(name: &'static str, labels: Labels<'_>) -> Gauge {
        metrics::gauge!(name, owned(labels))
    }

    /// Registers a histogram with the current recorder.
    pub fn histogram(name: &'static str, labels: Labels<'_>) -> Histogram {
        metrics::histogram!(name, owned(labels))
    }
}

#[cfg(not(feature = "metrics"))]
#[allow(missing_docs)]
mod chosen {
    use super::Labels;

    /// Stands in for all three kinds of metric.
    #[derive(Clone, Debug)]
    pub struct Disabled;

    impl Disabled {
        pub fn increment<N>(&self, _: N) {}
        pub fn set<N>(&self, _: N) {}
        pub fn record<N>(&self, _: N) {}
    }

    pub fn disabled(_: &'static str, _: Labels<'_>) -> Disabled {
        Disabled
    }

    pub use {Disabled as Counter, Disabled as Gauge, Disabled as Histogram};
    pub use {disabled as counter, disabled as gauge, disabled as histogram};
}
