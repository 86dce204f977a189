//! Reads and renews tokens, client certificates and trusted authorities.

mod exec;
pub(crate) mod headers;
mod kuberc;
pub(crate) mod material;
pub(crate) mod pem;
pub(crate) mod plugin;
