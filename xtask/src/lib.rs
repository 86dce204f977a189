//! A real etcd and kube-apiserver on loopback, shared by `cargo xtask` and the `tests/` package.

mod access;
mod assets;
mod cluster;

pub use access::{Access, User};
pub use assets::Assets;
pub use cluster::{Cluster, Options, Snapshot};

/// The environment variables through which `cargo xtask` hands things to the tests.
pub mod vars {
    /// The folder that holds `etcd`, `kube-apiserver` and `kubectl`.
    pub const ASSETS: &str = "KUBEBUILDER_ASSETS";
    /// The folder of the shared server with default settings.
    pub const CACHED: &str = "INFORMER_TEST_CACHED";
    /// The folder of the shared server that has no watch cache.
    pub const UNCACHED: &str = "INFORMER_TEST_UNCACHED";
    /// A JSON map from `bin/NAME` and `example/NAME` to the programs just built.
    pub const PROGRAMS: &str = "INFORMER_TEST_PROGRAMS";
    /// How long the real-server soak runs.
    pub const SOAK_SECONDS: &str = "INFORMER_SOAK_SECONDS";
    /// The seed of its churn and faults.
    pub const SOAK_SEED: &str = "INFORMER_SOAK_SEED";
}
