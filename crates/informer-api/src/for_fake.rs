//! What `informer-fake` needs of this crate. It may change in any release.

pub use crate::sources::EMPTY_NAMESPACE;
pub use crate::transport::Observer;
