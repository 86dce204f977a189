//! What is around an object in a body or a watch: a magic number, its type, and a watch's frames.

use bytes::Bytes;

use crate::error::{Cause, Error, damaged};
use crate::object::Unchecked;
use crate::table::Kind;
use crate::value::text;
use crate::wire::Records;

pub(crate) const MAGIC: &[u8] = b"k8s\0";
/// The fields of the envelope, `runtime.Unknown`.
pub(crate) const TYPE_META: u32 = 1;
pub(crate) const RAW: u32 = 2;

pub(crate) fn no_magic() -> Error {
    damaged("it does not start with Kubernetes' magic number")
}

/// The kind that a `TypeMeta` message names, after `suffix` is removed from its name.
pub(crate) fn kind(type_meta: &[u8], suffix: &str) -> Result<Kind, Error> {
    let api_version = text(Records(type_meta).bytes_of(1)?);
    let name = text(Records(type_meta).bytes_of(2)?);
    let kind = name.strip_suffix(suffix).and_then(|name| Kind::find(&api_version, name));
    kind.ok_or_else(|| Cause::UnknownKind.into())
}

impl Unchecked {
    /// Takes the object out of a whole body, such as that of a `GET` or of an error.
    pub fn from_body(body: &Bytes) -> Result<Self, Error> {
        let envelope = Records(body.strip_prefix(MAGIC).ok_or_else(no_magic)?);
        let kind = kind(envelope.bytes_of(TYPE_META)?, "")?;
        Ok(Self::new(kind, body.slice_ref(envelope.bytes_of(RAW)?)))
    }
}

/// One event of a watch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WatchFrame {
    /// `ADDED`, `MODIFIED`, `DELETED`, `BOOKMARK` or `ERROR`.
    pub event_type: Bytes,
    /// The object. That of an `ERROR` is a `Status`.
    pub object: Unchecked,
}

impl WatchFrame {
    /// The length of the frame that begins with `start`, or `None` if `start` is too short to tell.
    pub fn length(start: &[u8]) -> Option<usize> {
        let length = usize::try_from(u32::from_be_bytes(*start.first_chunk()?));
        Some(length.map_or(usize::MAX, |length| length.saturating_add(4)))
    }

    /// Reads a whole frame, of the size that [`length`](Self::length) gave.
    pub fn parse(frame: &Bytes) -> Result<Self, Error> {
        let event = Records(frame.get(4..).unwrap_or_default());
        let body = Records(event.bytes_of(2)?).bytes_of(1)?;
        let object = Unchecked::from_body(&frame.slice_ref(body))?;
        Ok(Self { event_type: frame.slice_ref(event.bytes_of(1)?), object })
    }
}
