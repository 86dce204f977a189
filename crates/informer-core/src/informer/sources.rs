//! Adding and removing the sources of a running informer.

use std::fmt;
use std::sync::{Arc, Weak};

use derive_where::derive_where;
use imbl::OrdSet;
use tokio::runtime::Handle;

use super::Informer;
use crate::hub::Hub;
use crate::slots::Slots;
use crate::status::stopped;
use crate::store::Upstreams;
use crate::{Error, Scope, Settings, Source, Store};

impl<T: Send + Sync + 'static> Informer<T> {
    /// Starts an informer with no source yet, for several sources behind one store.
    ///
    /// With no source it counts as synced, so add the first ones before handing it out.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    #[must_use = "an informer that nothing holds stops at once"]
    #[track_caller]
    pub fn empty(name: impl Into<String>, settings: Settings) -> (Self, Sources<T>) {
        let (cache_resync, retention) = (settings.cache_resync, settings.retention);
        let hub = Arc::new(Hub::new(name.into().into(), settings, Handle::current()));
        cache_resync.inspect(|period| hub.replay_every(*period));
        retention.inspect(|retention| hub.keep_deleted(*retention));
        let sources = Sources { hub: Arc::downgrade(&hub), name: hub.name.clone() };
        (Self { store: Store::new(hub) }, sources)
    }
}

impl<T> Informer<T> {
    /// Marks it as derived from these inputs.
    pub(crate) fn fed_by(mut self, inputs: &Arc<Upstreams>) -> Self {
        self.store.upstream = Some(Arc::downgrade(inputs));
        self
    }
}

/// Adds and removes the sources of a running informer. Made by [`Informer::empty`].
///
/// It does not keep the informer running, and dropping it leaves the sources as they are.
#[derive_where(Clone)]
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
        hub.sources.add(&sources.into_iter().collect::<Vec<_>>(), &hub.runtime)
    }

    /// Stops the source with this scope, and reports its objects as deleted with cause
    /// *unwatched*. Returns whether there was one.
    pub fn remove(&self, scope: &Scope) -> bool {
        self.hub.upgrade().is_some_and(|hub| hub.sources.remove(scope))
    }

    /// Replaces the `ListWatch` of the running source that has the same scope as `source`, and
    /// returns whether there was one. That source lists at once, and reports only what differs from
    /// its current objects, with cause *relist*. It keeps its name and options, and takes the
    /// [storage](Source::storage) of `source`.
    pub fn replace(&self, source: Source<T>) -> bool {
        self.hub.upgrade().is_some_and(|hub| hub.sources.replace(&source))
    }

    /// Declares that these clusters exist, so that a [view](Informer::cluster) of one counts as
    /// synced even while it has no source. If a cluster does have sources, add those first.
    ///
    /// A cluster also exists while the scope of a source names it. Two names are special: `"*"`
    /// declares that every cluster exists, as in kcp, and `""` that the keys have no cluster.
    /// Until something is declared, a source whose scope names no cluster covers every cluster,
    /// unless the store has objects and none of their keys has a cluster.
    #[doc(hidden)]
    pub fn add_clusters(&self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let names: Vec<Arc<str>> = names.into_iter().map(|name| name.as_ref().into()).collect();
        self.hub.upgrade().inspect(|hub| hub.sources.declare(&names, OrdSet::insert));
    }

    /// Takes back the declaration of one cluster. Its sources stay until they are removed.
    #[doc(hidden)]
    pub fn remove_cluster(&self, name: &str) {
        let remove = |declared: &mut OrdSet<_>, name| declared.remove(&name);
        self.hub.upgrade().inspect(|hub| hub.sources.declare(&[name.into()], remove));
    }

    /// Changes the slots of every source whose shard is made of slots.
    #[doc(hidden)]
    pub fn set_slots(&self, slots: Slots) {
        self.hub.upgrade().inspect(|hub| hub.sources.set_slots(slots));
    }

    /// See [`AnyInformer::has_changing_clusters`](crate::AnyInformer::has_changing_clusters).
    #[doc(hidden)]
    pub fn mark_clusters_changing(&self) {
        self.hub.upgrade().inspect(|hub| hub.sources.mark_clusters_changing());
    }

    /// Whether the informer has stopped.
    pub fn is_stopped(&self) -> bool {
        self.hub.upgrade().is_none_or(|hub| hub.publisher.is_stopped())
    }
}

impl<T> fmt::Debug for Sources<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sources").field("informer", &self.name).finish_non_exhaustive()
    }
}
