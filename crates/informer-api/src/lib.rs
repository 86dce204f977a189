//! The Kubernetes API with no transport: resources, decoding, discovery and the [`Factory`] of
//! shared informers.
//!
//! Programs use this crate through `informer-http`, and tests through `informer-fake`; both
//! re-export what is needed. Code that takes a `Factory` runs unchanged on either:
//!
//! ```
//! use informer_api::{Factory, Resource};
//! use informer_core::Error;
//!
//! async fn count_nodes(factory: &Factory) -> Result<usize, Error> {
//!     let nodes = factory.informer(Resource::<()>::new("v1", "nodes").metadata_only());
//!     nodes.synced().await?;
//!     Ok(nodes.store().len())
//! }
//! ```

mod api_version;
mod child_name;
mod client;
mod clusters;
mod collection;
mod connection;
mod decode;
mod discovering;
mod discovery;
mod factory;
mod failure;
mod followers;
#[doc(hidden)]
pub mod for_controller;
#[doc(hidden)]
pub mod for_disk;
#[doc(hidden)]
pub mod for_fake;
mod limits;
mod listing;
mod packed;
mod read;
mod registry;
mod resource;
mod saving;
mod serialization;
mod sources;
mod starter;
mod transport;
mod write;

pub use child_name::child_name;
pub use collection::Collection;
pub use discovering::{
    CrdResources, DiscoveringBuilder, DiscoveringFactory, FixedResources, ResourceChange,
    ResourceChanges, ResourceEvent, ResourceEvents, ResourceHandler, ResourceIndex, ResourceSource,
    ResourceSubscription, ServedResources,
};
pub use discovery::{ApiGroup, ApiResource, Catalog, Discovery, GroupVersion, ResourceScope};
pub use factory::{
    ClusterProvider, ClusterSet, ClusterStatus, Factory, ProvidedClusters, ProviderHandle,
};
pub use limits::Limits;
pub use listing::Listing;
pub use packed::Packed;
pub use resource::{Decodable, Metadata, NamespaceSet, OwnerRef, Resource};
pub use transport::{Activity, RawRequest, RawResponse, Transport};
pub use write::{
    DeleteOptions, OnConflict, Operation, Propagation, Subresource, WriteRequest, Writer, Written,
};
