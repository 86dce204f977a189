//! Shared informers for real Kubernetes clusters.
//!
//! [`connect`] finds the cluster as kubectl does and returns a [`Factory`]. Ask it for a
//! [`Resource`], and get an [`Informer`]: a cache that is kept up to date, with handlers that are
//! called for every change. Everything that a program needs is re-exported here.
//!
//! ```no_run
//! use informer_http::{Error, Resource};
//!
//! # async fn run() -> Result<(), Error> {
//! let factory = informer_http::connect().await?;
//! let pods = factory.informer(Resource::<serde_json::Value>::new("v1", "pods").namespace("shop"));
//! pods.on_deleted(|pod| println!("{} is gone", pod.key()));
//! pods.synced().await?;
//! println!("{} pods", pods.store().len());
//! # Ok(())
//! # }
//! ```

mod config;
mod connect;
mod credentials;
mod endpoint;
mod input;
mod load;
mod providers;
#[cfg(test)]
mod tests;
mod transport;

pub use config::{Config, HttpVersion, Impersonation};
pub use connect::connect;
pub use informer_api::*;
pub use informer_core::*;
pub use load::Kubeconfig;
pub use providers::{KubeconfigContexts, KubeconfigFolder, KubeconfigSecrets};
