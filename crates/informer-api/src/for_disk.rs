//! What `informer-disk` needs of this crate. It may change in any release.

pub use crate::packed::{Compressed, Dictionary, ProtobufType};
pub use crate::saving::Archive;
