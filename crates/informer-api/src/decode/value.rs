//! From one object's JSON or protobuf to the value that the user asked for.

use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use derive_where::derive_where;
use informer_core::internal::Attachment;
use informer_core::{Error, ErrorKind, Object};
use serde::de::DeserializeOwned;

use super::depth::hides_nesting;
use super::{Compressed, Packers};
use super::{Nesting, TemplateInstance};

/// What a decoder needs to know from the scan of an object.
#[derive(Clone, Copy)]
pub(crate) struct DecodeHints {
    pub(crate) nesting: Nesting,
    pub(crate) instance: Option<TemplateInstance>,
}

/// One object as it came from the server.
#[derive(Clone, Copy)]
pub(crate) enum Encoded<'a> {
    Json(&'a str),
    /// It is shallow enough to be decoded on any stack.
    Protobuf(&'a informer_protobuf::Object),
}

impl Encoded<'_> {
    pub(crate) fn decode<T: DeserializeOwned>(self, nesting: Nesting) -> Result<T, Error> {
        match self {
            Self::Json(json) => from_json(json, nesting),
            // After a failure, JSON gives the same error as if the server had sent that. It also
            // decodes a map whose keys are numbers.
            Self::Protobuf(object) => T::deserialize(object)
                .or_else(|_| from_json(&object.to_json().map_err(unreadable)?, nesting)),
        }
    }
}

pub(crate) fn unreadable(error: informer_protobuf::Error) -> Error {
    Error::new(ErrorKind::Undecodable, error.to_string()).with_extension(error)
}

pub(crate) type Decode<T> = dyn Fn(Encoded<'_>, DecodeHints) -> Result<T, Error> + Send + Sync;

#[derive_where(Clone)]
pub(crate) struct Decoder<T> {
    pub(crate) id: DecoderId,
    /// Mixed into each object's fingerprint. See [`salted`](Self::salted).
    pub(super) salt: u64,
    decode: Arc<Decode<T>>,
    /// Set if a value is the compressed object itself.
    packed: Option<PackedForm<T>>,
    /// True if each object keeps its compressed form beside its value, to be saved.
    attaches_compressed: bool,
    packers: Arc<Packers>,
}

/// How to make a value of a compressed object, and how to get that back.
type PackedForm<T> = (fn(Compressed) -> T, fn(&T) -> &Compressed);

fn pack_with<T: 'static>(packers: Arc<Packers>, wrap: fn(Compressed) -> T) -> Arc<Decode<T>> {
    Arc::new(move |object, hints| packers.pack(object, hints).map(wrap))
}

/// Equal for decoders that are known to give equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DecoderId {
    Type(TypeId),
    /// Closures cannot be compared, so each gets a number of its own.
    Closure(u64),
}

