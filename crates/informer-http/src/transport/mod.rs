//! Requests and the connections that carry them.

pub(crate) mod client;
pub(crate) mod endpoint;
pub(crate) mod failure;
pub(crate) mod gzip;
pub(crate) mod pool;
pub(crate) mod proxy;
pub(crate) mod warnings;
