//! The data and the rules of an API server. Nothing here waits or takes a lock.
//!
//! `state` holds all the data. `reads`, `writes` and `discovery` answer requests from it.

mod builtins;
pub(crate) mod clients;
mod definitions;
pub(crate) mod discovery;
pub(crate) mod faults;
pub(crate) mod filter;
mod history;
pub(crate) mod json;
pub(crate) mod ownership;
mod reads;
pub(crate) mod registry;
mod schema;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod storage;
mod strategic;
mod subresources;
pub(crate) mod types;
mod validation;
pub(crate) mod watches;
pub(crate) mod wire;
mod writes;
