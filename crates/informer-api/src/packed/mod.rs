//! Whole objects, kept as compressed JSON.

mod packer;
#[cfg(test)]
mod tests;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;
use informer_core::{Error, ErrorKind};
use serde::de::DeserializeOwned;

use self::packer::{Dictionary, Packer};
use crate::decode::{DecodeHints, Decoder, Nesting, from_json};

/// A whole object as compressed JSON, decoded on demand. Made by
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
    decodes_as: PhantomData<fn() -> T>,
}

pub(crate) fn decoder<T: 'static>() -> Decoder<Packed<T>> {
    let packer = Packer::default();
    Decoder::new(Arc::new(move |json, hints| Packed::new(&packer, json, hints)))
}

impl<T> Packed<T> {
    fn new(
        packer: &Packer,
        json: &str,
        DecodeHints { nesting, instance }: DecodeHints,
    ) -> Result<Self, Error> {
        let (block, dictionary) = packer.pack(json.as_bytes(), instance)?;
        Ok(Self { block, dictionary, length: json.len(), nesting, decodes_as: PhantomData })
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
        let json = self.json()?;
        self.nesting.with_enough_stack(|| from_json(&json, self.nesting))
    }

    /// The object's JSON as the server wrote it, without `managedFields` unless those are kept.
    pub fn json(&self) -> Result<String, Error> {
        let damaged = |_| Error::new(ErrorKind::Undecodable, "a packed object is damaged");
        let mut json = vec![0; self.length];
        lz4_flex::block::decompress_into_with_dict(&self.block, &mut json, &self.dictionary.0)
            .map_err(damaged)?;
        String::from_utf8(json)
            .map_err(|error| Error::caused_by(ErrorKind::Undecodable, error.utf8_error()))
    }
}

impl<T> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("json_bytes", &self.length).finish_non_exhaustive()
    }
}
