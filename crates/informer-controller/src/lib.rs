//! Level-based Kubernetes controllers.
//!
//! A [`Controller`] turns informers' events into keys and calls your reconciler with each. The
//! reconciler reads the stores and writes through the factory's [`Writer`](informer_api::Writer).
//! An [`Election`] lets one of several replicas do that, and a [`Manager`] runs the whole program.
//! A reconciler reports through [`Condition`]s and an [`EventRecorder`]. The [`WorkQueue`] can be
//! used alone.
//!
//! ```
//! use std::sync::Arc;
//!
//! use informer_controller::{Action, Controller};
//! // For a real cluster, take these from `informer_http` and call `connect()`.
//! use informer_fake::{Error, FakeCluster, Key, Resource, Store, Value, Writer, json};
//!
//! async fn label(key: Key, pods: Arc<(Store<Value>, Writer<Value>)>) -> Result<Action, Error> {
//!     if pods.0.get(&key).is_some_and(|pod| pod.header().label("seen").is_none()) {
//!         pods.1.merge_patch(key, &json!({"metadata": {"labels": {"seen": "yes"}}})).await?;
//!     }
//!     Ok(Action::Done)
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let cluster = FakeCluster::new();
//! let (factory, resource) = (cluster.factory(), Resource::<Value>::new("v1", "pods"));
//! let pods = factory.informer(resource.clone());
//! let context = Arc::new((pods.store(), factory.writer(resource, "labeller")));
//! Controller::builder(&factory, &pods).spawn(label, context);
//!
//! cluster.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}));
//! cluster.settle().await;
//! assert_eq!(cluster.take_writes(), ["patch pods default/web"]);
//! # }
//! ```

mod condition;
mod controller;
mod election;
mod manager;
mod queue;
mod recorder;
mod shard_group;
mod text;

pub use condition::{Condition, ConditionStatus};
pub use controller::{
    Action, Controller, ControllerBuilder, ControllerPhase, ControllerStatus, Hold, HoldReason,
    Input, ReconcileFailure, Retry, within_reconcile,
};
pub use election::{Election, ElectionBuilder, Term};
pub use manager::{Manager, ManagerBuilder, RunOn, StopSignal};
pub use queue::{Priority, QueueOptions, QueueStatus, Work, WorkQueue};
pub use recorder::EventRecorder;
pub use shard_group::{ShardBy, ShardGroup, ShardGroupBuilder};
