//! Where a setting came from, for the error that names it.

use std::fmt;

use informer_core::{Error, ErrorKind};

/// The file and entry that the settings came from, as prefixes for errors.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) cluster: String,
    pub(crate) user: String,
}

/// The error for a bad `field` at `place`, which is empty or ends in a separator.
pub(crate) fn invalid(place: &str, field: &str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, format!("{place}{field}: {why}"))
}
