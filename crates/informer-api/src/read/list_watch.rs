//! One collection of one server, as a `ListWatch`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use informer_core::{
    Error, ErrorKind, Key, List, ListPart, ListRequest, ListWatch, Watch, WatchEvent, WatchRequest,
    compare_versions,
};
use parking_lot::Mutex;

use super::allowance::Allowance;
use super::requests;
use crate::connection::Connection;
use crate::decode::{self, Reading};
use crate::failure::Status;
use crate::resource::field_equals;
use crate::transport::Body;
use crate::{Collection, RawRequest};

/// What it means when the version that a source reads is no longer served.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    /// The objects are gone.
    Exact,
    /// They stay for as long as any version is served, since the source will be switched to it.
    Preferred,
    /// The server has not said what it serves. The source asks nothing and is not synced.
    Unknown,
}

pub(crate) struct ApiListWatch<T> {
    connection: Arc<Connection>,
    collection: Collection,
    reading: Arc<Reading<T>>,
    version: Version,
    /// Discovery has confirmed that the type is gone, and every answer since has been a 404.
    absent: AtomicBool,
    /// The server has refused a probe without the selectors, and answered one with them.
    needs_selectors: AtomicBool,
    /// That of the last paged list.
    allowance: Mutex<Arc<Allowance>>,
}

impl<T: Send + Sync + 'static> ApiListWatch<T> {
    pub(crate) fn new(
        connection: Arc<Connection>,
        collection: Collection,
        reading: Reading<T>,
        version: Version,
    ) -> Self {
        let (absent, needs_selectors, allowance) = Default::default();
        let reading = Arc::new(reading);
        Self { connection, collection, reading, version, absent, needs_selectors, allowance }
    }

    /// Makes a request, and finds out what a 404 in answer to it means.
    async fn request(&self, request: RawRequest) -> Result<Body, Error> {
        let collection = &self.collection;
        if collection.namespace() == Some("") {
            let message = "the namespace is empty; name one, or ask for `all_namespaces()`";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        // An optional resource would pass for absent, and so for synced and empty.
        if collection.plural().contains(char::is_uppercase) {
            let message = "a resource is named by its plural in lower case, not by its kind";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let answer = self.connection.client.send(request).await.map(|response| response.body);
        let was_absent = self.absent.swap(false, Ordering::Relaxed);
        let error = match answer {
            // kcp has no discovery across logical clusters to confirm anything with.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && collection.logical_cluster().is_none() =>
            {
                error
            }
            answer => return answer,
        };
        let (api_version, plural) = (collection.api_version(), collection.plural());
        let served = match was_absent {
            true => Ok(false),
            false => self.connection.discovery.serves(api_version, plural).await,
        };
        if matches!(served, Ok(false)) && !was_absent && self.version == Version::Preferred {
            let Ok(catalog) = self.connection.discovery.refresh().await else { return Err(error) };
            let names = (collection.group(), plural);
            if catalog.resources().iter().any(|each| (each.group(), each.plural()) == names) {
                let message = format!("the server has {plural}, but no longer in {api_version}");
                return Err(Error::new(ErrorKind::NotFound, message).with_code(404));
            }
        }
        self.absent.store(matches!(served, Ok(false)), Ordering::Relaxed);
        let (kind, message) = match served {
            Ok(false) => {
                (ErrorKind::Absent, format!("the server has no {plural} in {api_version}"))
            }
            Ok(true) if collection.namespace().is_some() => {
                let hint = "if this resource is in no namespace, mark it `cluster_scoped()`";
                (ErrorKind::NotFound, format!("{}; {hint}", error.message()))
            }
            Ok(true) | Err(_) => return Err(error),
        };
        Err(Error::new(kind, message).with_code(404).with_source(error))
    }

    /// Leaves out the selectors if it may, or the server would scan until an object matches.
    async fn current_version(&self) -> Result<String, Error> {
        let unselected = self.collection.clone().without_selectors();
        // Rights are often given for one name alone.
        let is_named = self.collection.field_selector().contains("metadata.name=");
        if unselected == self.collection || is_named || self.needs_selectors.load(Ordering::Relaxed)
        {
            return Ok(self.probe(self.collection.clone()).await?.0);
        }
        match self.probe(unselected).await {
            Err(error) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Invalid) => {
                let (version, _) = self.probe(self.collection.clone()).await?;
                self.needs_selectors.store(true, Ordering::Relaxed);
                Ok(version)
            }
            answer => Ok(answer?.0),
        }
    }

    /// The current version of `collection`, and whether it may hold anything.
    async fn probe(&self, collection: Collection) -> Result<(String, bool), Error> {
        let body = self.request(requests::probe(&collection.with_metadata_only())).await?;
        let body = Arc::<Allowance>::default().meter(body, &self.connection.client.limits);
        let mut list = decode::list(body, self.reading.clone());
        let mut has_items = false;
        while let Some(part) = list.try_next().await? {
            if let ListPart::End { resource_version, next_page, .. } = part {
                let has_more = next_page.is_some_and(|token| !token.is_empty());
                return Ok((resource_version, has_items || has_more));
            }
            has_items = true;
        }
        Err(Error::new(ErrorKind::Transport, "the answer ended before the list did"))
    }
}

