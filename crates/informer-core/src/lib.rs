//! The Kubernetes shared informer.

mod deadline;
mod error;
mod key;
mod selector;

pub use deadline::{outside_deadline, with_deadline};
pub use error::{Error, ErrorKind};
pub use key::Key;
pub use selector::Selector;
