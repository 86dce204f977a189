//! Shared informers for real Kubernetes clusters.
