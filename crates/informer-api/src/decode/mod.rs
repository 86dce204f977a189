//! Decodes list and watch responses. Each object is split from the body and its header is read.
//! Only if the object is needed is `managedFields` removed and the value decoded, once. A page is
//! never held in memory as a whole.

mod compressed;
mod depth;
mod extent;
mod frames;
mod item;
mod list;
mod metadata;
mod outline;
pub(crate) mod packer;
pub(crate) mod protobuf;
mod scan;
#[cfg(test)]
mod tests;
mod value;
mod watch;

pub(crate) use self::compressed::Packers;
pub use self::compressed::{Compressed, ProtobufType};
pub(crate) use self::depth::{Nesting, SHALLOW};
pub(crate) use self::item::Reading;
pub(crate) use self::list::list;
pub(crate) use self::metadata::TemplateInstance;
pub(crate) use self::outline::depth_of;
pub use self::packer::Dictionary;
pub(crate) use self::value::{DecodeHints, Decoder, DecoderId, Encoded, unreadable};
pub(crate) use self::watch::events;
