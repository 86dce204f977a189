//! The Kubernetes API with no transport.

mod failure;

pub use failure::error_from_response;
