//! `Serialize` and `Deserialize`, for the feature `serde`.
//!
//! The names of the fields are public, like those of functions: web pages read them. Each type is
//! written through a private struct, so that its own fields can change.

mod checkpoint;
mod event;
mod object;
mod reads;
mod status;
