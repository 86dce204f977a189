//! One object as the server sent it, compressed. A `Packed` holds this, and a saved cache stores it.

use std::sync::Arc;

use derive_where::derive_where;
use informer_core::{Error, ErrorKind};
use informer_protobuf::{Kind, Object, Unchecked};

use super::packer::{Dictionary, Packer};
use super::{DecodeHints, Encoded, Nesting, SHALLOW, depth_of, unreadable};
use crate::Limits;

/// LZ4 cannot make anything smaller than this fraction of its size.
const MAX_RATIO: usize = 256;

/// An LZ4 block, and what is needed to read it.
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Compressed {
    /// The block.
    pub block: Box<[u8]>,
    /// The dictionary that the block refers to.
    pub dictionary: Arc<Dictionary>,
    /// The size of the object before compression.
    pub length: usize,
    pub(crate) nesting: Nesting,
    /// The kind and the server's minor version, if the object is protobuf and not JSON.
    pub(crate) protobuf: Option<(Kind, u32)>,
}

/// The `apiVersion`, the kind and the server's minor version of an object in protobuf.
pub type ProtobufType<'a> = (&'a str, &'a str, u32);

/// A packer for each format, since an object in one is of no use as a dictionary for the other.
#[derive(Default)]
pub(crate) struct Packers {
    json: Packer,
    protobuf: Packer,
}

impl Packers {
    /// For objects of which no part may outlive the object.
    pub(crate) fn without_dictionaries() -> Self {
        Self { json: Packer::without_dictionaries(), protobuf: Packer::without_dictionaries() }
    }

    pub(crate) fn pack(
        &self,
        object: Encoded<'_>,
        hints: DecodeHints,
    ) -> Result<Compressed, Error> {
        match object {
            Encoded::Json(json) => Compressed::new(&self.json, json.as_bytes(), hints),
            Encoded::Protobuf(object) => {
                let protobuf = Some((object.kind(), object.minor_version()));
                Ok(Compressed {
                    protobuf,
                    ..Compressed::new(&self.protobuf, object.bytes(), hints)?
                })
            }
        }
    }

    /// Lets later objects use the dictionary of a saved one.
    pub(crate) fn adopt(&self, saved: &Compressed) {
        let packer = if saved.protobuf.is_some() { &self.protobuf } else { &self.json };
        packer.adopt(&saved.dictionary);
    }
}

impl Compressed {
    pub(crate) fn new(packer: &Packer, bytes: &[u8], hints: DecodeHints) -> Result<Self, Error> {
        let (block, dictionary) = packer.pack(bytes, hints.instance)?;
        Ok(Self { block, dictionary, length: bytes.len(), nesting: hints.nesting, protobuf: None })
    }

    /// Compresses JSON that is to be read back with [`json`](Self::json), with no dictionary.
    pub fn from_json(json: &str) -> Self {
        let block = lz4_flex::block::compress(json.as_bytes()).into();
        let (dictionary, nesting) = (Dictionary::empty(), Nesting::new(0, 0));
        Self { block, dictionary, length: json.len(), nesting, protobuf: None }
    }

    /// Joins the parts that were saved.
    pub fn from_parts(
        block: &[u8],
        dictionary: Arc<Dictionary>,
        length: usize,
        depth: usize,
        protobuf: Option<ProtobufType<'_>>,
    ) -> Result<Self, Error> {
        let find = |(api_version, kind, minor_version): ProtobufType<'_>| {
            let message = || format!("the protobuf schema table has no {kind} in {api_version}");
            let unknown = || Error::new(ErrorKind::Undecodable, message());
            Ok::<_, Error>((Kind::find(api_version, kind).ok_or_else(unknown)?, minor_version))
        };
        if length > block.len().saturating_mul(MAX_RATIO) {
            return Err(damaged());
        }
        let (protobuf, nesting) = (protobuf.map(find).transpose()?, Nesting::new(depth, 0));
        Ok(Self { block: block.into(), dictionary, length, nesting, protobuf })
    }

    /// How many levels of arrays and maps the object has.
    pub fn depth(&self) -> usize {
        self.nesting.depth()
    }

    /// The object's type, if it is protobuf.
    pub fn protobuf_type(&self) -> Option<ProtobufType<'static>> {
        let (kind, minor_version) = self.protobuf?;
        Some((kind.api_version(), kind.name(), minor_version))
    }

    /// Applies the limits of this run to a saved object. The depth decides how much stack a decode
    /// gets, so a large one is measured again.
    pub(crate) fn within(mut self, limits: &Limits) -> Result<Self, Error> {
        let depth = match self.depth() {
            _ if self.length > limits.object_size() => {
                return Err(Error::new(ErrorKind::Undecodable, "it is larger than the limit"));
            }
            depth @ ..=SHALLOW => depth,
            _ => depth_of(self.json()?.as_bytes()).ok_or_else(damaged)?,
        };
        self.nesting = Nesting::new(depth, limits.depth());
        Ok(self)
    }

    /// Decompresses the object, and calls `decode` with enough stack for it.
    pub(crate) fn decode<T: Send>(
        &self,
        decode: impl FnOnce(Encoded<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        if let Some(object) = self.as_protobuf()? {
            return decode(Encoded::Protobuf(&object));
        }
        let json = self.json()?;
        self.nesting.with_enough_stack(|| decode(Encoded::Json(&json)))
    }

    /// The object's JSON.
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
        let object = object.map_err(unreadable)?;
        // A deeper object is turned into JSON before it is compressed.
        object.depth().filter(|depth| *depth <= SHALLOW).map(|_| Some(object)).ok_or_else(damaged)
    }

    fn unpack(&self) -> Result<Vec<u8>, Error> {
        let (mut bytes, dictionary) = (vec![0; self.length], &self.dictionary.bytes);
        let length =
            lz4_flex::block::decompress_into_with_dict(&self.block, &mut bytes, dictionary);
        length.is_ok_and(|length| length == self.length).then_some(bytes).ok_or_else(damaged)
    }
}

fn damaged() -> Error {
    Error::new(ErrorKind::Undecodable, "a packed object is damaged")
}
