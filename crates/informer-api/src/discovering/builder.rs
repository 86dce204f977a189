//! Setting up a discovering factory.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::keeper::Keeper;
use super::picture::Report;
use super::reporter::{Choice, Reporter};
use super::{CrdResources, DiscoveringFactory, ResourceSource, ServedResources};
use crate::{ApiResource, Collection, Factory, Metadata, Packed, Resource};

const POLL_INTERVAL: Duration = Duration::from_secs(30);

/// Sets up a [`DiscoveringFactory`]. Made by [`Factory::discovering`].
#[must_use = "nothing runs until `spawn` is called"]
pub struct DiscoveringBuilder<T = Metadata> {
    template: Resource<T>,
    options: Options,
}

struct Options {
    factory: Factory,
    sources: Vec<Box<dyn ResourceSource>>,
    choices: Vec<Choice>,
    poll_interval: Duration,
    every_version: bool,
}

impl Factory {
    /// Sets up informers for every type, including those that are installed later.
    ///
    /// They take this handle's namespaces, selectors and settings, and hold metadata alone unless
    /// told otherwise. On a [view](Self::cluster), the result is that view of the whole.
    pub fn discovering(&self) -> DiscoveringBuilder {
        let options = Options {
            factory: self.clone(),
            sources: Vec::new(),
            choices: Vec::new(),
            poll_interval: POLL_INTERVAL,
            every_version: false,
        };
        DiscoveringBuilder { template: Resource::<()>::new("", "").metadata_only(), options }
    }
}

impl<T: Send + Sync + 'static> DiscoveringBuilder<T> {
    /// Adds a source of resources, in place of the default one. Sources combine: a resource is
    /// watched while any names it, at the version that the earliest prefers. With several
    /// servers, a source speaks for all.
    ///
    /// The default is [`ServedResources`], [following CRDs](ServedResources::following_crds), for
    /// each server. In kcp's form [`CrdResources`] goes before it.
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
        self.options.choices.push(Arc::new(choice));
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

    /// Asks for whole objects and holds each as `U`, in place of the type and any transform so far.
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
        let Options { factory, sources, choices, poll_interval, every_version } = self.options;
        let mut sources: Vec<(Arc<str>, _)> =
            sources.into_iter().map(|each| ("".into(), each)).collect();
        if sources.is_empty() {
            for (cluster, server) in factory.servers() {
                // kcp's discovery across clusters leaves out what workspaces define themselves.
                if server.logical {
                    sources.push((cluster.clone(), Box::new(CrdResources::new(&server))));
                }
                let served = ServedResources::new(&server, poll_interval).following_crds();
                sources.push((cluster, Box::new(served)));
            }
        }
        let reports = sources
            .iter()
            .map(|(cluster, _)| Report { cluster: cluster.clone(), ..Report::default() });
        let keeper =
            Keeper::new(factory.detached_whole(), self.template, every_version, reports.collect());
        let keeper = Arc::new(keeper);
        factory.adopt(keeper.clone());
        for (place, (_, source)) in sources.into_iter().enumerate() {
            Reporter::spawn(&keeper, place, source, choices.clone());
        }
        DiscoveringFactory { keeper, view: factory.view }
    }
}

impl<T> fmt::Debug for DiscoveringBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiscoveringBuilder").finish_non_exhaustive()
    }
}
