//! The handle that users hold. It only passes each call down to one of its parts: the set of
//! [`Clusters`], the [`Starter`] of informers, or the [`Registry`] of shared ones.

mod cluster_set;
mod cluster_status;
mod provider;
mod resource_sources;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use informer_core::{AnyInformer, Error, Informer, Resync, Settings};

pub use self::cluster_set::ClusterSet;
pub use self::cluster_status::ClusterStatus;
pub use self::provider::{ClusterProvider, ProvidedClusters, ProviderHandle};
use crate::client::Client;
use crate::clusters::Clusters;
use crate::connection::Connection;
use crate::failure::invalid;
use crate::registry::{Registry, all_synced};
use crate::resource::{Namespaces, Selection};
use crate::saving::Archive;
use crate::starter::Starter;
use crate::write::send_raw;
use crate::{
    Activity, DiscoveringBuilder, Discovery, Limits, Listing, NamespaceSet, RawRequest, Resource,
    Transport, Writer,
};

/// Hands out informers for a cluster. Requests that would hold the same data share one.
///
/// Get one from `informer_http::connect()`, in a test from `informer_fake::FakeCluster`, or
/// [from a transport](Self::from_transport) of your own.
///
/// It is cheap to clone. The methods that set a default return a handle with that default, which
/// shares its informers with the original. Its informers run for as long as any handle exists, and
/// after that for as long as anything else needs them. The exception is an informer with a
/// [transform](Resource::transform): the factory stops holding it once every clone of its
/// `Resource` has been dropped. [`stop_when_idle`](Self::stop_when_idle) lets go of the others too.
#[derive(Clone)]
pub struct Factory {
    starter: Starter,
    registry: Arc<Registry>,
    /// How long an informer may run with no user. `None` means for ever.
    idle_time: Option<Duration>,
}

impl Factory {
    /// A factory whose requests all go through `transport`, with the default [`Limits`].
    pub fn from_transport(transport: impl Transport) -> Self {
        Self::from_transport_with_limits(transport, Limits::default())
    }

    /// Like [`from_transport`](Self::from_transport), with other limits on what the server may
    /// send.
    pub fn from_transport_with_limits(transport: impl Transport, limits: Limits) -> Self {
        let connection = Connection::new(Client { transport: Arc::new(transport), limits });
        Self::new(Clusters::single(connection), Settings::default())
    }

    /// Joins the factories of several servers. Each informer then has a source on every server, and
    /// keys have the form `name|namespace/object`. While a server is down, its objects stay in the
    /// stores and the other servers' objects are still updated.
    ///
    /// Each server keeps the selectors of its factory. It also keeps that factory's namespaces,
    /// unless the joined factory or the resource names some. The settings are those of the first
    /// factory. No informer is shared with the given factories.
    ///
    /// It fails if no server is given, if a name is empty, repeated or contains `|`, or if a
    /// factory already spans clusters.
    pub fn from_clusters(
        clusters: impl IntoIterator<Item = (impl Into<String>, Factory)>,
    ) -> Result<Self, Error> {
        let named: Vec<(String, Self)> =
            clusters.into_iter().map(|(name, factory)| (name.into(), factory)).collect();
        let starters = named.iter().map(|(name, factory)| (name, &factory.starter));
        let joined =
            Clusters::join(starters.map(|(name, it)| (&**name, &it.clusters, &it.selection)))?;
        let Self { starter, idle_time, .. } = &named[0].1;
        Ok(Self { idle_time: *idle_time, ..Self::new(joined, starter.settings.clone()) })
    }

    /// Like [`from_clusters`](Self::from_clusters), for servers that come and go. Its informers,
    /// discovering factories and writers follow the set. It has the default settings.
    pub fn from_cluster_set(set: &ClusterSet) -> Self {
        Self::new(set.0.clone(), Settings::default())
    }

    fn new(clusters: Clusters, settings: Settings) -> Self {
        let starter =
            Starter { clusters, selection: Selection::default(), settings, is_unfiltered: false };
        Self { starter, registry: Arc::default(), idle_time: None }
    }

    /// Reads across all of kcp's logical clusters. Each informer is one watch under `/clusters/*/`,
    /// and each key takes its cluster from the object's `kcp.io/cluster` annotation.
    ///
    /// The server's URL must be that of a shard or a virtual workspace, with no `/clusters/` in
    /// it. This fails on a factory that spans clusters already.
    pub fn across_logical_clusters(mut self) -> Result<Self, Error> {
        self.starter.clusters = self.starter.clusters.across_logical_clusters()?;
        Ok(self)
    }

