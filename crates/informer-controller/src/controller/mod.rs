//! The controller: it turns informers' events into keys, and calls a reconciler with each.

mod builder;
mod cache;
mod failover;
mod handle;
mod holds;
mod input;
mod keys;
mod lifecycle;
mod own_writes;
mod settling;
mod start_gate;
mod status;
#[cfg(test)]
mod tests;
mod worker;

pub use self::builder::ControllerBuilder;
pub use self::handle::Controller;
pub use self::input::Input;
pub use self::own_writes::within_reconcile;
pub(crate) use self::start_gate::StartGate;
pub use self::status::{ControllerPhase, ControllerStatus, Hold, HoldReason, ReconcileFailure};
pub use self::worker::{Action, Retry};
