//! The one decode path: frame an object, read its header, and stop there if it is not needed;
//! otherwise cut `managedFields` and decode once. No page is ever held as a whole.

mod depth;
mod extent;
mod frames;
mod item;
mod list;
mod outline;
mod scan;
#[cfg(test)]
mod tests;
mod value;
mod watch;

pub(crate) use self::depth::Nesting;
pub(crate) use self::item::Reading;
pub(crate) use self::list::list;
pub(crate) use self::outline::Kin;
pub(crate) use self::value::{Decoder, DecoderId, Traits, from_json};
pub(crate) use self::watch::events;
