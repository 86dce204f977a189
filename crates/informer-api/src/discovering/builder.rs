//! Setting up a discovering factory.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use serde::de::DeserializeOwned;

use super::informer_set::InformerSet;
use super::snapshot::Report;
use super::source_task::{ResourceFilter, SourceTask};
use super::view::View;
use super::{CrdResources, DiscoveringFactory, ResourceSource, ServedResources};
use crate::registry::Registry;
use crate::starter::Starter;
use crate::{ApiResource, Collection, Metadata, Packed, Resource};

const POLL_INTERVAL: Duration = Duration::from_secs(30);

/// Sets up a [`DiscoveringFactory`]. Made by [`Factory::discovering`](crate::Factory::discovering).
#[must_use = "nothing runs until `spawn` is called"]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct DiscoveringBuilder<T = Metadata> {
    template: Resource<T>,
    options: Options,
}

struct Options {
    starter: Starter,
    registry: Arc<Registry>,
    sources: Vec<Box<dyn ResourceSource>>,
    filters: Vec<ResourceFilter>,
    poll_interval: Duration,
    every_version: bool,
}

impl DiscoveringBuilder {
    pub(crate) fn new(starter: Starter, registry: Arc<Registry>) -> Self {
        let (sources, filters, every_version) = Default::default();
        let poll_interval = POLL_INTERVAL;
        let options = Options { starter, registry, sources, filters, poll_interval, every_version };
        DiscoveringBuilder { template: Resource::<()>::new("", "").metadata_only(), options }
    }
}

impl<T: Send + Sync + 'static> DiscoveringBuilder<T> {
    /// Adds a source of resources, in place of the default one. With several sources, a resource is
    /// watched while any of them lists it, at the version that the earliest of those prefers. With
    /// several servers, the source describes all of them.
    ///
    /// The default is [`ServedResources`], [following CRDs](ServedResources::following_crds), for
    /// each server. Across kcp's logical clusters, [`CrdResources`] is added before it.
    pub fn source(mut self, source: impl ResourceSource) -> Self {
        self.options.sources.push(Box::new(source));
        self
    }

    /// Sets how often the default source polls discovery. Default: 30 s.
    pub fn poll_every(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval;
        self
    }

    /// Watches only the resources that pass. With several calls a resource must pass all. The
    /// others stay in the [catalog](DiscoveringFactory::catalog).
    pub fn only(mut self, choice: impl Fn(&ApiResource) -> bool + Send + Sync + 'static) -> Self {
        self.options.filters.push(Arc::new(choice));
        self
    }

    /// Runs an informer for each served version of a resource, not just for the preferred one.
    pub fn every_version(mut self) -> Self {
        self.options.every_version = true;
        self
    }

    /// Keeps `metadata.managedFields`, which is otherwise cut before decoding.
    pub fn keep_managed_fields(self) -> Self {
        Self { template: self.template.keep_managed_fields(), ..self }
    }

    /// Asks for whole objects and holds each as `U`. This replaces the type and any transform set
    /// so far.
    pub fn whole_objects<U: DeserializeOwned + Send + Sync + 'static>(
        mut self,
    ) -> DiscoveringBuilder<U> {
        self.template.spec.collection = Collection::new("", "");
        self.decode_as()
    }

    /// See [`Resource::decode_as`]. What the server sends stays the same.
    pub fn decode_as<U: DeserializeOwned + Send + Sync + 'static>(self) -> DiscoveringBuilder<U> {
        DiscoveringBuilder { template: self.template.decode_as(), options: self.options }
    }

    /// See [`Resource::packed`].
    pub fn packed(self) -> DiscoveringBuilder<Packed<T>> {
        DiscoveringBuilder { template: self.template.packed(), options: self.options }
    }

    /// See [`Resource::transform`].
    pub fn transform<U: Send + Sync + 'static>(
        self,
        transform: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> DiscoveringBuilder<U> {
        DiscoveringBuilder { template: self.template.transform(transform), options: self.options }
    }

    /// Starts it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn(self) -> DiscoveringFactory<T> {
        let Options { starter, registry, sources, filters, poll_interval, every_version } =
            self.options;
        let clusters = starter.clusters.clone();
        let mut sources: Vec<(Arc<str>, _)> =
            sources.into_iter().map(|each| ("".into(), each)).collect();
        if sources.is_empty() {
            for member in clusters.members.iter() {
                let server = Starter { clusters: clusters.only(member), ..starter.clone() };
                // kcp's discovery across clusters leaves out what workspaces define themselves.
                if clusters.is_logical {
                    sources.push((member.cluster.clone(), Box::new(CrdResources::start(&server))));
                }
                let served = ServedResources::start(&server, poll_interval).following_crds();
                sources.push((member.cluster.clone(), Box::new(served)));
            }
        }
        let empty = |cluster: &Arc<str>| Report { cluster: cluster.clone(), ..Report::default() };
        let reports = sources.iter().map(|(cluster, _)| Arc::new(empty(cluster))).collect();
        let set = InformerSet::new(starter, self.template, every_version, reports);
        registry.add_group(set.clone());
        for (number, (_, source)) in sources.into_iter().enumerate() {
            SourceTask::spawn(&set, number, source, filters.clone());
        }
        DiscoveringFactory(View { set, clusters })
    }
}