    /// A view of one cluster. It shares the informers of the whole factory and hands out their
    /// [views](informer_core::Informer::cluster), so it starts no watch of its own. Its waits, its
    /// list of informers and its discovery cover that cluster alone, but [`remove`](Self::remove)
    /// and [`shutdown`](Self::shutdown) stop informers for all clusters.
    ///
    /// It fails if the name is not one of this factory's clusters. On kcp any valid name is
    /// accepted, since that logical cluster may be created later.
    pub fn cluster(&self, name: &str) -> Result<Self, Error> {
        let mut view = self.clone();
        view.starter.clusters = self.starter.clusters.view_of(name)?;
        Ok(view)
    }

    /// Sets the default namespace, for resources that do not name their own.
    #[must_use]
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.namespaces([namespace])
    }

    /// Sets the default namespaces, for resources that do not name their own.
    #[must_use]
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.starter.selection.namespaces = Some(Namespaces::fixed(namespaces));
        self
    }

    /// Makes this set the default namespaces, for resources that do not name their own.
    #[must_use]
    pub fn namespace_set(mut self, set: &NamespaceSet) -> Self {
        self.starter.selection.namespaces = Some(Namespaces::Changing(set.clone()));
        self
    }

    /// Adds a label selector that every resource must match, beside its own.
    #[must_use]
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.starter.selection.add_labels(selector.into());
        self
    }

    /// Adds a field selector that every resource must match, beside its own.
    #[must_use]
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.starter.selection.add_fields(&selector.into());
        self
    }

    /// Sets how new informers list, wait and retry. An informer that is already running keeps its
    /// settings, except that it takes a resync period that is shorter than its own, and keeps more
    /// deleted objects if asked to. Those two settings and a seed, if they were set earlier on this
    /// handle, are kept unless `settings` has its own.
    #[must_use]
    pub fn settings(mut self, settings: Settings) -> Self {
        self.starter.settings = settings.after(&self.starter.settings);
        self
    }

    /// Saves the objects of new informers, and the servers' discovery, in `archive`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_archive(mut self, archive: Arc<dyn Archive>) -> Self {
        self.starter.clusters.members.save_discovery_to(&archive);
        self.starter.selection.archive = Some(archive);
        self
    }

    /// Short for [`Settings::resync_every`].
    #[must_use]
    pub fn resync_every(mut self, period: Duration, mode: Resync) -> Self {
        self.starter.settings = self.starter.settings.resync_every(period, mode);
        self
    }

    /// Short for [`Settings::keep_deleted`].
    #[must_use]
    pub fn keep_deleted(mut self, time: Duration, limit: usize) -> Self {
        self.starter.settings = self.starter.settings.keep_deleted(time, limit);
        self
    }

    /// Stops each informer once it has had no user for `time`. Asking for it again starts a new one.
    ///
    /// A user is a handle that [`informer`](Self::informer) returned, or a clone, store, index,
    /// stream or registered handler that was made from one. The handles from
    /// [`informers`](Self::informers) keep an informer running while they exist, but do not restart
    /// the time, so a health check does not count as use.
    ///
    /// An informer may be shared, so it uses the longest time that anyone has asked for. One that a
    /// handle without this option has asked for stays, as do those of a discovering factory.
    #[must_use]
    pub fn stop_when_idle(self, time: Duration) -> Self {
        Self { idle_time: Some(time), ..self }
    }

    /// The informer for a resource, which is running by the time this returns. If the last one
    /// for that resource has been stopped, this starts a new one.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn informer<T: Send + Sync + 'static>(&self, resource: Resource<T>) -> Informer<T> {
        let informer = self.registry.get_or_start(&self.starter, &resource, self.idle_time);
        if let Some((time, limit)) = self.starter.settings.keeps_deleted() {
            informer.keep_deleted(time, limit);
        }
        // An informer that was running already takes on any shorter period.
        for mode in [Resync::FromCache, Resync::FromServer] {
            informer
                .resync_every(self.starter.settings.resync_period(mode).unwrap_or_default(), mode);
        }
        self.starter.in_view(informer)
    }

    /// Sets up informers for every type, including those that are installed later.
    ///
    /// They take this handle's namespaces, selectors and settings, and by default hold only
    /// metadata. On a [view](Self::cluster) they still cover all clusters, and the result shows
    /// only the view's cluster.
    pub fn discovering(&self) -> DiscoveringBuilder {
        DiscoveringBuilder::new(self.starter.clone(), self.registry.clone())
    }

    /// A writer for a resource. The server records `field_manager` as having set the fields that
    /// it writes, so use your controller's name and keep it from one release to the next.
    pub fn writer<T>(&self, resource: Resource<T>, field_manager: &str) -> Writer<T> {
        Writer::new(&self.starter, self.registry.clone(), resource, field_manager.to_owned())
    }

    /// Reads a resource from the server, once and with no cache. It selects what
    /// [`informer`](Self::informer) would, and needs only the right to list.
    ///
    /// ```
    /// use informer_api::{Factory, Resource};
    /// use informer_core::Error;
    ///
    /// async fn count_web_pods(factory: &Factory) -> Result<usize, Error> {
    ///     let pods = Resource::<()>::new("v1", "pods").labels("app=web").metadata_only();
    ///     Ok(factory.list(pods).all().await?.len())
    /// }
    /// ```
    pub fn list<T: Send + Sync + 'static>(&self, resource: Resource<T>) -> Listing<T> {
        Listing::new(&self.starter, resource)
    }

    /// The transport to this factory's server, to wrap or to give to another client. With several
    /// servers, call this on the [view](Self::cluster) of one. It fails across kcp's logical
    /// clusters.
    pub fn transport(&self) -> Result<Arc<dyn Transport>, Error> {
        let clusters = &self.starter.clusters;
        if clusters.is_logical {
            return Err(invalid("a logical cluster has no transport of its own"));
        }
        Ok(clusters.route(None)?.connection.client.transport.clone())
    }

    /// Sends a request and returns the body of the response, with a timeout of 30 s. Any status but
    /// a success is an error, and a 429 is retried as a [`Writer`] retries it. With several
    /// clusters, call this on the [view](Self::cluster) of one.
    ///
    /// If this is cancelled or times out, the server may still act on it.
    pub async fn raw(&self, request: RawRequest) -> Result<Vec<u8>, Error> {
        send_raw(&self.starter.clusters, request).await
    }

    /// The running informers, ordered by name. Those of its discovering factories are among them.
    pub fn informers(&self) -> Vec<AnyInformer> {
        let (mut informers, groups) = self.registry.contents(self.view());
        informers.extend(groups.iter().flat_map(|group| group.informers(self.view())));
        informers.retain(|informer| !informer.is_stopped());
        informers.sort_by(|a, b| a.name().cmp(b.name()));
        informers
    }

    fn view(&self) -> Option<&str> {
        self.starter.clusters.view.as_deref()
    }

    /// The running informers that are synced, and those that are not.
    pub fn informers_by_sync(&self) -> (Vec<AnyInformer>, Vec<AnyInformer>) {
        self.informers().into_iter().partition(AnyInformer::is_synced)
    }

    /// Waits until each informer and discovering factory that is running now has synced or has been
    /// stopped.
    ///
    /// It fails as soon as the wait for one of them fails, as [`Informer::synced`] describes. The
    /// error names every source that is not synced, and says why. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.synced_within(Duration::MAX).await
    }

    /// Like [`synced`](Self::synced), with a time limit. It is cancel safe.
    pub async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        let (informers, groups) = self.registry.contents(self.view());
        all_synced(&informers, &groups, self.view(), timeout).await
    }

    /// Stops the informer for a resource, for everyone who shares it. Returns whether one ran.
    pub fn remove<T>(&self, resource: &Resource<T>) -> bool {
        self.registry.remove(&self.starter, resource)
    }

    /// Stops every informer and discovering factory, and waits until their requests are closed.
    /// The factory can still start new ones. If this is cancelled after its first poll, they are
    /// stopped all the same.
    pub async fn shutdown(&self) {
        self.registry.shutdown().await;
    }

    /// The server's discovery. With several servers, it lists every resource that any of them
    /// serves. A server that does not answer contributes what it last served; to get its error, use
    /// the discovery of its [view](Self::cluster).
    pub fn discovery(&self) -> Discovery {
        self.starter.clusters.discovery()
    }

    /// Makes a fake cluster's `settle()` wait for `activity` too, until that is dropped. On a real
    /// cluster it does nothing.
    pub fn track<A: Activity>(&self, activity: &Arc<A>) {
        self.starter.track(activity);
    }
}

impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Factory").field("informers", &self.informers()).finish_non_exhaustive()
    }
}
