//! The controller: it turns informers' events into keys, and calls a reconciler with each.

mod builder;
mod handle;
mod input;
mod keys;
mod lifecycle;
mod status;
#[cfg(test)]
mod tests;
mod worker;

pub use self::builder::ControllerBuilder;
pub use self::handle::Controller;
pub use self::input::Input;
pub use self::status::{ControllerPhase, ControllerStatus, ReconcileFailure};
pub use self::worker::Action;
