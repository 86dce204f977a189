//! The constructors of the resource sources that read from a factory's clusters.
//!
//! They are here because the sources are a part of the factory, and so cannot depend on it.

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
