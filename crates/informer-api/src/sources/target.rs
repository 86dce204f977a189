//! What an informer reads from one server, and the source that reads it in one namespace.

use std::future::pending;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use informer_core::internal::{Monitor, outside_deadline};
use informer_core::{
    Error, Informer, List, ListRequest, ListWatch, Scope, Settings, Shard, Source, Watch,
    WatchRequest,
};
use serde_json::{Value, json};

use crate::Collection;
use crate::connection::Connection;
use crate::decode::{Decoder, Packers, Reading};
use crate::read::{ApiListWatch, KeyFilter, ReadOptions, Version};
use crate::resource::{Namespaces, Spec};
use crate::saving::{self, Archive, storage_for};

/// Stands for an empty namespace name in a source's scope, where an empty name would mean all
/// namespaces. That source then fails with a clear error, and the others are not affected.
pub const EMPTY_NAMESPACE: &str = "\"\"";

/// A source's cluster and namespace. `None` stands for all namespaces.
pub(crate) type SourceId = (Arc<str>, Option<String>);

pub(super) fn scope_of((cluster, namespace): &SourceId) -> Scope {
    let namespace =
        namespace.as_deref().map(|name| if name.is_empty() { EMPTY_NAMESPACE } else { name });
    Scope::all().in_cluster(cluster).in_namespace(namespace.unwrap_or(""))
}

/// What an informer should read from one server.
pub(crate) struct Target {
    pub(crate) namespaces: Namespaces,
    connection: Arc<Connection>,
    /// The resource's spec, with its namespaces moved to `namespaces`.
    pub(super) spec: Spec,
    /// What the server is asked for, with the selectors and with no namespace.
    collection: Collection,
    /// The part of the field selector that kcp cannot apply across logical clusters.
    filter: KeyFilter,
    version: Version,
    settings: Settings,
}

impl Target {
    pub(crate) fn new(
        connection: Arc<Connection>,
        mut spec: Spec,
        version: Version,
        settings: Settings,
    ) -> Self {
        let namespaces = spec.selection.namespaces.take().unwrap_or(Namespaces::All);
        let (mut selection, mut filter) = (spec.selection.clone(), KeyFilter::default());
        if spec.collection.logical_cluster().is_some() {
            filter.names = selection.take_equals("metadata.name");
            filter.namespaces = selection.take_equals("metadata.namespace");
        }
        let collection = selection.narrow(spec.collection.clone());
        Self { namespaces, connection, spec, collection, filter, version, settings }
    }

    /// Reads one of kcp's logical clusters instead of all.
    pub(crate) fn in_logical_cluster(self, name: &str) -> Self {
        Self { collection: self.collection.with_logical_cluster(name), ..self }
    }

    /// Whether both would make the same requests in any one namespace.
    pub(super) fn makes_same_requests(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
            && (&self.spec, self.version) == (&other.spec, other.version)
    }

