//! The serde `Deserializer`. It makes the same calls to a visitor as serde_json would.
//!
//! The common requests are answered from the wire. For any other, such as a string where the value
//! is a number, the value is written as JSON and serde_json answers.

use std::borrow::Cow;
use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Error;
use serde_json::de::IoRead;

use crate::json::to_json;
use crate::table::{Shape, Type};
use crate::value::{Members, Value, element, entry, text};
use crate::wire::Records;

/// A value of a checked object.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) value: Value<'a>,
    pub(crate) minor_version: u16,
}

impl Node<'_> {
    #[cold]
    fn as_json(self) -> Result<serde_json::Deserializer<IoRead<Cursor<String>>>, Error> {
        let json = to_json(self.value, self.minor_version).map_err(Error::custom)?;
        Ok(serde_json::Deserializer::from_reader(Cursor::new(json)))
    }
}

/// Defines methods that read the value directly if it matches the pattern, and else as JSON.
macro_rules! direct_if {
    ($pattern:pat => $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Error> {
            match self.value {
                $pattern => self.deserialize_any(visitor),
                _ => self.as_json()?.$method($($argument,)* visitor),
            }
        }
    )*};
}

/// Defines methods that always read the value as JSON.
macro_rules! as_json {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Error> {
            self.as_json()?.$method($($argument,)* visitor)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Node<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let minor_version = self.minor_version;
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Int(number @ ..0) => visitor.visit_i64(number),
            Value::Int(number) => visitor.visit_u64(number.unsigned_abs()),
            Value::Text(bytes) => match text(bytes) {
                Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
                Cow::Owned(text) => visitor.visit_str(&text),
            },
            Value::Bytes(bytes) => visitor.visit_str(&BASE64_STANDARD.encode(bytes)),
            Value::Time(time) => visitor.visit_str(&time.to_rfc3339()),
            Value::Float(_) | Value::Json(_) => self.as_json()?.deserialize_any(visitor),
            Value::Object(message, records) => visitor.visit_map(Fields {
                type_meta: message.kind.unwrap_or_default(),
                members: Members::new(message, records, minor_version),
                enclosing: Vec::new(),
                next: self,
            }),
            Value::List(of, records) => visitor.visit_seq(Repeated { of, records, next: self }),
            Value::Map(of, records) => visitor.visit_map(Repeated { of, records, next: self }),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_none(),
            Value::Json(_) => self.as_json()?.deserialize_option(visitor),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        // serde_json's `RawValue` asks for the JSON text by a name of this form.
        match name.starts_with('$') {
            true => self.as_json()?.deserialize_newtype_struct(name, visitor),
            false => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Value::Text(bytes) = self.value
            && let Ok(variant) = str::from_utf8(bytes)
        {
            return visitor.visit_enum(BorrowedStrDeserializer::new(variant));
        }
        self.as_json()?.deserialize_enum(name, variants, visitor)
    }

    direct_if!(Value::Bool(_) => deserialize_bool());
    direct_if!(Value::Int(_) =>
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64());
    direct_if!(Value::Text(_) | Value::Bytes(_) | Value::Time(_) =>
        deserialize_str() deserialize_string() deserialize_identifier());
    direct_if!(Value::List(..) => deserialize_seq());
    direct_if!(Value::Object(..) | Value::Map(..) =>
        deserialize_map() deserialize_struct(name: &'static str, fields: Names));
    as_json!(
        deserialize_i128() deserialize_u128() deserialize_f32() deserialize_f64()
        deserialize_char() deserialize_bytes() deserialize_byte_buf() deserialize_unit()
        deserialize_unit_struct(name: &'static str) deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize));
}

/// The members of an object, with those of its inline fields among them.
struct Fields<'a> {
    /// The `apiVersion` and the kind. Each is emptied once it has been given.
    type_meta: (&'static str, &'static str),
    members: Members<'a>,
    /// Where to go on after the inline field that `members` reads.
    enclosing: Vec<Members<'a>>,
    /// The value for the key that was given last.
    next: Node<'a>,
}

impl Fields<'_> {
    /// Not generic, so that it is compiled once and not for each type that a program decodes.
    fn advance(&mut self) -> Result<Option<&'static str>, Error> {
        let (api_version, kind) = &mut self.type_meta;
        if !api_version.is_empty() {
            let (name, value) =
                if kind.is_empty() { ("apiVersion", api_version) } else { ("kind", kind) };
            self.next.value = Value::Text(std::mem::take(value).as_bytes());
            return Ok(Some(name));
        }
        loop {
            match self.members.next().map_err(Error::custom)? {
                Some((field, Value::Object(message, records))) if field.shape == Shape::Inline => {
                    let inline = Members::new(message, records, self.next.minor_version);
                    self.enclosing.push(std::mem::replace(&mut self.members, inline));
                }
                Some((field, value)) => {
                    self.next.value = value;
                    return Ok(Some(field.name));
                }
                None => match self.enclosing.pop() {
                    Some(members) => self.members = members,
                    None => return Ok(None),
                },
            }
        }
    }
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.advance()?.map(|name| seed.deserialize(Name(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self.next)
    }
}

/// A field's name. Unlike a [`Value::Text`], it is known to be UTF-8.
struct Name(&'static str);

impl<'de> Deserializer<'de> for Name {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// The elements of a list, or the entries of a map.
struct Repeated<'a> {
    of: Type,
    records: Records<'a>,
    /// The value for the key that was given last.
    next: Node<'a>,
}

impl<'de> SeqAccess<'de> for Repeated<'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let value = element(self.of, &mut self.records).map_err(Error::custom)?;
        value.map(|value| seed.deserialize(Node { value, ..self.next })).transpose()
    }

    /// With the exact length, a `Vec` is allocated once and has no spare capacity.
    fn size_hint(&self) -> Option<usize> {
        let mut records = self.records;
        Some(std::iter::from_fn(|| records.next().ok()?).count())
    }
}

impl<'de> MapAccess<'de> for Repeated<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = entry(self.of, &mut self.records).map_err(Error::custom)? else {
            return Ok(None);
        };
        self.next.value = value;
        seed.deserialize(Node { value: Value::Text(key), ..self.next }).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self.next)
    }
}
