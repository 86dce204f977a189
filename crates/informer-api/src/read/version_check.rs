//! Learns a collection's current version with the cheapest request that the server allows.
//!
//! Every list carries the current version, even an empty one. A list *by name* asks for one name in
//! one namespace, which the server answers with a single lookup. A list *by limit* asks for the
//! first object of the collection, which makes the server count or copy all the others.

use std::sync::atomic::{AtomicBool, Ordering};

use informer_core::{Error, ErrorKind};
use parking_lot::Mutex;

use super::reader::Reader;
use crate::Collection;

/// The name, and if need be the namespace, that a version check asks for. Neither has to exist.
pub const VERSION_CHECK_NAME: &str = "informer-version-check";

/// Whether the next check lists by name or by limit.
///
/// A 403, 404 or 500 may mean that the server rejects this form of request, or may be an outage, as
/// when a server has just started. So the two forms alternate until one works, and the check by
/// name is given up only when it fails right before a check by limit succeeds.
#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    #[default]
    Name,
    /// The check by name has failed, so try by limit.
    LimitOnce,
    /// The check by limit has worked. Try by name again, and by limit at once if that fails.
    NameThenLimit,
    Limit,
}

#[derive(Default)]
pub(super) struct VersionCheck {
    form: Mutex<Form>,
    /// The server has refused a check by limit without the selectors, and answered one with them.
    needs_selectors: AtomicBool,
}

impl VersionCheck {
    pub(super) async fn current_version<T: Send + Sync + 'static>(
        &self,
        reader: &Reader<T>,
    ) -> Result<String, Error> {
        let form = *self.form.lock();
        let tries_name = matches!(form, Form::Name | Form::NameThenLimit);
        let form_if_limit_works = match by_name(reader).filter(|_| tries_name) {
            None if form == Form::LimitOnce => Form::NameThenLimit,
            None => form,
            Some(collection) => match reader.probe(collection).await {
                Ok(probe) if !matches!(&*probe.version, "" | "0") => {
                    *self.form.lock() = Form::Name;
                    return Ok(probe.version);
                }
                // An extension server may lack field selectors, or give no version for a name.
                Ok(_) => Form::Limit,
                Err(error) => match (error.kind(), error.code()) {
                    (ErrorKind::Invalid, Some(400 | 422)) => Form::Limit,
                    _ if !may_be_about_the_form(&error) => return Err(error),
                    _ if form == Form::NameThenLimit && error.retry_after().is_none() => {
                        Form::Limit
                    }
                    _ => {
                        *self.form.lock() = Form::LimitOnce;
                        return Err(error);
                    }
                },
            },
        };
        let version = self.by_limit(reader).await;
        let keeps_limit = version.is_ok() || form == Form::Limit;
        *self.form.lock() = if keeps_limit { form_if_limit_works } else { Form::Name };
        version
    }

    /// Checks by limit. It leaves out the selectors if the server allows that, since with them the
    /// server would scan until an object matches.
    async fn by_limit<T: Send + Sync + 'static>(
        &self,
        reader: &Reader<T>,
    ) -> Result<String, Error> {
        let own = &reader.collection;
        let unselected = own.clone().without_selectors();
        // Keep a selector on the name, since RBAC rules often allow one name only.
        if unselected == *own || is_named(own) || self.needs_selectors.load(Ordering::Relaxed) {
            return Ok(reader.probe(own.clone()).await?.version);
        }
        match reader.probe(unselected).await {
            Err(error) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Invalid) => {
                let version = reader.probe(own.clone()).await?.version;
                self.needs_selectors.store(true, Ordering::Relaxed);
                Ok(version)
            }
            answer => Ok(answer?.version),
        }
    }
}

/// The collection that a check by name lists, or `None` if no such check is possible. It only
/// narrows the informer's own collection, so permissions that are limited to one name, one
/// namespace or certain selectors still cover it.
fn by_name<T>(reader: &Reader<T>) -> Option<Collection> {
    let mut collection = reader.collection.clone();
    // In a request across logical clusters, kcp mistakes a name or a namespace for a cluster's
    // name.
    if collection.logical_cluster().is_some() {
        return None;
    }
    // A name without its namespace would make the server scan every object.
    if collection.namespace().is_none() && *reader.is_namespaced.get()? {
        collection = collection.with_namespace(VERSION_CHECK_NAME);
    }
    if !is_named(&collection) {
        collection = collection.with_field_selector(&format!("metadata.name={VERSION_CHECK_NAME}"));
    }
    Some(collection)
}

fn may_be_about_the_form(error: &Error) -> bool {
    error.kind() != ErrorKind::Absent && matches!(error.code(), Some(403 | 404 | 500 | 501))
}

fn is_named(collection: &Collection) -> bool {
    collection.field_selector().contains("metadata.name=")
}