/// Tells a server without streaming lists from one that has failed.
fn note_lack_of_streaming(connection: &Connection, error: Error) -> Error {
    if !Status::of(&error).is_some_and(Status::lacks_streaming_lists) {
        return error;
    }
    connection.lacks_streaming.store(true, Ordering::Relaxed);
    error.with_kind(ErrorKind::Unsupported)
}

#[async_trait]
impl<T: Send + Sync + 'static> ListWatch for ApiListWatch<T> {
    type Value = T;

    async fn list(&self, request: ListRequest) -> Result<List<T>, Error> {
        if request.page_token().is_none() {
            self.connection.pace_list().await;
            *self.allowance.lock() = Arc::default();
        }
        let (allowance, limits) = (self.allowance.lock().clone(), &self.connection.client.limits);
        allowance.take_page(limits)?;
        let body = self.request(requests::list(&self.collection, &request)).await?;
        Ok(decode::list(allowance.meter(body, limits), self.reading.clone()))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        let body = self.request(requests::watch(&self.collection, &request)).await?;
        Ok(Watch::new(decode::events(body, self.reading.clone())).timed_by_server())
    }

    async fn stream_list(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        let connection = self.connection.clone();
        let known_to_lack = || connection.lacks_streaming.load(Ordering::Relaxed);
        if !known_to_lack() {
            connection.pace_list().await;
        }
        if known_to_lack() {
            return Err(Error::new(ErrorKind::Unsupported, "the server has no streaming lists"));
        }
        let body = self.request(requests::stream_list(&self.collection, &request)).await;
        let note = move |error| note_lack_of_streaming(&connection, error);
        let allowance = Arc::<Allowance>::default();
        let body = allowance.clone().meter(body.map_err(&note)?, &self.connection.client.limits);
        let events = decode::events(body, self.reading.clone()).inspect_ok(move |event| {
            if matches!(event, WatchEvent::ListEnd(_)) {
                allowance.complete();
            }
        });
        Ok(Watch::new(events.map_err(note)).timed_by_server())
    }

    /// Compares with a consistent list. Asking for a list "not older than" our version would be
    /// shorter, but a watch cache that lags refuses that for versions that are perfectly good.
    async fn check_version(&self, ours: &str) -> Result<(), Error> {
        let theirs = self.current_version().await?;
        if compare_versions(ours, &theirs).is_some_and(|order| order.is_gt()) {
            let message =
                format!("the server went back from version {ours} to {theirs}, as after a restore");
            return Err(Error::new(ErrorKind::VersionTooNew, message));
        }
        Ok(())
    }

    async fn contains(&self, key: &Key) -> Result<bool, Error> {
        let mut one =
            self.collection.clone().with_field_selector(&field_equals("metadata.name", key.name()));
        if let Some(namespace) = key.namespace() {
            one = one.with_namespace(namespace);
        }
        if let Some(cluster) = key.cluster().filter(|_| self.reading.logical_clusters) {
            one = one.with_logical_cluster(cluster);
        }
        Ok(self.probe(one).await?.1)
    }
}
