//! What an informer reads from one server, and the source that reads it in one namespace.

use std::future::pending;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use informer_core::internal::{Monitor, outside_deadline};
use informer_core::{
    Error, Informer, List, ListRequest, ListWatch, Scope, Settings, Source, Watch, WatchRequest,
};

use crate::Collection;
use crate::connection::Connection;
use crate::decode::{Decoder, Reading};
use crate::read::{ApiListWatch, KeyFilter, ReadOptions, Version};
use crate::resource::{Namespaces, Spec};

/// Stands for an empty namespace name in a source's scope, where an empty name would mean all
/// namespaces. That source then fails with a clear error, and the others are not affected.
pub const EMPTY_NAMESPACE: &str = "\"\"";

/// A source's cluster and namespace. `None` stands for all namespaces.
pub(super) type SourceId = (Arc<str>, Option<String>);

pub(super) fn scope_of((cluster, namespace): &SourceId) -> Scope {
    let namespace =
        namespace.as_deref().map(|name| if name.is_empty() { EMPTY_NAMESPACE } else { name });
    Scope::all().in_cluster(cluster).in_namespace(namespace.unwrap_or(""))
}

/// What an informer should read from one server.
pub(crate) struct Target {
    pub(super) namespaces: Namespaces,
    connection: Arc<Connection>,
    /// The resource's spec, with its namespaces moved to `namespaces`.
    spec: Spec,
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

    pub(super) fn source<T: Send + Sync + 'static>(
        &self,
        id: &SourceId,
        decoder: &Decoder<T>,
    ) -> Source<T> {
        let (collection, namespace) = (&self.collection, id.1.as_deref());
        let narrowed = namespace.into_iter().fold(collection.clone(), Collection::with_namespace);
        let name = match &*id.0 {
            "" => narrowed.to_string(),
            cluster => format!("{narrowed} on {cluster}"),
        };
        let is_wildcard = collection.logical_cluster().is_some();
        let reading = Reading {
            // After a switch to another version each whole object must count as changed, if only
            // because its `apiVersion` is different.
            decoder: match self.version {
                Version::Preferred if !collection.is_metadata_only() => {
                    decoder.clone().salted(collection.api_version())
                }
                _ => decoder.clone(),
            },
            keep_managed_fields: self.spec.keep_managed_fields,
            logical_clusters: is_wildcard,
            has_protobuf: collection.has_protobuf(),
            limits: self.connection.client.limits,
        };
        let connection = self.connection.clone();
        // Across logical clusters the server cannot select a namespace, so we filter by it here.
        let (mut filter, filters_locally) =
            (self.filter.clone(), is_wildcard && namespace != Some(""));
        filter.namespaces.extend(namespace.filter(|_| filters_locally).map(str::to_owned));
        let read = if filters_locally { collection.clone() } else { narrowed };
        let source = match self.version {
            Version::Unknown => Source::new(Placeholder(PhantomData)),
            version => {
                let (shard, settings) = (self.spec.shard.clone(), self.settings.clone());
                let options = ReadOptions { version, shard, settings };
                Source::new(ApiListWatch::new(connection, read, reading, options, filter))
            }
        };
        let source = source.name(name).scope(scope_of(id));
        let source = self.spec.shard.iter().cloned().fold(source, Source::shard);
        if self.spec.optional { source.optional() } else { source }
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
