//! Lists and watches of one collection on one server.

mod allowance;
mod list_watch;
mod requests;
mod wildcard;

pub(crate) use self::list_watch::{ApiListWatch, Version};
pub(crate) use self::wildcard::{Sieve, Sifted};
