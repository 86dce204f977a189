//! What `informer-disk` needs of this crate. It may change in any release.

pub use crate::decode::{Compressed, Dictionary, ProtobufType};
pub use crate::saving::Archive;
