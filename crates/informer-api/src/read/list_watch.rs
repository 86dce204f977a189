//! One collection of one server, as a `ListWatch`.

use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{Stream, TryStreamExt};
use informer_core::internal::CollectionId;
use informer_core::{
    Error, ErrorKind, Key, List, ListPart, ListRequest, ListWatch, Watch, WatchEvent, WatchRequest,
    WireFormat,
};
use parking_lot::Mutex;

use super::auto::AutoMode;
use super::budget::ListBudget;
use super::reader::{Probe, ReadOptions, Reader};
use super::relist::CachedRelist;
use super::requests;
use super::version_check::VersionCheck;
use super::wildcard::KeyFilter;
use crate::Collection;
use crate::connection::Connection;
use crate::decode::Reading;
use crate::resource::field_equals;

pub(crate) struct ApiListWatch<T> {
    reader: Arc<Reader<T>>,
    id: CollectionId,
    auto: AutoMode,
    check: VersionCheck,
    relist: CachedRelist,
    filter: Arc<KeyFilter>,
    /// The bytes and pages that the current list has used. All its pages share this budget.
    budget: Mutex<Arc<ListBudget>>,
}

impl<T: Send + Sync + 'static> ApiListWatch<T> {
    pub(crate) fn new(
        connection: Arc<Connection>,
        collection: Collection,
        reading: Reading<T>,
        options: ReadOptions,
        filter: KeyFilter,
    ) -> Self {
        let id = connection.collection_id(&collection);
        let auto = AutoMode::new(&collection, &options.settings);
        let reader = Arc::new(Reader::new(connection, collection, reading, options));
        let (check, relist, budget) = Default::default();
        Self { reader, id, auto, check, relist, filter: Arc::new(filter), budget }
    }

    /// Lists the one object of this key, with the collection's selectors.
    async fn probe_key(&self, key: &Key) -> Result<Probe, Error> {
        let reader = &self.reader;
        let name = field_equals("metadata.name", key.name());
        let mut one = reader.collection.clone().with_field_selector(&name);
        if let Some(namespace) = key.namespace() {
            one = one.with_namespace(namespace);
        }
        if let Some(cluster) = key.cluster().filter(|_| reader.reading.logical_clusters) {
            one = one.with_logical_cluster(cluster);
        }
        reader.probe(one).await
    }

    fn filtered(
        &self,
        events: impl Stream<Item = Result<WatchEvent<T>, Error>> + Send + 'static,
    ) -> Watch<T> {
        let filter = self.filter.clone();
        Watch::new(events.try_filter(move |event| ready(filter.passes_event(event))))
            .timed_by_server()
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> ListWatch for ApiListWatch<T> {
    type Value = T;

    async fn list(&self, mut request: ListRequest) -> Result<List<T>, Error> {
        let reader = self.reader.clone();
        if request.page_token().is_none() {
            reader.connection.pace_list().await;
            *self.budget.lock() = Arc::default();
        }
        let (budget, limits) = (self.budget.lock().clone(), &reader.connection.client.limits);
        budget.take_page(limits)?;
        if let Some(least) = request.limit() {
            let limit = self.auto.page_limit(&reader.connection, least, budget.bytes()).await;
            request = request.with_limit(limit);
        }
        let cached = match request.min_version() {
            Some(version) => self.relist.list(&reader, &self.check, version).await?,
            None => None,
        };
        let answer = match cached {
            Some(answer) => answer,
            None => {
                let answer = reader.read(requests::list(&reader.collection, &request)).await;
                answer.map_err(|error| self.auto.note_failure(error))?
            }
        };
        let list = reader.decode_list(answer.metered(budget, limits));
        let filter = self.filter.clone();
        Ok(List::from_stream(list.try_filter(move |part| {
            let ListPart::Item(item) = part else { return ready(true) };
            reader.note_scope(item);
            ready(filter.passes(item.header().key()))
        })))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        let reader = &self.reader;
        let answer = reader.read(requests::watch(&reader.collection, &request)).await?;
        Ok(self.filtered(reader.decode_events(answer)))
    }

    async fn stream_list(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        if self.auto.choose_pages(&self.reader.connection).await {
            return Err(Error::new(ErrorKind::Unsupported, "pages cost this server less"));
        }
        Ok(self.filtered(self.reader.clone().stream_list(request).await?))
    }

    /// This makes a consistent list. A list that is "not older than" the informer's version would
    /// be enough to check that version, but a lagging watch cache refuses it even when the version
    /// is valid.
    async fn current_version(&self) -> Result<String, Error> {
        self.check.current_version(&self.reader).await
    }

    async fn contains(&self, key: &Key) -> Result<bool, Error> {
        Ok(self.filter.passes(key) && self.probe_key(key).await?.may_have_objects)
    }

    async fn version_of(&self, key: &Key) -> Result<Option<String>, Error> {
        if !self.filter.passes(key) {
            return Ok(None);
        }
        let probe = self.probe_key(key).await?;
        match probe.first {
            // An extension server may ignore the selector on the name.
            Some(header) if header.key().name() == key.name() => {
                Ok(Some(header.resource_version().unwrap_or("").to_owned()))
            }
            None if !probe.may_have_objects => Ok(None),
            _ => Err(Error::new(ErrorKind::Unsupported, "the server does not list by name")),
        }
    }

    fn collection_id(&self) -> Option<&CollectionId> {
        Some(&self.id)
    }

    fn wire_format(&self) -> Option<(WireFormat, Arc<str>)> {
        self.reader.format.status()
    }
}
