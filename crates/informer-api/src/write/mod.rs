//! A small client for single objects, on the factory's connections.

mod body;
mod call;
mod delete;
mod finalizer;
mod observer;
mod request;
mod scope;
mod send;
mod status;
mod subresource;
#[cfg(test)]
mod tests;
mod writer;
mod written;

pub use self::delete::{DeleteOptions, Propagation};
pub use self::observer::{WriteObserver, observe_writes, write_observer};
pub use self::request::{OnConflict, Operation, WriteRequest};
pub(crate) use self::send::{retrying_if_throttled, send_raw};
pub use self::subresource::Subresource;
pub use self::writer::Writer;
pub use self::written::Written;
