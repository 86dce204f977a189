//! What `informer-fake` needs of this crate. It may change in any release.

pub use crate::api_version::qualified;
pub use crate::read::{COMPLETE_STREAM_HEADER, VERSION_CHECK_NAME};
pub use crate::sources::EMPTY_NAMESPACE;
pub use crate::transport::Observer;
