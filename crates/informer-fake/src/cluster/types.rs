//! How a test installs and uninstalls resource types.

use std::sync::Arc;

use informer_api::ApiResource;

use super::handle::{FakeCluster, or_panic};
use crate::server::types::Type;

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

    /// Deletes a resource's objects, even those with finalizers, and closes its watches. Further
    /// requests for it get 404.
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
