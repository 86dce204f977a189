//! Proving who we are and who the server is, through rotations.

pub(crate) mod exec;
pub(crate) mod headers;
mod kuberc;
pub(crate) mod material;
pub(crate) mod plugin;
pub(crate) mod program;
pub(crate) mod session;
pub(crate) mod tls;
