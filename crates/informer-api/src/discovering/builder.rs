//! Setting up a discovering factory.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;

use super::informer_set::{InformerSet, SetOptions};
use super::source_task::ResourceFilter;
use super::view::View;
use super::{DiscoveringFactory, ResourceSource};
use crate::registry::Registry;
use crate::starter::Starter;
use crate::{ApiResource, Collection, Decodable, Metadata, Packed, Resource};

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
    /// The default is [`ServedResources`](crate::ServedResources), following CRDs, for each server.
    /// Across kcp's logical clusters, [`CrdResources`](crate::CrdResources) is added before it.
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
    pub fn whole_objects<U: Decodable + Send + Sync + 'static>(mut self) -> DiscoveringBuilder<U> {
        self.template.spec.collection = Collection::new("", "");
        self.decode_as()
    }

    /// See [`Resource::decode_as`]. What the server sends stays the same.
    pub fn decode_as<U: Decodable + Send + Sync + 'static>(self) -> DiscoveringBuilder<U> {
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
        let poll_interval = sources.is_empty().then_some(poll_interval);
        let options = SetOptions { every_version, filters, poll_interval };
        let set = InformerSet::start(starter, self.template, options, sources);
        registry.add_group(set.clone());
        DiscoveringFactory(View { set, clusters })
    }
}
