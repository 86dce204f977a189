//! Setting up an informer on one source.

use std::time::Duration;

use derive_where::derive_where;

use super::Informer;
use crate::{Resync, Settings, Source};

/// Sets up an [`Informer`]. Made by [`Informer::builder`].
#[must_use = "nothing runs until `spawn` is called"]
#[derive_where(Debug)]
pub struct InformerBuilder<T> {
    source: Source<T>,
    settings: Settings,
}

impl<T: Send + Sync + 'static> Informer<T> {
    /// Sets up an informer on a [`ListWatch`](crate::ListWatch) or a [`Source`].
    pub fn builder(source: impl Into<Source<T>>) -> InformerBuilder<T> {
        InformerBuilder { source: source.into(), settings: Settings::default() }
    }
}

impl<T: Send + Sync + 'static> InformerBuilder<T> {
    /// Sets its name in errors, logs and metrics. The default is the source's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.source = self.source.name(name);
        self
    }

    /// Sets how it lists, waits and retries. A resync period, a seed or a time to keep deleted
    /// objects that was set earlier stays, unless `settings` has one.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings.after(&self.settings);
        self
    }

    /// Short for [`Settings::resync_every`].
    pub fn resync_every(mut self, period: Duration, mode: Resync) -> Self {
        self.settings = self.settings.resync_every(period, mode);
        self
    }

    /// Short for [`Settings::keep_deleted`].
    pub fn keep_deleted(mut self, time: Duration, limit: usize) -> Self {
        self.settings = self.settings.keep_deleted(time, limit);
        self
    }

    /// Replaces its source by what `change` makes of it.
    #[doc(hidden)]
    pub fn map_source(self, change: impl FnOnce(Source<T>) -> Source<T>) -> Self {
        Self { source: change(self.source), ..self }
    }

    /// Starts the informer.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    #[must_use = "an informer that nothing holds stops at once"]
    #[track_caller]
    pub fn spawn(self) -> Informer<T> {
        let (informer, sources) = Informer::empty(&*self.source.spec.name, self.settings);
        // One source overlaps nothing, and nobody can have stopped the informer yet.
        let _cannot_fail = sources.add([self.source]);
        informer
    }
}
