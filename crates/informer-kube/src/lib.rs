//! Lets a kube-rs program adopt informer one step at a time. The steps work in any order.
//!
//! | To | Use |
//! | --- | --- |
//! | Run informers on your `kube::Client` | [`factory`] |
//! | Run code that uses `Api<K>` on a fake cluster | [`client`] |
//! | Feed a `kube::runtime::Controller` from an informer | `controller`, with the feature `runtime` |
//!
//! The types of `informer-api` and `informer-core` are re-exported here, so a program does not need
//! `informer-http`.
//!
//! ```
//! use informer_kube::{Error, builtin};
//! use k8s_openapi::api::core::v1::Pod;
//!
//! async fn count_pods(client: kube::Client) -> Result<usize, Error> {
//!     let pods = informer_kube::factory(client).informer(builtin!(Pod));
//!     pods.synced().await?;
//!     Ok(pods.store().len())
//! }
//! ```

mod client;
#[cfg(feature = "runtime")]
mod runtime;
#[cfg(test)]
mod tests;
mod transport;

pub use client::client;
pub use informer_api::*;
pub use informer_core::*;
#[cfg(feature = "runtime")]
pub use runtime::{changes, controller, watcher};
pub use transport::{KubeTransport, factory};
