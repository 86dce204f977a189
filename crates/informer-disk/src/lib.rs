//! Saves informers' caches in a folder, so that a program restarts with something to answer from.
//!
//! After a restart the saved objects are in the store before any request is made. Once the server
//! answers, subscribers hear what has changed meanwhile, deletions included.
//!
//! ```
//! use informer_api::{Factory, Resource};
//! use informer_core::Error;
//! use informer_disk::SaveTo;
//!
//! async fn count_nodes(factory: Factory) -> Result<usize, Error> {
//!     let factory = factory.save_to("/var/cache/agent");
//!     let nodes = factory.informer(Resource::<()>::new("v1", "nodes").metadata_only());
//!     nodes.readable().await?; // This needs no server if an earlier run has saved them.
//!     Ok(nodes.store().len())
//! }
//! ```

mod directory;
mod file;
mod folder;
mod format;
mod json;
mod save_to;
#[cfg(test)]
mod tests;

pub use folder::Folder;
pub use save_to::SaveTo;
