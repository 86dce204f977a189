//! Test informers without sockets, sleeps or hand-written resource versions.
//!
//! A [`FakeCluster`] is an API server in memory, behind the same [`Factory`] as a real one. A
//! [`Script`] gives exact answers in order, and [`Conformance`] checks a `ListWatch` of your own.
//! Everything that a test needs is re-exported here.
//!
//! ```
//! use informer_fake::{FakeCluster, Resource, Value, json};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let cluster = FakeCluster::new();
//! let mut events = cluster.factory().informer(Resource::<Value>::new("v1", "pods")).events();
//! cluster.settle().await;
//!
//! cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}));
//! cluster.delete("pods", "default/web");
//! cluster.settle().await;
//! let expected = ["Synced", "Added default/web (watch)", "Deleted default/web (watch)"];
//! assert_eq!(events.drain(), expected);
//! assert_eq!(cluster.requests(), ["stream pods"]);
//! # }
//! ```

mod cluster;
mod conformance;
mod parse;
mod request;
mod script;
mod server;
#[cfg(any(test, feature = "proptest"))]
pub mod strategy;
#[cfg(test)]
mod tests;

pub use cluster::{Backup, FakeCluster};
pub use conformance::{Change, Conformance};
pub use informer_api::*;
pub use informer_core::*;
pub use request::{Request, Verb};
pub use script::{ListAnswer, Script, WatchAnswer};
#[doc(no_inline)]
pub use serde_json::{Value, json};
pub use server::faults::Fault;