    /// Lets a fake cluster know that `informer` now reads this from it.
    pub(super) fn notify_observer<T: Send + Sync + 'static>(
        &self,
        informer: &Informer<T>,
        cluster: &str,
    ) {
        if let Some(observer) = self.connection.client.transport.observer()
            && self.version != Version::Unknown
        {
            let view = if cluster.is_empty() { informer } else { &informer.cluster(cluster) };
            observer.informer_started(Monitor::new(view), &self.collection);
        }
    }

    fn narrowed(&self, namespace: Option<&str>) -> Collection {
        namespace.into_iter().fold(self.collection.clone(), Collection::with_namespace)
    }

    /// Such as `pods in shop on east`.
    pub(crate) fn source_name(&self, (cluster, namespace): &SourceId) -> String {
        let narrowed = self.narrowed(namespace.as_deref());
        if cluster.is_empty() { narrowed.to_string() } else { format!("{narrowed} on {cluster}") }
    }

    /// Where its sources are saved. A shard group's are not, since their slots differ in each run.
    fn archive(&self) -> Option<&dyn Archive> {
        let archive = self.spec.selection.archive.as_deref()?;
        let is_allowed = !self.reads_secrets() || archive.includes_secrets();
        (self.spec.slots.is_none() && is_allowed).then_some(archive)
    }

    fn reads_secrets(&self) -> bool {
        self.collection.resource_name() == "secrets"
    }

    /// Everything that decides which objects a source holds, and their headers. It is part of the
    /// identity of a saved state, so its form may not change.
    fn subject(&self, (cluster, namespace): &SourceId) -> Value {
        let collection = &self.collection;
        json!([
            &**cluster,
            collection.segments(),
            namespace,
            collection.label_selector(),
            collection.field_selector(),
            [&self.filter.namespaces, &self.filter.names],
            self.spec.shard.as_ref().map(Shard::selector),
            collection.is_metadata_only(),
            self.spec.keep_managed_fields,
            self.is_salted(),
        ])
    }

    /// After a switch to another version each whole object must count as changed, if only because
    /// its `apiVersion` is different. So the version is then part of each fingerprint.
    fn is_salted(&self) -> bool {
        self.version == Version::Preferred && !self.collection.is_metadata_only()
    }

    pub(super) fn source<T: Send + Sync + 'static>(
        &self,
        id: &SourceId,
        decoder: &Decoder<T>,
    ) -> Source<T> {
        let source = match (self.version, self.archive()) {
            (Version::Unknown, _) => Source::new(Placeholder(PhantomData)),
            (_, None) => Source::new(self.list_watch(id.1.as_deref(), decoder)),
            (_, Some(archive)) => {
                let packers = self.reads_secrets().then(Packers::without_dictionaries);
                let decoder = decoder.clone().for_saving(packers.unwrap_or_default());
                let client = &self.connection.client;
                let source = Source::new(self.list_watch(id.1.as_deref(), &decoder));
                let inner = saving::open(archive, &*client.transport, self.subject(id));
                let resource_hash = self.collection.resource_hash();
                source.storage(storage_for(inner, decoder, client.limits, resource_hash))
            }
        };
        let source = source.name(self.source_name(id)).scope(scope_of(id));
        let source = self.spec.current_shard().into_iter().fold(source, Source::shard);
        if self.spec.optional { source.optional() } else { source }
    }

    pub(crate) fn list_watch<T: Send + Sync + 'static>(
        &self,
        namespace: Option<&str>,
        decoder: &Decoder<T>,
    ) -> ApiListWatch<T> {
        let collection = &self.collection;
        let is_wildcard = collection.logical_cluster().is_some();
        let reading = Reading {
            decoder: match self.is_salted() {
                true => decoder.clone().salted(collection.api_version()),
                false => decoder.clone(),
            },
            keep_managed_fields: self.spec.keep_managed_fields,
            logical_clusters: is_wildcard,
            has_protobuf: collection.has_protobuf(),
            limits: self.connection.client.limits,
            resource_hash: collection.resource_hash(),
        };
        // Across logical clusters the server cannot select a namespace, so we filter by it here.
        let (mut filter, filters_locally) =
            (self.filter.clone(), is_wildcard && namespace != Some(""));
        filter.namespaces.extend(namespace.filter(|_| filters_locally).map(str::to_owned));
        let read = if filters_locally { collection.clone() } else { self.narrowed(namespace) };
        let (shard, settings) = (self.spec.shard.clone(), self.settings.clone());
        let options = ReadOptions { version: self.version, shard, settings };
        ApiListWatch::new(self.connection.clone(), read, reading, options, filter)
    }
}

/// Makes no request and never syncs. It keeps an informer from counting as synced while a server
/// has not yet said whether it serves the type.
struct Placeholder<T>(PhantomData<T>);

#[async_trait]
impl<T: Send + Sync + 'static> ListWatch for Placeholder<T> {
    type Value = T;

    async fn list(&self, _: ListRequest) -> Result<List<T>, Error> {
        outside_deadline(pending()).await
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<T>, Error> {
        outside_deadline(pending()).await
    }
}
