//! Connects informers and discovery to a place that keeps their state between runs.
//!
//! What is saved is each object as the server sent it, and not the user's value. So the user's type
//! needs no `Serialize`, and a type or a transform that has changed since still gets right values.

mod objects;

use std::fmt;
use std::sync::Arc;

use informer_core::Storage;
use serde_json::{Value, json};

pub(crate) use self::objects::storage_for;
use crate::Transport;
use crate::decode::Compressed;

/// A place that keeps any number of saved states, each under a text that says what it is a state of.
pub trait Archive: fmt::Debug + Send + Sync + 'static {
    /// The storage for one identity. This must not block.
    fn open(&self, identity: String) -> Box<dyn Storage<Compressed>>;

    /// Whether Secrets may be saved.
    fn includes_secrets(&self) -> bool;
}

/// Opens the storage for the `subject` of one server, if the transport says which server that is.
///
/// A later release finds a saved state only under the same identity, so its form may not change.
pub(crate) fn open(
    archive: &dyn Archive,
    transport: &dyn Transport,
    subject: Value,
) -> Option<Box<dyn Storage<Compressed>>> {
    Some(archive.open(json!([transport.identity()?, subject]).to_string()))
}

/// An archive that the handles of a factory share.
pub(crate) type SharedArchive = Arc<dyn Archive>;
