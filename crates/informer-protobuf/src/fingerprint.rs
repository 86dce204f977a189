//! A hash of an object's content that is the same for its protobuf and its JSON.
//!
//! It is defined on the JSON value. The order of an object's members does not count. Nor does a
//! member that is `null`, since servers differ in whether they write one or leave it out.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::xxh3_64;

/// The hash of each of these is a number of its own. That of an empty object is 0.
pub(crate) const NULL: u64 = 1;
pub(crate) const EMPTY_LIST: u64 = 2;
const FALSE: u64 = 3;

pub(crate) fn of_bool(value: bool) -> u64 {
    FALSE + u64::from(value)
}

pub(crate) fn of_number(bits: u64) -> u64 {
    mix(bits ^ 0x5851_f42d_4c95_7f2d)
}

#[inline]
pub(crate) fn of_string(utf8: &[u8]) -> u64 {
    xxh3_64(utf8)
}

/// The hash of `list` with one more element.
pub(crate) fn with_element(list: u64, element: u64) -> u64 {
    mix(mix(list) ^ element)
}

/// The hash of `object` with one more member.
#[inline]
pub(crate) fn with_member(object: u64, name: u64, value: u64) -> u64 {
    if value == NULL { object } else { object.wrapping_add(mix(name.rotate_left(1) ^ value)) }
}

/// Spreads each bit over the whole number. It is reversible, so it causes no collision.
#[inline]
fn mix(number: u64) -> u64 {
    let round = |n: u64| (n ^ (n >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(number))
}

/// The [fingerprint](crate::Object::fingerprint) of an object that was read as JSON. It is `None`
/// if the JSON is malformed or has more than 127 levels.
pub fn fingerprint_of_json(json: &[u8]) -> Option<u64> {
    Place::Top.hash(json)
}

/// Where a JSON value is in its object, which decides the members that do not count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Top,
    Metadata,
    Elsewhere,
}

impl Place {
    pub(crate) fn hash(self, json: &[u8]) -> Option<u64> {
        let mut reader = serde_json::Deserializer::from_str(str::from_utf8(json).ok()?);
        self.deserialize(&mut reader).and_then(|hash| reader.end().map(|()| hash)).ok()
    }

    /// The place of the member whose name has this hash, or `None` if that member does not count.
    #[inline]
    pub(crate) fn of_member(self, name: u64) -> Option<Self> {
        let is = |text: &str| name == of_string(text.as_bytes());
        match self {
            Self::Top if is("kind") || is("apiVersion") => None,
            Self::Top if is("metadata") => Some(Self::Metadata),
            Self::Metadata if is("managedFields") => None,
            _ => Some(Self::Elsewhere),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Place {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<u64, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Place {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(NULL)
    }

    fn visit_bool<E>(self, value: bool) -> Result<u64, E> {
        Ok(of_bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<u64, E> {
        Ok(of_number(number as u64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
        Ok(of_number(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<u64, E> {
        Ok(of_number(number.to_bits()))
    }

    fn visit_str<E>(self, text: &str) -> Result<u64, E> {
        Ok(of_string(text.as_bytes()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<u64, A::Error> {
        let mut hash = EMPTY_LIST;
        while let Some(element) = list.next_element_seed(Self::Elsewhere)? {
            hash = with_element(hash, element);
        }
        Ok(hash)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<u64, A::Error> {
        let mut hash = 0;
        while let Some(name) = object.next_key_seed(Self::Elsewhere)? {
            match self.of_member(name) {
                Some(place) => hash = with_member(hash, name, object.next_value_seed(place)?),
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(hash)
    }
}
