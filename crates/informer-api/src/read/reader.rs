//! Sends the requests for one collection, and works out what a 404 in answer means.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::TryStreamExt;
use informer_core::{Error, ErrorKind, Item, ListPart};

use super::budget::ListBudget;
use super::requests;
use crate::connection::Connection;
use crate::decode::{self, Reading};
use crate::failure::invalid;
use crate::{Collection, RawRequest, RawResponse};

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

pub(super) struct Reader<T> {
    pub(super) connection: Arc<Connection>,
    pub(super) collection: Collection,
    pub(super) reading: Arc<Reading<T>>,
    version: Version,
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
}

impl<T: Send + Sync + 'static> Reader<T> {
    pub(super) fn new(
        connection: Arc<Connection>,
        collection: Collection,
        reading: Reading<T>,
        version: Version,
    ) -> Self {
        let (absent, is_namespaced) = Default::default();
        Self { connection, collection, reading: Arc::new(reading), version, absent, is_namespaced }
    }

    /// Learns from an object whether its type is namespaced.
    pub(super) fn note_scope(&self, item: &Item<T>) {
        self.is_namespaced.get_or_init(|| item.header().key().namespace().is_some());
    }

    /// Makes a request, and finds out what a 404 in answer to it means.
    pub(super) async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let collection = &self.collection;
        if collection.namespace() == Some("") {
            return Err(invalid("the namespace is empty; name one, or ask for `all_namespaces()`"));
        }
        // An optional resource would pass for absent, and so for synced and empty.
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
        let body = self.send(requests::probe(&collection.with_metadata_only())).await?.body;
        let body = Arc::<ListBudget>::default().meter(body, &self.connection.client.limits);
        let mut list = decode::list(body, self.reading.clone());
        let mut may_have_objects = false;
        while let Some(part) = list.try_next().await? {
            match part {
                ListPart::End { resource_version: version, next_page, .. } => {
                    may_have_objects |= next_page.is_some_and(|token| !token.is_empty());
                    return Ok(Probe { version, may_have_objects });
                }
                ListPart::Item(item) => self.note_scope(&item),
                _ => {}
            }
            may_have_objects = true;
        }
        Err(Error::new(ErrorKind::Transport, "the answer ended before the list did"))
    }
}
