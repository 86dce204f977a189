//! Whole objects, kept compressed in the format that the server sent.

mod packer;
#[cfg(test)]
mod tests;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use informer_core::{Error, ErrorKind};
use informer_protobuf::{Kind, Object, Unchecked};
use serde::de::DeserializeOwned;

use self::packer::{Dictionary, Packer};
use crate::decode::{DecodeHints, Decoder, Encoded, Nesting, unreadable};

/// A whole object as compressed protobuf or JSON, decoded on demand. Made by
/// [`Resource::packed`](crate::Resource::packed).
///
/// A packed pod takes about a twentieth of the memory of a decoded one, and each read costs a
/// decode. The key, labels and owners are in the object's header, so reading them needs no decode.
/// Whether the object fits `T` is found out only when it is decoded. `Debug` does not show the
/// content.
#[derive_where(Clone)]
pub struct Packed<T> {
    block: Box<[u8]>,
    dictionary: Arc<Dictionary>,
    length: usize,
    nesting: Nesting,
    /// The kind and the server's minor version, if `block` holds protobuf.
    protobuf: Option<(Kind, u32)>,
    decodes_as: PhantomData<fn() -> T>,
}

pub(crate) fn decoder<T: 'static>() -> Decoder<Packed<T>> {
    // An object in one format is of no use as the dictionary for the other.
    let (for_json, for_protobuf) = (Packer::default(), Packer::default());
    Decoder::new(Arc::new(move |object, hints| match object {
        Encoded::Json(json) => Packed::new(&for_json, json.as_bytes(), hints),
        Encoded::Protobuf(object) => {
            let protobuf = Some((object.kind(), object.minor_version()));
            Ok(Packed { protobuf, ..Packed::new(&for_protobuf, object.bytes(), hints)? })
        }
    }))
}

impl<T> Packed<T> {
    fn new(packer: &Packer, bytes: &[u8], hints: DecodeHints) -> Result<Self, Error> {
        let (block, dictionary) = packer.pack(bytes, hints.instance)?;
        let (length, nesting) = (bytes.len(), hints.nesting);
        Ok(Self { block, dictionary, length, nesting, protobuf: None, decodes_as: PhantomData })
    }

    /// Decodes the object.
    pub fn decode(&self) -> Result<T, Error>
    where
        T: DeserializeOwned + Send,
    {
        self.decode_as()
    }

    /// Decodes the object as another type. A struct with few fields is much quicker than `T`.
    pub fn decode_as<U: DeserializeOwned + Send>(&self) -> Result<U, Error> {
        if let Some(object) = self.as_protobuf()? {
            return Encoded::Protobuf(&object).decode(self.nesting);
        }
        let json = self.json()?;
        self.nesting.with_enough_stack(|| Encoded::Json(&json).decode(self.nesting))
    }

    /// The object's JSON as the server writes it, without `managedFields` unless those are kept.
    pub fn json(&self) -> Result<String, Error> {
        match self.as_protobuf()? {
            Some(object) => object.to_json().map_err(unreadable),
            None => String::from_utf8(self.unpack()?)
                .map_err(|error| Error::caused_by(ErrorKind::Undecodable, error.utf8_error())),
        }
    }

    fn as_protobuf(&self) -> Result<Option<Object>, Error> {
        let Some((kind, minor_version)) = self.protobuf else { return Ok(None) };
        let object = Unchecked::new(kind, self.unpack()?.into()).check(minor_version);
        object.map(Some).map_err(unreadable)
    }

    fn unpack(&self) -> Result<Vec<u8>, Error> {
        let damaged = |_| Error::new(ErrorKind::Undecodable, "a packed object is damaged");
        let mut bytes = vec![0; self.length];
        lz4_flex::block::decompress_into_with_dict(&self.block, &mut bytes, &self.dictionary.0)
            .map_err(damaged)?;
        Ok(bytes)
    }
}

impl<T> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.protobuf.is_some() { "protobuf_bytes" } else { "json_bytes" };
        f.debug_struct("Packed").field(name, &self.length).finish_non_exhaustive()
    }
}
