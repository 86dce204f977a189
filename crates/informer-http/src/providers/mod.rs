//! Providers that keep a `ClusterSet` in step with kubeconfigs.

mod connections;
mod contexts;
mod folder;
mod polling;
mod secrets;

pub use self::contexts::KubeconfigContexts;
pub use self::folder::KubeconfigFolder;
pub use self::secrets::KubeconfigSecrets;
