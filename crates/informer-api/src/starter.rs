//! Starts informers on a factory's clusters, with the defaults of one handle of that factory.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use informer_core::internal::WeakInformer;
use informer_core::{Informer, Resync, Settings};
use parking_lot::Mutex;

use crate::clusters::{ClusterFollower, Clusters, Member, WILDCARD};
use crate::decode::Decoder;
use crate::read::Version;
use crate::resource::{Namespaces, Selection, Spec};
use crate::sources::{SourceSet, Target};
use crate::{Activity, Resource, ResourceScope};

/// The part of a factory that starts informers: everything but the registry of shared ones. It is
/// cheap to clone, and keeps nothing running.
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub(crate) struct Starter {
    pub(crate) clusters: Clusters,
    /// The default namespaces, and the selectors that are added to each request.
    pub(crate) selection: Selection,
    pub(crate) settings: Settings,
    /// If this is set, neither that selection nor those of the members apply.
    pub(crate) is_unfiltered: bool,
}

/// Keeps the sources of one informer in step with the factory's clusters and with the resource's
/// namespaces and slots, until it is dropped.
pub(crate) struct Following<T> {
    starter: Starter,
    spec: Spec,
    informer: WeakInformer,
    sources: Arc<SourceSet<T>>,
    /// Held from reading a member until its sources are changed, so that the newest member wins.
    changing: Mutex<()>,
}

impl<T: Send + Sync + 'static> ClusterFollower for Following<T> {
    fn cluster_changed(self: Arc<Self>, name: &str) {
        let Some(informer) = self.informer.upgrade().and_then(|it| it.downcast()) else { return };
        let _changing = self.changing.lock();
        let member = self.starter.clusters.members.get(name);
        let target = member.as_ref().map(|it| self.starter.target(it, &self.spec, Version::Exact));
        self.sources.update(&informer, [(name.into(), target)]);
        self.sources.declare(name, member.is_some());
    }
}

impl Starter {
    /// An informer with a source on every server.
    pub(crate) fn start<T: Send + Sync + 'static>(
        &self,
        resource: &Resource<T>,
    ) -> (Informer<T>, Arc<Following<T>>) {
        let (name, spec) = (resource.spec.collection.resource_name(), resource.spec.clone());
        let (informer, sources) = self.start_empty(name, resource.decoder.clone());
        let (starter, weak, changing) =
            (self.clone(), WeakInformer::new(&informer), Mutex::new(()));
        let following = Arc::new(Following { starter, spec, informer: weak, sources, changing });
        // Follow the members before reading them, so that no change in between is missed.
        let changing = following.changing.lock();
        if self.clusters.is_changing() {
            self.clusters.members.follow(Arc::<Following<T>>::downgrade(&following));
        }
        let members = self.clusters.members.list();
        let target = |member: &Arc<Member>| {
            (member.cluster.clone(), Some(self.target(member, &resource.spec, Version::Exact)))
        };
        following.sources.update(&informer, members.iter().map(target));
        self.declare(&following.sources, &members);
        drop(changing);
        (informer, following)
    }

    /// An informer with no source and no cluster yet.
    pub(crate) fn start_empty<T: Send + Sync + 'static>(
        &self,
        name: String,
        decoder: Decoder<T>,
    ) -> (Informer<T>, Arc<SourceSet<T>>) {
        let (informer, sources) = Informer::empty(name, self.settings.clone());
        if self.clusters.is_changing() {
            sources.mark_clusters_changing();
        }
        (informer, SourceSet::new(sources, decoder))
    }

    /// Tells an informer that it has these members' clusters, even while it has no source there.
    pub(crate) fn declare<'a, T: Send + Sync + 'static>(
        &self,
        sources: &SourceSet<T>,
        members: impl IntoIterator<Item = &'a Arc<Member>>,
    ) {
        let is_logical = self.clusters.is_logical;
        let names = members.into_iter().map(|it| if is_logical { WILDCARD } else { &*it.cluster });
        sources.declare_all(names);
    }

    /// An informer for this crate's own use, without the user's selectors and periodic resyncs.
    pub(crate) fn start_unfiltered<T: Send + Sync + 'static>(
        &self,
        resource: &Resource<T>,
    ) -> Informer<T> {
        let mut plain = Self { is_unfiltered: true, ..self.clone() };
        // A period of zero means never.
        plain.settings = (plain.settings.resync_every(Duration::ZERO, Resync::FromCache))
            .resync_every(Duration::ZERO, Resync::FromServer);
        let (informer, following) = plain.start(resource);
        if self.clusters.is_changing() {
            tokio::spawn(async move { following.informer.stopped().await });
        }
        self.in_view(informer)
    }

    /// If this handle is a view of one cluster, returns the informer's view of that cluster.
    /// Otherwise returns the informer itself.
    pub(crate) fn in_view<T: Send + Sync + 'static>(&self, informer: Informer<T>) -> Informer<T> {
        self.clusters.view.iter().fold(informer, |whole, name| whole.cluster(name))
    }

    pub(crate) fn target(&self, member: &Member, asked: &Spec, version: Version) -> Target {
        let spec = self.complete(asked, &member.selection);
        Target::new(member.connection.clone(), spec, version, self.settings.clone())
    }

    /// Completes `asked` with the defaults, once for each distinct selection that the servers have.
    /// Two requests with equal results select the same objects.
    pub(crate) fn resolve(&self, asked: &Spec) -> Vec<Spec> {
        let Some(selections) = &self.clusters.selections else {
            // Servers that join later may have namespaces of their own, so those stay open.
            let mut spec = self.complete(asked, &Selection::default());
            if asked.scope != Some(ResourceScope::Cluster) {
                spec.selection = asked.selection.within(&self.selection);
            }
            return vec![spec];
        };
        selections.iter().map(|selection| self.complete(asked, selection)).collect()
    }

    /// Fills in every default, and clears the fields that do not affect which data is held.
    fn complete(&self, asked: &Spec, of_server: &Selection) -> Spec {
        let mut spec = Spec { scope: None, kind: None, ..asked.clone() };
        if !self.is_unfiltered {
            spec.selection = asked.selection.within(&self.selection).within(of_server);
        }
        if asked.scope == Some(ResourceScope::Cluster) || spec.selection.namespaces.is_none() {
            spec.selection.namespaces = Some(Namespaces::All);
        }
        if self.clusters.is_logical {
            spec.collection = spec.collection.with_logical_cluster(WILDCARD);
        }
        spec
    }

    /// The resource's scope if it states one, or else `Namespaced` if it is restricted to named
    /// namespaces.
    pub(crate) fn scope_of(&self, asked: &Spec) -> Option<ResourceScope> {
        let is_narrowed =
            |spec: &Spec| !matches!(spec.selection.namespaces, None | Some(Namespaces::All));
        let has_namespaces = self.resolve(asked).iter().any(is_narrowed);
        asked.scope.or(has_namespaces.then_some(ResourceScope::Namespaced))
    }

    /// See [`Factory::track`](crate::Factory::track).
    pub(crate) fn track<A: Activity>(&self, activity: &Arc<A>) {
        self.clusters.members.track(Arc::<A>::downgrade(activity));
    }
}
