//! The Kubernetes API with no transport.
