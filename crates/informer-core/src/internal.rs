//! What the other informer crates need of this one. It may change in any release.

pub use crate::backoff::Backoff;
pub use crate::deadline::{outside_deadline, with_deadline};
pub use crate::informer::Monitor;
pub use crate::subscription::off_thread;
pub use crate::telemetry::count_error;
