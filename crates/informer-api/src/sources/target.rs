//! The sources that one server gives one informer: one for each namespace.

use std::collections::BTreeSet;
use std::future::pending;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use informer_core::internal::{Monitor, outside_deadline};
use informer_core::{
    Error, Informer, List, ListRequest, ListWatch, Scope, Source, Sources, Watch, WatchRequest,
};
use parking_lot::Mutex;

use super::Member;
use crate::Collection;
use crate::decode::{Decoder, Reading};
use crate::read::{ApiListWatch, Sieve, Sifted, Version};
use crate::resource::{Follower, Namespaces, Spec};

/// An empty name in a scope would mean all namespaces. It gets this one, where it fails alone.
pub const EMPTY_NAMESPACE: &str = "\"\"";

pub(crate) struct Plan<T> {
    sources: Sources<T>,
    monitor: Monitor,
    member: Member,
    spec: Spec,
    /// What the server is not asked to select.
    sieve: Sieve,
    decoder: Decoder<T>,
    running: Mutex<Running>,
}

struct Running {
    /// With its selectors and no namespace.
    collection: Collection,
    version: Version,
    /// `None` stands for all.
    namespaces: BTreeSet<Option<String>>,
    retired: bool,
}

impl<T: Send + Sync + 'static> Plan<T> {
    /// Adds the sources of `member` to an informer. They stay when the plan is dropped.
    pub(super) fn start(
        (informer, sources): (&Informer<T>, &Sources<T>),
        member: &Member,
        mut spec: Spec,
        decoder: Decoder<T>,
        version: Version,
    ) -> Arc<Self> {
        let mut sieve = Sieve::default();
        if spec.collection.logical_cluster().is_some() {
            sieve.names = spec.selection.take_equals("metadata.name");
            sieve.namespaces = spec.selection.take_equals("metadata.namespace");
        }
        let collection = spec.selection.narrow(spec.collection.clone());
        // A set holds the plans that follow it, so a plan must not hold its set.
        let namespaces = spec.selection.namespaces.take();
        let monitor = match &*member.cluster {
            "" => informer.monitor(),
            cluster => informer.cluster(cluster).monitor(),
        };
        let plan = Arc::new(Self {
            sources: sources.clone(),
            monitor,
            member: member.clone(),
            running: Mutex::new(Running {
                collection,
                version,
                namespaces: BTreeSet::new(),
                retired: false,
            }),
            spec,
            sieve,
            decoder,
        });
        plan.announce();
        match namespaces {
            None | Some(Namespaces::All) => plan.add([None]),
            Some(Namespaces::Fixed(names)) => plan.add(names.iter().map(|name| Some(&**name))),
            Some(Namespaces::Changing(set)) => set.follow(Box::new(plan.clone())),
        }
        plan
    }

    /// Reads the same objects at another version from now on.
    pub(crate) fn switch_to(&self, api_version: &str, version: Version) {
        let mut running = self.running.lock();
        running.version = version;
        running.collection = running.collection.clone().with_api_version(api_version);
        for namespace in &running.namespaces {
            self.sources.replace(self.source(&running, namespace.as_deref()));
        }
        drop(running);
        self.announce();
    }

    /// Removes its sources for good, and with them their objects.
    pub(crate) fn retire(&self) {
        let mut running = self.running.lock();
        running.retired = true;
        for namespace in std::mem::take(&mut running.namespaces) {
            self.sources.remove(&self.scope(namespace.as_deref()));
        }
    }

    fn announce(&self) {
        let running = self.running.lock();
        if let Some(observer) = self.member.connection.client.transport.observer()
            && running.version != Version::Unknown
        {
            observer.informer_started(self.monitor.clone(), &running.collection);
        }
    }

    fn add<'a>(&self, namespaces: impl IntoIterator<Item = Option<&'a str>>) {
        let running = &mut *self.running.lock();
        if running.retired {
            return;
        }
        let sources = namespaces.into_iter().map(|namespace| {
            running.namespaces.insert(namespace.map(str::to_owned));
            self.source(running, namespace)
        });
        // Members and namespaces are distinct, so this fails only once the informer has stopped.
        let _stopped = self.sources.add(sources);
    }

    fn source(&self, running: &Running, namespace: Option<&str>) -> Source<T> {
        let (collection, version) = (&running.collection, running.version);
        let narrowed = namespace.into_iter().fold(collection.clone(), Collection::with_namespace);
        let name = match &*self.member.cluster {
            "" => narrowed.to_string(),
            cluster => format!("{narrowed} on {cluster}"),
        };
        let is_wildcard = collection.logical_cluster().is_some();
        let reading = Reading {
            // Whole objects differ between versions, if only by their `apiVersion`.
            decoder: match version {
                Version::Preferred if !collection.is_metadata_only() => {
                    self.decoder.clone().salted(collection.api_version())
                }
                _ => self.decoder.clone(),
            },
            keep_managed_fields: self.spec.keep_managed_fields,
            logical_clusters: is_wildcard,
            limits: self.member.connection.client.limits,
        };
        let connection = self.member.connection.clone();
        let read = |collection| ApiListWatch::new(connection, collection, reading, version);
        let source = if version == Version::Unknown {
            Source::new(Silent(PhantomData))
        } else if is_wildcard && namespace != Some("") {
            let mut sieve = self.sieve.clone();
            sieve.namespaces.extend(namespace.map(str::to_owned));
            Source::new(Sifted { inner: read(collection.clone()), sieve: Arc::new(sieve) })
        } else {
            Source::new(read(narrowed))
        };
        let source = source.name(name).scope(self.scope(namespace));
        let source = self.spec.shard.iter().cloned().fold(source, Source::shard);
        if self.spec.optional { source.optional() } else { source }
    }

    fn scope(&self, namespace: Option<&str>) -> Scope {
        let namespace =
            namespace.map_or("", |name| if name.is_empty() { EMPTY_NAMESPACE } else { name });
        Scope::all().in_cluster(&self.member.cluster).in_namespace(namespace)
    }
}

impl<T: Send + Sync + 'static> Follower for Arc<Plan<T>> {
    fn watch(&self, namespaces: &[&str]) {
        self.add(namespaces.iter().copied().map(Some));
    }

    fn unwatch(&self, namespace: &str) {
        let mut running = self.running.lock();
        if running.namespaces.remove(&Some(namespace.to_owned())) {
            self.sources.remove(&self.scope(Some(namespace)));
        }
    }

    fn is_stopped(&self) -> bool {
        self.running.lock().retired || self.sources.is_stopped()
    }
}

/// Holds a source's place until it is replaced.
struct Silent<T>(PhantomData<T>);

#[async_trait]
impl<T: Send + Sync + 'static> ListWatch for Silent<T> {
    type Value = T;

    async fn list(&self, _: ListRequest) -> Result<List<T>, Error> {
        outside_deadline(pending()).await
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<T>, Error> {
        outside_deadline(pending()).await
    }
}
