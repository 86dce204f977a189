//! Where a discovering factory learns which resources there are.

mod crds;
mod served;

use std::future::pending;

use async_trait::async_trait;
use informer_core::Error;

pub use self::crds::CrdResources;
pub use self::served::ServedResources;
use crate::{ApiResource, Catalog};

/// Tells a [`DiscoveringFactory`](crate::DiscoveringFactory) which resources there are.
///
/// For each source the factory runs a task that reads it, awaits [`changed`](Self::changed), and
/// reads it again. A resource that leaves the catalog is taken to be gone, so a source that fails
/// must keep listing the resources that it knew.
#[async_trait]
pub trait ResourceSource: Send + 'static {
    /// The current resources. It is read only while the source is ready.
    fn catalog(&self) -> Catalog;

    /// Whether the catalog is complete.
    fn is_ready(&self) -> bool;

    /// The resources that an earlier run has saved. Their informers start before it is ready.
    #[doc(hidden)]
    fn saved_catalog(&self) -> Option<Catalog> {
        None
    }

    /// Why it is not ready or not up to date, for as long as that lasts.
    fn error(&self) -> Option<Error> {
        None
    }

    /// Returns when the catalog, the readiness or the error may have changed since they were last
    /// read. It is cancelled only when the source is about to be dropped.
    async fn changed(&mut self);
}

#[async_trait]
impl<S: ResourceSource + ?Sized> ResourceSource for Box<S> {
    fn catalog(&self) -> Catalog {
        S::catalog(self)
    }

    fn is_ready(&self) -> bool {
        S::is_ready(self)
    }

    fn saved_catalog(&self) -> Option<Catalog> {
        S::saved_catalog(self)
    }

    fn error(&self) -> Option<Error> {
        S::error(self)
    }

    async fn changed(&mut self) {
        S::changed(self).await;
    }
}

/// A list of resources that never changes. The informer for a resource that is not installed is
/// synced and empty.
#[derive(Clone, Debug)]
pub struct FixedResources(Catalog);

impl FixedResources {
    /// These resources. Of several versions of one, the most mature is preferred.
    pub fn new(resources: impl IntoIterator<Item = ApiResource>) -> Self {
        Self(resources.into_iter().collect())
    }
}

#[async_trait]
impl ResourceSource for FixedResources {
    fn catalog(&self) -> Catalog {
        self.0.clone()
    }

    fn is_ready(&self) -> bool {
        true
    }

    async fn changed(&mut self) {
        pending().await
    }
}
