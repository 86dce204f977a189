//! The result of a lookup, which distinguishes an absent object from an unknown one.

use std::fmt;

use derive_where::derive_where;

use crate::{Error, ErrorKind, Object};

/// What the store knows about one key. It will never have a fourth variant.
#[must_use]
#[derive_where(Clone, Debug)]
pub enum Lookup<T> {
    /// The object exists.
    Present(Object<T>),
    /// The collection has no such object. It may exist outside the informer's selectors.
    Absent,
    /// The store cannot tell. Never act as if the object were gone.
    Unknown(Unknown),
}

/// Why the store cannot tell whether an object exists.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Unknown {
    /// The key's source has not delivered its first list.
    NotSynced,
    /// No source covers the key, it may belong to another shard, or the informer has been stopped.
    NotWatched,
    /// The object exists, but its current state could not be read.
    Undecodable(Error),
}

impl<T> Lookup<T> {
    /// The object, `None` if it is absent, or why the store cannot tell. That converts into an
    /// [`Error`], so a reconciler can write `store.lookup(key).known()?`.
    pub fn known(self) -> Result<Option<Object<T>>, Unknown> {
        match self {
            Self::Present(object) => Ok(Some(object)),
            Self::Absent => Ok(None),
            Self::Unknown(why) => Err(why),
        }
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSynced => f.write_str("the cache is not synced"),
            Self::NotWatched => f.write_str("the key is not watched"),
            Self::Undecodable(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Unknown {}

/// [`Unknown::NotSynced`] becomes [`ErrorKind::TimedOut`], as for a readiness probe, and
/// [`Unknown::NotWatched`] becomes [`ErrorKind::Invalid`].
impl From<Unknown> for Error {
    fn from(why: Unknown) -> Self {
        match why {
            Unknown::NotSynced => Self::new(ErrorKind::TimedOut, why.to_string()),
            Unknown::NotWatched => Self::new(ErrorKind::Invalid, why.to_string()),
            Unknown::Undecodable(error) => error,
        }
    }
}
