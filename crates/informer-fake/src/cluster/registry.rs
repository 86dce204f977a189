//! The resource types that the cluster serves.

use std::sync::Arc;

use informer_api::{ApiResource, Collection, ResourceScope};
use informer_core::Error;
use serde_json::Value;

use super::builtins::BUILTINS;
use super::schema::{Schema, with_metadata};
use super::status::{failure, page_not_found};
use super::{FakeCluster, State, or_panic};

/// One resource at one version.
#[derive(Clone, PartialEq)]
pub(super) struct Type {
    pub(super) api: ApiResource,
    /// `plural.group`. All versions of a resource share it, and so their objects.
    pub(super) name: Arc<str>,
    pub(super) is_builtin: bool,
    /// It has a status subresource, so that a change of status is no new generation.
    pub(super) has_status: bool,
    pub(super) has_generation: bool,
    /// What a field selector may name, beside the name and namespace.
    pub(super) fields: Vec<String>,
    /// The OpenAPI schema of a whole object.
    pub(super) schema: Value,
}

impl Type {
    pub(super) fn custom(api: ApiResource) -> Self {
        let (name, fields) = (api.to_string().into(), Vec::new());
        let schema = with_metadata(Value::Null);
        Self {
            api,
            name,
            is_builtin: false,
            has_status: true,
            has_generation: true,
            fields,
            schema,
        }
    }

    pub(super) fn schema(&self) -> Schema<'_> {
        Schema::new(&self.schema)
    }

    pub(super) fn is_namespaced(&self) -> bool {
        self.api.scope() == ResourceScope::Namespaced
    }
}

/// In the order of installation, which is the order of preference.
#[derive(Clone)]
pub(super) struct Registry(pub(super) Vec<Arc<Type>>);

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
    pub(super) fn serving(&self, collection: &Collection) -> Result<Arc<Type>, Error> {
        let (api_version, plural) = (collection.api_version(), collection.plural());
        match self.find(|api| api.api_version() == api_version && api.plural() == plural) {
            Some(found) if found.is_namespaced() || collection.namespace().is_none() => Ok(found),
            None if !collection.group().is_empty() => Err(page_not_found()),
            _ => Err(failure(404, "the server could not find the requested resource")),
        }
    }

    pub(super) fn of_kind(&self, api_version: &str, kind: &str) -> Result<Arc<Type>, Error> {
        self.find(|api| api.api_version() == api_version && api.kind() == kind).ok_or_else(|| {
            let hint = "`install` it, or `put` its CustomResourceDefinition";
            failure(404, &format!("no type has kind {kind:?} in {api_version:?}; {hint}"))
        })
    }

    /// The preferred version of the resource that a test calls `name`.
    pub(super) fn named(&self, name: &str) -> Result<Arc<Type>, Error> {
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

impl State {
    /// Makes these the served versions of a resource, and closes its watches if that is a change.
    pub(super) fn serve_versions(&mut self, name: &str, versions: Vec<Arc<Type>>) {
        let types = &mut self.registry.0;
        if types.iter().filter(|each| &*each.name == name).eq(&versions) {
            return;
        }
        let place = types.iter().position(|each| &*each.name == name).unwrap_or(types.len());
        types.retain(|each| &*each.name != name);
        types.splice(place..place, versions);
        self.watches.finish(name);
        self.faults.forget_outcomes();
        self.stir();
    }

    pub(super) fn remove_resource(&mut self, name: &Arc<str>) {
        for key in self.storage.table(name).keys() {
            self.commit(name, key, None);
        }
        self.serve_versions(name, Vec::new());
    }

    fn versions_of(&self, name: &str) -> Vec<Arc<Type>> {
        self.registry.0.iter().filter(|each| &*each.name == name).cloned().collect()
    }
}

impl FakeCluster {
    /// Starts serving a type, with a status subresource. Putting a `CustomResourceDefinition`
    /// does the same.
    ///
    /// Versions of one resource share their objects, unconverted, and the first is preferred.
    pub fn install(&self, resource: ApiResource) {
        let (mut state, new) = (self.0.lock(), Arc::new(Type::custom(resource)));
        let mut versions = state.versions_of(&new.name);
        match versions.iter_mut().find(|each| each.api.version() == new.api.version()) {
            Some(same) => *same = new.clone(),
            None => versions.push(new.clone()),
        }
        state.serve_versions(&new.name, versions);
    }

    /// Deletes a resource's objects, finalizers or not, closes its watches and answers 404.
    ///
    /// # Panics
    ///
    /// If there is no such resource.
    #[track_caller]
    pub fn uninstall(&self, resource: &str) {
        let mut state = self.0.lock();
        let found = or_panic(state.registry.named(resource));
        state.remove_resource(&found.name);
    }

    /// Stops serving one version of a resource, such as `v1beta1`. The objects stay.
    ///
    /// # Panics
    ///
    /// If there is no such resource.
    #[track_caller]
    pub fn uninstall_version(&self, resource: &str, version: &str) {
        let mut state = self.0.lock();
        let found = or_panic(state.registry.named(resource));
        let mut versions = state.versions_of(&found.name);
        let removed = versions.extract_if(.., |each| each.api.version() == version).count();
        assert!(removed > 0, "fake cluster: {resource} has no version {version:?}");
        state.serve_versions(&found.name, versions);
    }
}
