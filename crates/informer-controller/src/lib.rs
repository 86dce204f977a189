//! Level-based Kubernetes controllers.

mod queue;

pub use queue::{Priority, QueueOptions, QueueStatus, Work, WorkQueue};
