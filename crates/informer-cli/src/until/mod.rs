//! `--until`: waits for a condition to hold in the informers' stores.

mod condition;
#[cfg(test)]
mod tests;
mod wait;

pub(crate) use self::condition::Condition;
pub(crate) use self::wait::{Unmet, Wait};
