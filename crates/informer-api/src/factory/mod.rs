//! Hands out one shared informer for each resource, type and selection.

mod clusters;
mod lending;
mod sources;
mod sync;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use informer_core::{AnyInformer, Error, Informer, Resync, Settings};
use parking_lot::Mutex;

use self::clusters::{Member, WILDCARD};
pub use self::sources::EMPTY_NAMESPACE;
pub(crate) use self::sources::Plan;
pub(crate) use self::sync::{Group, all_synced, first_failure, unless_stopped};
use crate::client::Client;
use crate::connection::Connection;
use crate::decode::DecoderId;
pub(crate) use crate::read::Version;
use crate::resource::{Namespaces, Selection, Spec};
use crate::{Activity, Discovery, Limits, NamespaceSet, Resource, ResourceScope, Transport};

/// Hands out informers for a cluster. Requests that would hold the same data share one.
///
/// Get one from `informer_http::connect()`, or in a test from `informer_fake::FakeCluster`.
///
/// It is a cheap clone. The methods that set a default return a handle with that default, which
/// shares its informers with the one that it came from. Its informers run for as long as any
/// handle exists, and after that for as long as anything else needs them.
#[derive(Clone)]
pub struct Factory {
    members: Arc<[Member]>,
    /// The one member is a kcp, read across its logical clusters.
    pub(crate) logical: bool,
    /// The one cluster that this handle shows.
    pub(crate) view: Option<Arc<str>>,
    discovery: Discovery,
    informers: Arc<Mutex<HashMap<Identity, AnyInformer>>>,
    /// The discovering factories that it has made.
    groups: Arc<Mutex<Vec<Arc<dyn Group>>>>,
    selection: Selection,
    settings: Settings,
}

/// Equal for requests that would hold the same data: what is asked of each member, and as what.
type Identity = (Vec<Spec>, DecoderId);

impl Factory {
    /// A factory whose requests all go through `transport`, with the default [`Limits`].
    pub fn from_transport(transport: impl Transport) -> Self {
        Self::from_transport_with_limits(transport, Limits::default())
    }

    /// Like [`from_transport`](Self::from_transport), with other limits on what the server may send.
    pub fn from_transport_with_limits(transport: impl Transport, limits: Limits) -> Self {
        let connection = Connection::new(Client { transport: Arc::new(transport), limits });
        let (connection, selection) = (Arc::new(connection), Selection::default());
        Self {
            discovery: connection.discovery.clone(),
            members: [Member { cluster: "".into(), connection, selection }].into(),
            logical: false,
            view: None,
            informers: Arc::default(),
            groups: Arc::default(),
            selection: Selection::default(),
            settings: Settings::default(),
        }
    }

