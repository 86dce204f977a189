//! Sends the requests for one collection, and works out what a 404 response means.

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

    /// Sends a request. After a 404 it asks discovery whether the type is served, and if it is not,
    /// fails with `ErrorKind::Absent`.
    pub(super) async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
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
