//! The Kubernetes API with no transport.

mod discovery;
mod failure;

pub use discovery::{
    ApiGroup, ApiResource, Catalog, Discovery, DiscoveryBackend, DiscoveryRequest, GroupVersion,
    ResourceScope,
};
pub use failure::error_from_response;
