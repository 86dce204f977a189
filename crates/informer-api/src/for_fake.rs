//! What `informer-fake` needs of this crate. It may change in any release.

pub use crate::factory::EMPTY_NAMESPACE;
pub use crate::transport::Observer;