    /// Sets the namespace of every resource that names none itself.
    #[must_use]
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.namespaces([namespace])
    }

    /// Sets the namespaces of every resource that names none itself.
    #[must_use]
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.namespaces = Some(Namespaces::fixed(namespaces));
        self
    }

    /// Makes every resource that names no namespace itself follow this set.
    #[must_use]
    pub fn namespace_set(mut self, set: &NamespaceSet) -> Self {
        self.selection.namespaces = Some(Namespaces::Changing(set.clone()));
        self
    }

    /// Adds a label selector that every resource must match, beside its own.
    #[must_use]
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.selection.add_labels(selector.into());
        self
    }

    /// Adds a field selector that every resource must match, beside its own.
    #[must_use]
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.selection.add_fields(&selector.into());
        self
    }

    /// Sets how new informers list, wait and retry. One that runs already keeps its settings,
    /// except that the shorter resync period counts. A period set earlier on this handle stays,
    /// unless `settings` has one for that mode, and so does a seed.
    #[must_use]
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings.after(&self.settings);
        self
    }

    /// Short for [`Settings::resync_every`].
    #[must_use]
    pub fn resync_every(mut self, period: Duration, mode: Resync) -> Self {
        self.settings = self.settings.resync_every(period, mode);
        self
    }

    /// The informer for a resource, which is running by the time this returns. If the last one
    /// for that resource has been stopped, this starts a new one.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn informer<T: Send + Sync + 'static>(&self, resource: Resource<T>) -> Informer<T> {
        let identity = self.identity(&resource);
        let mut informers = self.informers.lock();
        let running = informers.get(&identity).filter(|informer| !informer.is_stopped());
        if let Some(informer) = running.and_then(AnyInformer::downcast) {
            periods(&self.settings).for_each(|(period, mode)| informer.resync_every(period, mode));
            return self.in_view(informer);
        }
        let (informer, sources) = self.empty_informer(resource.spec.collection.resource_name());
        for member in self.members.iter() {
            self.feed((&informer, &sources), member, &resource, Version::Exact);
        }
        informers.retain(|_, informer| !informer.is_stopped());
        informers.insert(identity, informer.clone().into());
        self.in_view(informer)
    }

    fn in_view<T: Send + Sync + 'static>(&self, informer: Informer<T>) -> Informer<T> {
        self.view.iter().fold(informer, |whole, name| whole.cluster(name))
    }

    fn identity<T>(&self, resource: &Resource<T>) -> Identity {
        let specs = self.members.iter().map(|member| self.spec_for(member, &resource.spec));
        (specs.collect(), resource.decoder.id)
    }

    /// A request with every default filled in, and without what does not change its data.
    fn spec_for(&self, member: &Member, asked: &Spec) -> Spec {
        let mut spec = Spec { scope: None, kind: None, ..asked.clone() };
        spec.selection = asked.selection.within(&self.selection).within(&member.selection);
        if asked.scope == Some(ResourceScope::Cluster) || spec.selection.namespaces.is_none() {
            spec.selection.namespaces = Some(Namespaces::All);
        }
        if self.logical {
            spec.collection = spec.collection.with_logical_cluster(WILDCARD);
        }
        spec
    }

    /// Whether the objects are looked for in certain namespaces.
    pub(crate) fn is_in_namespaces(&self, asked: &Spec) -> bool {
        let is_narrowed =
            |member| self.spec_for(member, asked).selection.namespaces != Some(Namespaces::All);
        self.members.iter().any(is_narrowed)
    }

    /// The running informers, ordered by name. Those of its discovering factories are among them.
    pub fn informers(&self) -> Vec<AnyInformer> {
        let mut informers = self.shared_informers();
        informers
            .extend(self.groups().iter().flat_map(|each| each.informers(self.view.as_deref())));
        informers.retain(|informer| !informer.is_stopped());
        informers.sort_by(|a, b| a.name().cmp(b.name()));
        informers
    }

    fn shared_informers(&self) -> Vec<AnyInformer> {
        let in_view = |whole: &AnyInformer| {
            self.view.as_ref().map_or_else(|| whole.clone(), |name| whole.cluster(name))
        };
        let mut informers: Vec<_> = self.informers.lock().values().map(in_view).collect();
        informers.sort_by(|a, b| a.name().cmp(b.name()));
        informers
    }

    fn groups(&self) -> Vec<Arc<dyn Group>> {
        self.groups.lock().clone()
    }

    /// The running informers that are synced, and those that are not.
    pub fn informers_by_sync(&self) -> (Vec<AnyInformer>, Vec<AnyInformer>) {
        self.informers().into_iter().partition(AnyInformer::is_synced)
    }

    /// Waits until each informer and discovering factory that runs now is synced or has been stopped.
    ///
    /// It fails as soon as one does, as [`Informer::synced`] describes, with an error that names
    /// every source that is not synced and why. It is cancel safe.
    pub async fn synced(&self) -> Result<(), Error> {
        self.synced_within(Duration::MAX).await
    }

    /// Like [`synced`](Self::synced), with a time limit. It is cancel safe.
    pub async fn synced_within(&self, timeout: Duration) -> Result<(), Error> {
        all_synced(&self.shared_informers(), &self.groups(), self.view.as_deref(), timeout).await
    }

    /// Stops the informer for a resource, for everyone who shares it. Returns whether one ran.
    pub fn remove<T>(&self, resource: &Resource<T>) -> bool {
        let removed = self.informers.lock().remove(&self.identity(resource));
        removed.filter(|informer| !informer.is_stopped()).inspect(AnyInformer::stop).is_some()
    }

    /// Stops every informer and discovering factory, and waits until their requests are closed.
    /// The factory can still start new ones. If this is cancelled after its first poll, they are
    /// stopped all the same.
    pub async fn shutdown(&self) {
        let groups = std::mem::take(&mut *self.groups.lock());
        groups.iter().for_each(|group| group.stop());
        let informers =
            self.informers.lock().drain().map(|(_, informer)| informer).collect::<Vec<_>>();
        informers.iter().for_each(AnyInformer::stop);
        for informer in informers {
            informer.stopped().await;
        }
        for group in groups {
            group.stopped().await;
        }
    }

    /// What the server serves. With several servers it is what any of them serves, and one that
    /// does not answer counts with what it last served: ask its [view](Self::cluster) for the error.
    pub fn discovery(&self) -> Discovery {
        self.discovery.clone()
    }
}

fn periods(settings: &Settings) -> impl Iterator<Item = (Duration, Resync)> {
    let modes = [Resync::FromCache, Resync::FromServer].into_iter();
    modes.filter_map(|mode| Some((settings.resync_period(mode)?, mode)))
}

impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Factory").field("informers", &self.informers()).finish_non_exhaustive()
    }
}

impl Factory {
    /// Makes a fake cluster's `settle()` wait for `activity` too, until that is dropped. On a real
    /// cluster it does nothing.
    pub fn track<A: Activity>(&self, activity: &Arc<A>) {
        for observer in
            self.members.iter().flat_map(|member| member.connection.client.transport.observer())
        {
            observer.work_started(Arc::<A>::downgrade(activity));
        }
    }
}
