//! Lists and watches of one collection on one server.

mod auto;
mod budget;
mod format;
mod list_watch;
mod reader;
mod relist;
mod requests;
mod streaming;
mod version_check;
mod wildcard;

pub(crate) use self::list_watch::ApiListWatch;
pub(crate) use self::reader::{ReadOptions, Version};
pub use self::streaming::COMPLETE_STREAM_HEADER;
pub use self::version_check::VERSION_CHECK_NAME;
pub(crate) use self::wildcard::KeyFilter;
