//! Setting up an informer, and changing its sources.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::runtime::Handle;

use super::Informer;
use crate::hub::Hub;
use crate::status::stopped;
use crate::{Error, Resync, Scope, Settings, Source, Store};

/// Sets up an [`Informer`]. Made by [`Informer::builder`].
#[must_use = "nothing runs until `spawn` is called"]
pub struct Builder<T> {
    source: Source<T>,
    settings: Settings,
}

impl<T: Send + Sync + 'static> Builder<T> {
    pub(super) fn new(source: Source<T>) -> Self {
        Self { source, settings: Settings::default() }
    }

    /// Sets what errors, logs and metrics call it. The default is the source's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.source = self.source.name(name);
        self
    }

    /// Sets how it lists, waits and retries. A resync period set earlier stays, unless
    /// `settings` has one for that mode.
    pub fn settings(mut self, mut settings: Settings) -> Self {
        settings.cache_resync = settings.cache_resync.or(self.settings.cache_resync);
        settings.server_resync = settings.server_resync.or(self.settings.server_resync);
        self.settings = settings;
        self
    }

    /// Short for [`Settings::resync_every`].
    pub fn resync_every(mut self, period: Duration, mode: Resync) -> Self {
        self.settings = self.settings.resync_every(period, mode);
        self
    }

    /// Starts the informer.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn spawn(self) -> Informer<T> {
        let (informer, sources) = Informer::empty(&*self.source.profile.name, self.settings);
        // One source overlaps nothing, and nobody can have stopped the informer yet.
        let _cannot_fail = sources.add([self.source]);
        informer
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("Builder");
        builder.field("source", &self.source).field("settings", &self.settings).finish()
    }
}

impl<T: Send + Sync + 'static> Informer<T> {
    /// Starts an informer with no source yet, for several sources behind one store.
    ///
    /// With no source it counts as synced, so add the first ones before handing it out.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn empty(name: impl Into<String>, settings: Settings) -> (Self, Sources<T>) {
        let hub = Arc::new(Hub::new(name.into().into(), settings, Handle::current()));
        if let Some(period) = hub.settings.cache_resync {
            hub.replay_every(period);
        }
        let sources = Sources { hub: Arc::downgrade(&hub), name: hub.name.clone() };
        (Self { store: Store::new(hub) }, sources)
    }
}

/// Adds and removes the sources of a running informer. Made by [`Informer::empty`].
///
/// It does not keep the informer running, and dropping it leaves the sources as they are.
pub struct Sources<T> {
    hub: Weak<Hub<T>>,
    name: Arc<str>,
}

impl<T: Send + Sync + 'static> Sources<T> {
    /// Starts these sources, whose objects arrive with cause *initial*. Until they have, the
    /// informer is not synced.
    ///
    /// It fails, adding none, if any two scopes would overlap or the informer has stopped.
    pub fn add(&self, sources: impl IntoIterator<Item = Source<T>>) -> Result<(), Error> {
        let hub = self.hub.upgrade().ok_or_else(|| stopped(&self.name))?;
        hub.add_sources(sources.into_iter().collect())
    }

    /// Stops the source with this scope, and reports its objects as deleted with cause
    /// *unwatched*. Returns whether there was one.
    pub fn remove(&self, scope: &Scope) -> bool {
        self.hub.upgrade().is_some_and(|hub| hub.remove_source(scope))
    }

    /// Gives the source that has the scope of `source` its `ListWatch`, and returns whether there
    /// was one. It lists at once, and reports only what differs from the objects that it holds,
    /// with cause *relist*. Its name and options stay.
    pub fn replace(&self, source: Source<T>) -> bool {
        self.hub.upgrade().is_some_and(|hub| hub.replace_source(source))
    }

    /// Whether the informer has stopped.
    pub fn is_stopped(&self) -> bool {
        self.hub.upgrade().is_none_or(|hub| hub.is_stopped())
    }
}

impl<T> Clone for Sources<T> {
    fn clone(&self) -> Self {
        Self { hub: self.hub.clone(), name: self.name.clone() }
    }
}

impl<T> fmt::Debug for Sources<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sources").field("informer", &self.name).finish_non_exhaustive()
    }
}
