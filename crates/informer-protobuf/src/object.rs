//! One object, before and after it is checked against the schema table.

use std::fmt;

use bytes::Bytes;
use serde::de::{Deserializer, Visitor};

use crate::check::{Summary, check};
use crate::de::Node;
use crate::error::Error;
use crate::json::to_json;
use crate::table::Kind;
use crate::value::Value;
use crate::wire::{Payload, Records, push_varint};

/// The field of a kind that holds its `ObjectMeta`.
const METADATA: u32 = 1;
/// The field of `ObjectMeta` that holds `managedFields`.
const MANAGED_FIELDS: u32 = 17;

/// The bytes of one object, which may be damaged or have unknown fields. `Debug` does not show
/// them.
#[derive(Clone)]
pub struct Unchecked {
    kind: Kind,
    bytes: Bytes,
}

impl Unchecked {
    /// Takes the message of a `kind` with no envelope around it, as [`Object::bytes`] returns it.
    pub fn new(kind: Kind, bytes: Bytes) -> Self {
        Self { kind, bytes }
    }

    /// Removes `metadata.managedFields`. An object that has none is not copied.
    pub fn without_managed_fields(self) -> Result<Self, Error> {
        let mut rest = Records(&self.bytes);
        let Some((METADATA, Payload::Bytes(metadata))) = rest.next()? else { return Ok(self) };
        let mut after = Records(metadata);
        let before = loop {
            let start = after;
            match after.next()? {
                Some((MANAGED_FIELDS, _)) => break Records(metadata).until(start),
                Some(_) => {}
                None => return Ok(self),
            }
        };
        after.skip_all(MANAGED_FIELDS)?;
        let length = before.0.len() + after.0.len();
        let mut bytes = Vec::with_capacity(length + rest.0.len() + 11);
        bytes.push((METADATA << 3 | 2) as u8);
        push_varint(&mut bytes, length as u64);
        [before, after, rest].iter().for_each(|part| bytes.extend_from_slice(part.0));
        Ok(Self { kind: self.kind, bytes: bytes.into() })
    }

    /// Checks every field against the schema table.
    ///
    /// `minor_version` is that of the server's Kubernetes, such as 34 for 1.34. It decides only
    /// whether a few unset fields are `null` or left out. For example, servers before 1.34 write
    /// `"creationTimestamp":null` in a pod template.
    pub fn check(self, minor_version: u32) -> Result<Object, Error> {
        let minor_version = minor_version.min(u32::from(u16::MAX - 1)) as u16;
        let summary = check(self.kind.message(), Records(&self.bytes))?;
        Ok(Object { unchecked: self, minor_version, summary })
    }

    fn value(&self) -> Value<'_> {
        Value::Object(self.kind.message(), Records(&self.bytes))
    }
}

impl fmt::Debug for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unchecked").field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// An object whose fields are all in the schema table. `Debug` does not show its content.
///
/// `&Object` is a serde `Deserializer`. It skips the fields that a type does not want without
/// decoding them. It differs from serde_json in one way: the keys of a map can be read only as
/// strings, not as numbers.
#[derive(Clone)]
pub struct Object {
    unchecked: Unchecked,
    minor_version: u16,
    summary: Summary,
}

impl Object {
    /// The object's kind.
    pub fn kind(&self) -> Kind {
        self.unchecked.kind
    }

    /// The object's message, with no envelope around it.
    pub fn bytes(&self) -> &Bytes {
        &self.unchecked.bytes
    }

    /// The minor version that the object was [checked](Unchecked::check) with.
    pub fn minor_version(&self) -> u32 {
        self.minor_version.into()
    }

    /// A hash of the content, apart from `kind`, `apiVersion` and `managedFields`. The object's JSON
    /// has [the same one](crate::fingerprint_of_json).
    pub fn fingerprint(&self) -> u64 {
        self.summary.fingerprint
    }

    /// How many levels of objects and arrays the JSON has. It is `None` if a part of the object is
    /// parsed as JSON of its own, which can have any depth. `managedFields` is such a part.
    pub fn depth(&self) -> Option<usize> {
        (!self.summary.may_hide_depth).then_some(self.summary.depth)
    }

    /// The JSON that the server would have written, with `kind` and `apiVersion`.
    pub fn to_json(&self) -> Result<String, Error> {
        to_json(self.unchecked.value(), self.minor_version)
    }

    fn node(&self) -> Node<'_> {
        Node { value: self.unchecked.value(), minor_version: self.minor_version }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("kind", &self.kind()).finish_non_exhaustive()
    }
}

macro_rules! forward_to_node {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, serde_json::Error> {
            self.node().$method($($argument,)* visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de Object {
    type Error = serde_json::Error;

    forward_to_node! {
        deserialize_any() deserialize_ignored_any() deserialize_option() deserialize_map()
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
        deserialize_newtype_struct(name: &'static str)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct identifier
    }
}
