//! Proving who we are and who the server is, through rotations.

pub(crate) mod exec;
pub(crate) mod headers;
pub(crate) mod material;
pub(crate) mod plugin;
pub(crate) mod session;
pub(crate) mod tls;
