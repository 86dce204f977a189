//! Sends requests, and manages the connections that carry them.

pub(crate) mod client;
mod failure;
pub(crate) mod gzip;
mod identity;
mod pool;
pub(crate) mod session;
mod tls;
mod warnings;
