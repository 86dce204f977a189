//! Which resources a cluster serves, and under which names.

mod cache;
mod catalog;
mod documents;
mod mapper;
mod resource;
mod saved;
mod server;
#[cfg(test)]
mod tests;
mod union;

pub use self::cache::Discovery;
pub use self::catalog::{ApiGroup, Catalog, GroupVersion};
pub use self::resource::{ApiResource, ResourceScope};
pub(crate) use self::server::Server;
pub(crate) use self::union::{Union, on_cluster};
