//! The constructors of the resource sources that read from a factory's clusters.
//!
//! They are here because `Factory` depends on the module of those sources, so that module cannot
//! depend on `Factory`.

use std::time::Duration;

use super::Factory;
use crate::discovering::{CrdResources, ServedResources};

impl CrdResources {
    /// Starts to watch the CRDs of every cluster of `factory`, whatever its selectors.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn new(factory: &Factory) -> Self {
        Self::start(&factory.starter)
    }
}

impl ServedResources {
    /// Polls [`Factory::discovery`] at this interval, which is at least 100 ms.
    pub fn new(factory: &Factory, interval: Duration) -> Self {
        Self::start(&factory.starter, interval)
    }
}
