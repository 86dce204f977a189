//! Why bytes could not be read.

use std::fmt;

/// Why bytes could not be read. The message never quotes them, since they may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Cause>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    UnknownKind,
    UnknownField {
        message: &'static str,
        number: u32,
    },
    /// Valid protobuf that this crate does not read.
    Unsupported(&'static str),
    Damaged(&'static str),
}

impl Error {
    /// Whether the bytes are not what any API server writes. If this is false, they hold something
    /// that this crate does not know, such as a field of a newer Kubernetes, and JSON will work.
    pub fn is_damage(&self) -> bool {
        matches!(*self.0, Cause::Damaged(_))
    }
}

impl From<Cause> for Error {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

#[cold]
pub(crate) fn damaged(fault: &'static str) -> Error {
    Cause::Damaged(fault).into()
}

#[cold]
pub(crate) fn unknown_field(message: &'static str, number: u32) -> Error {
    Cause::UnknownField { message, number }.into()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self.0 {
            Cause::UnknownKind => f.write_str("the protobuf schema table lacks this kind"),
            Cause::UnknownField { message, number } => {
                write!(f, "the protobuf schema table lacks field {number} of {message}")
            }
            Cause::Unsupported(what) => write!(f, "the protobuf has {what}"),
            Cause::Damaged(fault) => write!(f, "the protobuf is damaged: {fault}"),
        }
    }
}

impl std::error::Error for Error {}
