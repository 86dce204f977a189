//! Starts informers on a factory's clusters, with the defaults of one handle of that factory.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use informer_core::{Informer, Resync, Settings};

use crate::clusters::{Clusters, Member, WILDCARD};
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
}

impl Starter {
    /// An informer with a source on every server.
    pub(crate) fn start<T: Send + Sync + 'static>(
        &self,
        resource: &Resource<T>,
    ) -> (Informer<T>, Arc<SourceSet<T>>) {
        let name = resource.spec.collection.resource_name();
        let (informer, sources) = self.start_empty(name, resource.decoder.clone());
        let target = |member: &Member| {
            (member.cluster.clone(), Some(self.target(member, &resource.spec, Version::Exact)))
        };
        sources.update(&informer, self.clusters.members.iter().map(target));
        (informer, sources)
    }

    /// An informer with no source yet.
    pub(crate) fn start_empty<T: Send + Sync + 'static>(
        &self,
        name: String,
        decoder: Decoder<T>,
    ) -> (Informer<T>, Arc<SourceSet<T>>) {
        let (informer, sources) = Informer::empty(name, self.settings.clone());
        // Register every cluster, so that the informer knows it even while it has no source there.
        let name = |cluster| if self.clusters.is_logical { WILDCARD } else { cluster };
        sources.add_clusters(self.clusters.members.iter().map(|member| name(&member.cluster)));
        (informer, SourceSet::new(sources, decoder))
    }

    /// An informer for this crate's own use, without the user's selectors and periodic resyncs.
    pub(crate) fn start_unfiltered<T: Send + Sync + 'static>(
        &self,
        resource: &Resource<T>,
    ) -> Informer<T> {
        let mut plain = Self { selection: Selection::default(), ..self.clone() };
        let unfiltered = |each: &Member| Member { selection: Selection::default(), ..each.clone() };
        plain.clusters.members = self.clusters.members.iter().map(unfiltered).collect();
        // A period of zero means never.
        plain.settings = (plain.settings.resync_every(Duration::ZERO, Resync::FromCache))
            .resync_every(Duration::ZERO, Resync::FromServer);
        self.in_view(plain.start(resource).0)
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
        self.clusters.selections.iter().map(|selection| self.complete(asked, selection)).collect()
    }

    /// Fills in every default, and clears the fields that do not affect which data is held.
    fn complete(&self, asked: &Spec, of_server: &Selection) -> Spec {
        let mut spec = Spec { scope: None, kind: None, ..asked.clone() };
        spec.selection = asked.selection.within(&self.selection).within(of_server);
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
        let is_narrowed = |spec: &Spec| spec.selection.namespaces != Some(Namespaces::All);
        let has_namespaces = self.resolve(asked).iter().any(is_narrowed);
        asked.scope.or(has_namespaces.then_some(ResourceScope::Namespaced))
    }

    /// See [`Factory::track`](crate::Factory::track).
    pub(crate) fn track<A: Activity>(&self, activity: &Arc<A>) {
        let transports = self.clusters.members.iter().map(|each| &each.connection.client.transport);
        for observer in transports.filter_map(|transport| transport.observer()) {
            observer.work_started(Arc::<A>::downgrade(activity));
        }
    }
}
