//! The handle that users hold on the informers for every type.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use futures_util::future::try_join_all;
use informer_core::{Error, ErrorKind, Informer, Object, Resync, Resyncing};

use super::lifecycle::stopped;
use super::view::View;
use super::{
    ResourceChanges, ResourceEvent, ResourceEvents, ResourceHandler, ResourceIndex,
    ResourceSubscription,
};
use crate::registry::{InformerGroup, unless_stopped};
use crate::{ApiResource, Catalog, Metadata};

/// Runs an informer for each resource that can be listed and watched, for as long as its
/// [`ResourceSource`](crate::ResourceSource)s list it. Made by
/// [`Factory::discovering`](crate::Factory::discovering).
///
/// ```
/// use informer_api::{Factory, ResourceEvent};
///
/// # async fn run(factory: Factory) -> Result<(), informer_core::Error> {
/// let all = factory.discovering().spawn();
/// all.on_event(|event| {
///     if let ResourceEvent::Of { resource, event, .. } = event {
///         println!("{resource}: {event}");
///     }
/// });
/// all.synced().await?;
/// println!("{} deployments", all.informer("deploy")?.store().len());
/// # Ok(())
/// # }
/// ```
///
/// When a type is removed, its remaining objects are reported as deleted with cause *unwatched* and
/// its informer stops. When its preferred version changes, the same informer lists the new version
/// and reports only what differs.
///
/// It is cheap to clone. It runs until it is stopped, or until all its handles, streams, indexes
/// and handlers, and all handles of the factory that made it, are gone.
#[derive_where(Clone)]
pub struct DiscoveringFactory<T = Metadata>(pub(super) View<T>);

impl<T: Send + Sync + 'static> DiscoveringFactory<T> {
    /// Every resource that the sources list right now, watched or not. It makes no request.
    pub fn catalog(&self) -> Catalog {
        Catalog::merged(
            self.0.set.snapshot().reports_in(self.0.cluster()).map(|each| &each.catalog),
        )
    }

    /// The informer for a resource, by any name that [`Catalog::resolve`] knows.
    ///
    /// If you stop this informer, no subscriber gets any more events of that type, not even
    /// deletions, until the type is removed and added again. To leave a type out, use
    /// [`DiscoveringBuilder::only`](crate::DiscoveringBuilder::only).
    pub fn informer(&self, name: &str) -> Result<Informer<T>, Error> {
        if self.is_stopped() {
            return Err(stopped());
        }
        let catalog = self.catalog();
        let resource = catalog.resolve(name).map_err(|error| {
            let why = self.0.set.unready(self.0.cluster());
            if why.is_empty() {
                return error;
            }
            let message = format!("the resource {name:?} is not known yet: {}", why.join("; "));
            Error::new(error.kind(), message)
        })?;
        self.informer_for(resource).ok_or_else(|| {
            let message = format!("{resource} is not watched: it cannot be, or was not chosen");
            Error::new(ErrorKind::NotFound, message)
        })
    }

    /// The informer for a resource, if it is watched. The resource's version is ignored, except
    /// with [`every_version`](crate::DiscoveringBuilder::every_version).
    pub fn informer_for(&self, resource: &ApiResource) -> Option<Informer<T>> {
        let snapshot = self.0.set.snapshot();
        Some(snapshot.types.get(&self.0.set.key_of(resource))?.in_view(self.0.cluster())?.1)
    }

    /// The informers, synced or not, ordered by group and plural.
    pub fn informers(&self) -> Vec<(ApiResource, Informer<T>)> {
        let snapshot = self.0.set.snapshot();
        snapshot.types.values().filter_map(|each| each.in_view(self.0.cluster())).collect()
    }

    /// Subscribes to the set of watched resources: the current ones, then each change.
    pub fn changes(&self) -> ResourceChanges {
        ResourceChanges::new(self.0.clone())
    }

    /// Adds an index over every type, present and future. See
    /// [`Store::index`](informer_core::Store::index) for what `keys_of` may do.
    pub fn index<K, I>(
        &self,
        keys_of: impl Fn(&ApiResource, &Object<T>) -> I + Send + Sync + 'static,
    ) -> ResourceIndex<T, K>
    where
        K: Hash + Eq + Send + Sync + 'static,
        I: IntoIterator<Item = K>,
    {
        let keys_of =
            move |resource: &_, object: &_| keys_of(resource, object).into_iter().collect();
        ResourceIndex::new(self.0.clone(), Arc::new(keys_of))
    }

    /// Sets up a subscriber to every type, with a filter or a name.
    #[track_caller]
    pub fn subscribe(&self) -> ResourceSubscription<T> {
        ResourceSubscription::new(self.0.clone())
    }

    /// Subscribes to every type as one stream.
    #[track_caller]
    pub fn events(&self) -> ResourceEvents<T> {
        self.subscribe().events()
    }

    /// Calls `handler` for every event of every type. It must be brief.
    #[track_caller]
    pub fn on_event(
        &self,
        handler: impl FnMut(ResourceEvent<T>) + Send + 'static,
    ) -> ResourceHandler {
        self.subscribe().on_event(handler)
    }

    /// A view of one cluster, which starts no new watch. Stopping it stops the factory for all
    /// clusters. It fails in the same cases as [`Factory::cluster`](crate::Factory::cluster).
    pub fn cluster(&self, name: &str) -> Result<Self, Error> {
        self.0.of_cluster(name).map(Self)
    }

    /// Waits until every source is ready and every informer is synced.
    ///
    /// Like [`Informer::synced`], it keeps waiting through temporary failures and fails if the
    /// server keeps refusing. The error names everything that is not synced and says why, and the
    /// informers keep running. After a stop it always fails, since no informer is left. It is
    /// cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.synced_within(Duration::MAX).await
    }

    /// Like [`synced`](Self::synced), with a time limit. It is cancel safe.
    pub async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        self.0.synced_within(timeout).await
    }

    /// Whether every source is ready and every informer is synced.
    pub fn is_synced(&self) -> bool {
        let snapshot = self.0.set.snapshot();
        !snapshot.stopped
            && snapshot.reports_in(self.0.cluster()).all(|report| report.ready)
            && snapshot.types.values().all(|each| each.informer_in(self.0.cluster()).is_synced())
    }

    /// [Resyncs](Informer::resync) every type now. Await the result to know that the events are
    /// queued.
    pub fn resync(&self, mode: Resync) -> Resyncing {
        let resyncs = self.informers().into_iter().map(|(_, informer)| informer.resync(mode));
        // A type that is removed during the resync does not fail it.
        let resyncs: Vec<_> = resyncs.map(unless_stopped).collect();
        let snapshots = self.0.set.snapshots.subscribe();
        Resyncing::new(async move {
            try_join_all(resyncs).await?;
            if snapshots.borrow().stopped { Err(stopped()) } else { Ok(()) }
        })
    }

    /// Stops the sources and every informer for good: streams end, waits fail, and no further
    /// event is handed to a handler. This may be done twice, and from inside a handler.
    pub fn stop(&self) {
        self.0.set.stop();
    }

    /// Whether it has been stopped.
    pub fn is_stopped(&self) -> bool {
        self.0.set.is_stopped()
    }

    /// Waits until it has been stopped and has dropped its requests. It is cancel safe.
    pub async fn stopped(&self) {
        self.0.set.stopped().await;
    }
}

impl<T> fmt::Debug for DiscoveringFactory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = self.0.set.snapshots.borrow().types.len();
        f.debug_struct("DiscoveringFactory").field("types", &types).finish_non_exhaustive()
    }
}
