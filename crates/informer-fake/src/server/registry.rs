//! The resource types that the cluster serves.

use std::sync::Arc;

use informer_api::{ApiResource, Collection};
use informer_core::Error;

use super::builtins::BUILTINS;
use super::status::{failure, page_not_found};
use super::types::Type;

/// The served types in the order of installation. Of a resource's versions, the first is preferred.
#[derive(Clone)]
pub(crate) struct Registry(pub(crate) Vec<Arc<Type>>);

impl Default for Registry {
    fn default() -> Self {
        Self(BUILTINS.clone())
    }
}

impl Registry {
    fn find(&self, wanted: impl Fn(&ApiResource) -> bool) -> Option<Arc<Type>> {
        self.0.iter().find(|each| wanted(&each.api)).cloned()
    }

    /// The type that a request is for, or the 404 that a server gives.
    pub(crate) fn serving(&self, collection: &Collection) -> Result<Arc<Type>, Error> {
        let (api_version, plural) = (collection.api_version(), collection.plural());
        match self.find(|api| api.api_version() == api_version && api.plural() == plural) {
            Some(found) if found.is_namespaced() || collection.namespace().is_none() => Ok(found),
            None if !collection.group().is_empty() => Err(page_not_found()),
            _ => Err(failure(404, "the server could not find the requested resource")),
        }
    }

    pub(crate) fn of_kind(&self, api_version: &str, kind: &str) -> Result<Arc<Type>, Error> {
        self.find(|api| api.api_version() == api_version && api.kind() == kind).ok_or_else(|| {
            let hint = "`install` it, or `put` its CustomResourceDefinition";
            failure(404, &format!("no type has kind {kind:?} in {api_version:?}; {hint}"))
        })
    }

    /// The preferred version of the resource that a test calls `name`.
    pub(crate) fn named(&self, name: &str) -> Result<Arc<Type>, Error> {
        if let Some(exact) = self.0.iter().find(|each| &*each.name == name) {
            return Ok(exact.clone());
        }
        let Some(first) = self.find(|api| api.plural() == name) else {
            let hint = "name it by its plural, such as \"pods\", and `install` a custom one first";
            return Err(failure(404, &format!("there is no resource {name:?}; {hint}")));
        };
        match self.find(|api| api.plural() == name && api.group() != first.api.group()) {
            None => Ok(first),
            Some(other) => {
                Err(failure(400, &format!("{name:?} may be {} or {}", first.name, other.name)))
            }
        }
    }
}
