//! Requests and the connections that carry them.

pub(crate) mod backend;
pub(crate) mod client;
pub(crate) mod endpoint;
pub(crate) mod failure;
pub(crate) mod pool;
pub(crate) mod proxy;
pub(crate) mod request;
pub(crate) mod warnings;
pub(crate) mod write;