impl<T: 'static> Decoder<T> {
    /// The decoder's id is the type `T`, so every call for the same `T` must pass an equivalent
    /// `decode`.
    pub(crate) fn new(decode: Arc<Decode<T>>) -> Self {
        let (id, packers) = (DecoderId::Type(TypeId::of::<T>()), Arc::default());
        Self { id, salt: 0, decode, packed: None, attaches_compressed: false, packers }
    }

    /// A decoder whose values hold the compressed object and nothing else.
    pub(crate) fn packing(wrap: fn(Compressed) -> T, unwrap: fn(&T) -> &Compressed) -> Self {
        let packers = Arc::<Packers>::default();
        Self { packed: Some((wrap, unwrap)), ..Self::new(pack_with(packers, wrap)) }
    }

    /// Makes each object keep its compressed form, so that it can be saved. A dictionary is a part of
    /// an object and is saved too, so each source needs `packers` of its own.
    pub(crate) fn for_saving(self, packers: Packers) -> Self {
        let packers = Arc::new(packers);
        let decode = self.packed.map_or(self.decode, |(wrap, _)| pack_with(packers.clone(), wrap));
        Self { attaches_compressed: self.packed.is_none(), decode, packers, ..self }
    }

    /// The compressed form of an object that this decoder has made [for saving](Self::for_saving).
    pub(crate) fn compressed<'a>(&self, object: &'a Object<T>) -> &'a Compressed {
        let in_value = self.packed.map(|(_, unwrap)| unwrap(object));
        in_value.or_else(|| object.attachment()).expect("the decoder keeps the compressed form")
    }

    /// Decodes an object that was saved.
    pub(crate) fn restore(&self, saved: Compressed) -> Result<(T, Attachment), Error>
    where
        T: Send,
    {
        self.packers.adopt(&saved);
        if let Some((wrap, _)) = self.packed {
            return Ok((wrap(saved), Attachment::default()));
        }
        let hints = DecodeHints { nesting: saved.nesting, instance: None };
        Ok((saved.decode(|object| (self.decode)(object, hints))?, Attachment::new(saved)))
    }

    pub(super) fn decode(
        &self,
        object: Encoded<'_>,
        hints: DecodeHints,
    ) -> Result<(T, Attachment), Error> {
        let value = (self.decode)(object, hints)?;
        let compressed = self.attaches_compressed.then(|| self.packers.pack(object, hints));
        Ok((value, compressed.transpose()?.map(Attachment::new).unwrap_or_default()))
    }

    pub(crate) fn serde() -> Self
    where
        T: DeserializeOwned,
    {
        Self::new(Arc::new(|object, hints| object.decode(hints.nesting)))
    }

    /// Changes every fingerprint, so that an object counts as changed if the cached one was read
    /// with another salt.
    pub(crate) fn salted(self, salt: &str) -> Self {
        Self { salt: xxhash_rust::xxh3::xxh3_64(salt.as_bytes()), ..self }
    }

    /// Returns a clone of each value, which has no spare capacity. The clone is equal to the
    /// original, so the decoder keeps its id.
    pub(crate) fn cloned(self) -> Self
    where
        T: Clone,
    {
        Self { id: self.id, ..self.map(|value| T::clone(&value)) }
    }

    pub(crate) fn map<U>(self, transform: impl Fn(T) -> U + Send + Sync + 'static) -> Decoder<U> {
        static CLOSURES: AtomicU64 = AtomicU64::new(0);
        Decoder {
            id: DecoderId::Closure(CLOSURES.fetch_add(1, Ordering::Relaxed)),
            salt: self.salt,
            packed: None,
            attaches_compressed: false,
            packers: Arc::default(),
            decode: Arc::new(move |object, hints| (self.decode)(object, hints).map(&transform)),
        }
    }

    pub(super) fn decode_json(
        &self,
        json: &[u8],
        hints: DecodeHints,
    ) -> Result<(T, Attachment), Error>
    where
        T: Send,
    {
        let not_text = |_| Error::new(ErrorKind::Undecodable, "the object is not valid UTF-8");
        let json = std::str::from_utf8(json).map_err(not_text)?;
        hints.nesting.with_enough_stack(|| self.decode(Encoded::Json(json), hints))
    }
}

/// Decodes an object. An error names the field and what was expected, but never the value.
fn from_json<T: DeserializeOwned>(json: &str, nesting: Nesting) -> Result<T, Error> {
    if hides_nesting(json.as_bytes()) {
        let message = "it has a member whose name serde_json reserves";
        return Err(Error::new(ErrorKind::Undecodable, message));
    }
    let reader = || {
        let mut reader = serde_json::Deserializer::from_str(json);
        if nesting.has_stack_for_each_level() {
            reader.disable_recursion_limit();
        }
        reader
    };
    let mut first = reader();
    T::deserialize(&mut first).and_then(|value| first.end().map(|()| value)).map_err(|error| {
        // serde_json reports this only as text.
        if error.is_syntax() && error.to_string().starts_with("recursion limit exceeded") {
            return nesting.too_deep();
        }
        // Tracking the path is slow, so only an object that has failed is decoded that way.
        let again = serde_path_to_error::deserialize::<_, T>(&mut reader());
        let path = again.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        let place = path.map(|path| format!(" at {path}")).unwrap_or_default();
        let wanted = std::any::type_name::<T>();
        let message = format!("it does not fit {wanted}{place}: {}", without_value(&error));
        Error::new(ErrorKind::Undecodable, message)
    })
}

/// The error's message without the value that did not fit. serde quotes that value, and it may be a
/// secret.
fn without_value(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(text, _)| text);
    let harmless = ["missing field", "duplicate field", "unknown field", "data did not match"];
    if !error.is_data() || harmless.iter().any(|start| text.starts_with(start)) {
        return text.to_owned();
    }
    let quoting = ["invalid type", "invalid value", "invalid length", "unknown variant"];
    match (quoting.iter().find(|start| text.starts_with(**start)), text.rsplit_once(", expected "))
    {
        (Some(fault), Some((_, expected))) => format!("{fault}, expected {expected}"),
        // A message from the type's own `Deserialize` could quote any value.
        _ => "the type refused the value".to_owned(),
    }
}
