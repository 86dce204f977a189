//! Sends the requests for one collection, and works out what a 404 response means.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::TryStreamExt;
use informer_core::internal::cut_short;
use informer_core::{Error, ErrorKind, Header, Item, List, ListPart, Settings, Shard, Watch};

use super::budget::ListBudget;
use super::format::Format;
use super::requests;
use crate::collection::JSON;
use crate::connection::Connection;
use crate::decode::{self, Reading};
use crate::failure::invalid;
use crate::{Collection, Limits, RawRequest, RawResponse};

/// How a source's API version was chosen. That decides what happens to its objects when the server
/// stops serving the version.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    /// The source is for this version only. Its objects count as gone once the version is.
    Exact,
    /// The source follows the server's preferred version. Its objects are kept while any version is
    /// served, since the source will be switched to that one.
    Preferred,
    /// Discovery has not yet said what the server serves. The source makes no request and is not
    /// synced.
    Unknown,
}

/// What decides a source's requests, besides its collection.
pub(crate) struct ReadOptions {
    pub(crate) version: Version,
    pub(crate) shard: Option<Shard>,
    pub(crate) settings: Settings,
}

/// The body of a successful answer to a list or a watch.
pub(super) struct Answer {
    pub(super) response: RawResponse,
    /// The server's minor version, if the body is protobuf.
    protobuf: Option<u32>,
}

impl Answer {
    /// Counts the body's bytes against a list's budget.
    pub(super) fn metered(mut self, budget: Arc<ListBudget>, limits: &Limits) -> Self {
        self.response.body = budget.meter(self.response.body, limits);
        self
    }
}

pub(super) struct Reader<T> {
    pub(super) connection: Arc<Connection>,
    pub(super) collection: Collection,
    pub(super) reading: Arc<Reading<T>>,
    pub(super) format: Format,
    options: ReadOptions,
    /// Discovery has confirmed that the type is gone, and every answer since has been a 404.
    absent: AtomicBool,
    /// Whether objects of this type have a namespace. It is known once one has been seen.
    pub(super) is_namespaced: OnceLock<bool>,
}

/// What a list of at most one object found.
pub(super) struct Probe {
    /// The current version of the collection.
    pub(super) version: String,
    pub(super) may_have_objects: bool,
    pub(super) first: Option<Header>,
}

impl<T: Send + Sync + 'static> Reader<T> {
    pub(super) fn new(
        connection: Arc<Connection>,
        collection: Collection,
        reading: Reading<T>,
        options: ReadOptions,
    ) -> Self {
        let format = Format::new(&collection, options.settings.forces_json());
        let (absent, is_namespaced) = Default::default();
        Self {
            connection,
            collection,
            reading: Arc::new(reading),
            format,
            options,
            absent,
            is_namespaced,
        }
    }

    /// Learns from an object whether its type is namespaced.
    pub(super) fn note_scope(&self, item: &Item<T>) {
        self.is_namespaced.get_or_init(|| item.header().key().namespace().is_some());
    }

    /// Sends a list or a watch of the whole collection, and asks for the best format.
    pub(super) async fn read(&self, request: RawRequest) -> Result<Answer, Error> {
        let answer = self.send(request, &self.collection, self.format.media_types()).await;
        let answer = answer.map_err(|error| self.format.note_failure(error))?;
        self.format.note_answer(answer.protobuf.is_some());
        Ok(answer)
    }

    pub(super) fn decode_list(self: &Arc<Self>, answer: Answer) -> List<T> {
        let (body, reading, reader) = (answer.response.body, self.reading.clone(), self.clone());
        let Some(minor_version) = answer.protobuf else { return decode::list(body, reading) };
        let parts = decode::protobuf::list(body, reading, minor_version);
        List::from_stream(parts.map_err(move |error| reader.format.note_body_failure(error)))
    }

    pub(super) fn decode_events(self: &Arc<Self>, answer: Answer) -> Watch<T> {
        let (body, reading, reader) = (answer.response.body, self.reading.clone(), self.clone());
        let Some(minor_version) = answer.protobuf else {
            return Watch::new(decode::events(body, reading));
        };
        let events = decode::protobuf::events(body, reading, minor_version);
        Watch::new(events.map_err(move |error| reader.format.note_body_failure(error)))
    }

    /// Sends a request for `asked`, which is this reader's collection or a part of it.
    async fn send(
        &self,
        mut request: RawRequest,
        asked: &Collection,
        media_types: &[&str],
    ) -> Result<Answer, Error> {
        // A server ignores the two parameters below if it does not know them, so the decoder and
        // the machine filter too.
        let mut accept = asked.accept(media_types, if request.is_watch() { "" } else { "List" });
        if !self.reading.keep_managed_fields {
            accept.iter_mut().for_each(|entry| *entry += ";drop=metadata.managedFields");
        }
        if let Some(shard) = &self.options.shard {
            request = request.with_query("shardSelector", &shard.selector());
        }
        let response = self.send_checked(request.with_accept(accept.join(","))).await?;
        if !response.is_protobuf() {
            return Ok(Answer { response, protobuf: None });
        }
        // A server that does not give its version is taken to be a recent one.
        let minor_version = self.connection.minor_version_soon().await;
        Ok(Answer { response, protobuf: Some(minor_version.unwrap_or(u32::MAX)) })
    }

    /// Sends a request. After a 404 it asks discovery whether the type is served, and if it is not,
    /// fails with `ErrorKind::Absent`.
    async fn send_checked(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let collection = &self.collection;
        if collection.namespace() == Some("") {
            return Err(invalid("the namespace is empty; name one, or ask for `all_namespaces()`"));
        }
        // A kind given in place of the plural gets a 404. An optional resource would take that for
        // "not installed", and count as synced and empty.
        if collection.plural().contains(char::is_uppercase) {
            return Err(invalid(
                "a resource is named by its plural in lower case, not by its kind",
            ));
        }
        if collection.identity_hash() == Some("") {
            return Err(invalid("the identity hash after the plural's `:` is empty"));
        }
        let answer = self.connection.client.send(request).await;
        let was_absent = self.absent.swap(false, Ordering::Relaxed);
        let error = match answer {
            // Only a 404 is checked with discovery, and not on kcp, which has no discovery across
            // logical clusters.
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
        if matches!(served, Ok(false)) && !was_absent && self.options.version == Version::Preferred
        {
            let elsewhere = self.connection.discovery.may_serve_any_version(collection).await;
            if elsewhere.map_err(|_| error.clone())? {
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
        Err(Error::new(kind, message).with_code(404))
    }

    /// Lists the metadata of at most one object of `collection`, consistently.
    pub(super) async fn probe(&self, collection: Collection) -> Result<Probe, Error> {
        // The answer is small, so protobuf would save nothing.
        let collection = collection.with_metadata_only();
        let answer = self.send(requests::probe(&collection), &collection, &[JSON]).await?;
        let answer = answer.metered(Arc::default(), &self.connection.client.limits);
        let mut list = decode::list(answer.response.body, self.reading.clone());
        let (mut may_have_objects, mut first) = (false, None);
        while let Some(part) = list.try_next().await? {
            match part {
                ListPart::End { resource_version: version, next_page, .. } => {
                    may_have_objects |= next_page.is_some_and(|token| !token.is_empty());
                    return Ok(Probe { version, may_have_objects, first });
                }
                ListPart::Item(item) => {
                    self.note_scope(&item);
                    first.get_or_insert_with(|| item.header().clone());
                }
                _ => {}
            }
            may_have_objects = true;
        }
        Err(cut_short())
    }
}
