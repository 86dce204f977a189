//! Whole objects, kept compressed in the format that the server sent.

#[cfg(test)]
mod tests;

use std::fmt;
use std::marker::PhantomData;

use derive_where::derive_where;
use informer_core::Error;
use serde::de::DeserializeOwned;

use crate::decode::{Compressed, Decoder};

/// A whole object as compressed protobuf or JSON, decoded on demand. Made by
/// [`Resource::packed`](crate::Resource::packed).
///
/// A packed pod takes about a twentieth of the memory of a decoded one, and each read costs a
/// decode. The key, labels and owners are in the object's header, so reading them needs no decode.
/// Whether the object fits `T` is found out only when it is decoded. `Debug` does not show the
/// content.
#[derive_where(Clone)]
pub struct Packed<T> {
    object: Compressed,
    decodes_as: PhantomData<fn() -> T>,
}

pub(crate) fn decoder<T: 'static>() -> Decoder<Packed<T>> {
    Decoder::packing(Packed::new, |packed| &packed.object)
}

impl<T> Packed<T> {
    fn new(object: Compressed) -> Self {
        Self { object, decodes_as: PhantomData }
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
        self.object.decode(|object| object.decode(self.object.nesting))
    }

    /// The object's JSON as the server writes it, without `managedFields` unless those are kept.
    pub fn json(&self) -> Result<String, Error> {
        self.object.json()
    }
}

impl<T> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.object.protobuf.is_some() { "protobuf_bytes" } else { "json_bytes" };
        f.debug_struct("Packed").field(name, &self.object.length).finish_non_exhaustive()
    }
}
