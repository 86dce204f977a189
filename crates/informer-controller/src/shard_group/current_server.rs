//! The way to the server that holds a group's Leases.

use std::sync::Arc;

use informer_api::for_fake::Observer;
use informer_api::{Factory, RawRequest, RawResponse, Transport};
use informer_core::{Error, async_trait};

/// Asks a factory for its transport at each request, so that it follows new credentials in a
/// `ClusterSet`.
pub(super) struct CurrentServer {
    factory: Factory,
    /// The first transport, if it is a fake cluster's.
    fake: Option<Arc<dyn Transport>>,
}

impl CurrentServer {
    /// It fails unless the factory has, or is a view of, exactly one server.
    pub(super) fn of(factory: Factory) -> Result<Self, Error> {
        let fake = Some(factory.transport()?).filter(|transport| transport.observer().is_some());
        Ok(Self { factory, fake })
    }
}

#[async_trait]
impl Transport for CurrentServer {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        self.factory.transport().map_err(Error::with_unsent_mark)?.send(request).await
    }

    fn observer(&self) -> Option<&dyn Observer> {
        self.fake.as_ref()?.observer()
    }
}
