//! Level-based Kubernetes controllers.
