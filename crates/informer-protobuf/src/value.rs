//! A message seen as the JSON value that the server would have written. Each level is read only
//! when it is asked for.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::date;

use crate::error::{Cause, Error, damaged, unknown_field};
use crate::table::{self, Field, Message, Shape, Type};
use crate::wire::{Payload, Records, wrong_type};

// With a tag of one byte, copies of this are unaligned, which makes decoding much slower.
#[repr(u64)]
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A Go string, which need not be valid UTF-8. See [`text`].
    Text(&'a [u8]),
    /// Raw bytes, which JSON has in base64.
    Bytes(&'a [u8]),
    Time(Time),
    Json(&'a [u8]),
    Object(&'static Message, Records<'a>),
    /// One record for each element.
    List(Type, Records<'a>),
    /// One record for each entry.
    Map(Type, Records<'a>),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub(crate) fn read(of: Type, payload: Payload<'a>) -> Result<Self, Error> {
        Ok(match (of, payload) {
            (Type::String, Payload::Bytes(bytes)) => Self::Text(bytes),
            (Type::Message(index), Payload::Bytes(bytes)) => {
                Self::Object(table::message(index), Records(bytes))
            }
            // A negative number takes all 64 bits on the wire, even in a 32-bit field.
            (Type::Int, Payload::Varint(number)) => Self::Int(number as i64),
            (Type::Bool, Payload::Varint(number)) => Self::Bool(number != 0),
            _ => return Self::read_other(of, payload),
        })
    }

    /// The types that are less common, kept apart so that [`read`](Self::read) stays small.
    fn read_other(of: Type, payload: Payload<'a>) -> Result<Self, Error> {
        match (of, payload) {
            (Type::Float, Payload::Fixed64(bits)) => Ok(Self::Float(f64::from_bits(bits))),
            (Type::Bytes, Payload::Bytes(bytes)) => Ok(Self::Bytes(bytes)),
            (Type::Json, Payload::Bytes(json)) => Ok(Self::Json(json)),
            (Type::Time | Type::MicroTime, Payload::Bytes([])) => Ok(Self::Null),
            (Type::Time | Type::MicroTime, Payload::Bytes(bytes)) => {
                Time::read(Records(bytes), of == Type::MicroTime).map(Self::Time)
            }
            (Type::IntOrString, Payload::Bytes(bytes)) => Self::int_or_string(Records(bytes)),
            (Type::Wrapper(index), Payload::Bytes(bytes)) => {
                Self::wrapped(table::message(index), Records(bytes))
            }
            _ => Err(wrong_type()),
        }
    }

    fn int_or_string(mut records: Records<'a>) -> Result<Self, Error> {
        let (mut is_string, mut number, mut string) = (false, 0, &[][..]);
        while let Some(record) = records.next()? {
            match record {
                (1, payload) => is_string = payload.varint()? != 0,
                (2, payload) => number = payload.varint()? as i64,
                (3, payload) => string = payload.bytes()?,
                (other, _) => return Err(unknown_field("IntOrString", other)),
            }
        }
        Ok(if is_string { Self::Text(string) } else { Self::Int(number) })
    }

    /// The value of a message whose JSON is only that of its last field that is set.
    fn wrapped(message: &'static Message, records: Records<'a>) -> Result<Self, Error> {
        let mut last = match *message.fields {
            [Field { shape: Shape::List, of, .. }] => Self::List(of, Records(&[])),
            _ => Self::Null,
        };
        // No field of a wrapper depends on the server's version.
        let mut members = Members::new(message, records, 0);
        while let Some((_, value)) = members.next()? {
            last = value;
        }
        Ok(last)
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        match *self {
            Self::Text(bytes) | Self::Bytes(bytes) | Self::Json(bytes) => bytes.is_empty(),
            Self::Null | Self::Bool(false) | Self::Int(0) => true,
            Self::Float(number) => number == 0.0,
            _ => false,
        }
    }
}

/// The fields of a message that appear in its JSON, in the order of their numbers.
pub(crate) struct Members<'a> {
    message: &'static Message,
    /// The fields after the last one that was read.
    fields: &'static [Field],
    records: Records<'a>,
    minor_version: u16,
}

impl<'a> Members<'a> {
    #[inline]
    pub(crate) fn new(message: &'static Message, records: Records<'a>, minor_version: u16) -> Self {
        Self { message, fields: &message.fields, records, minor_version }
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<(&'static Field, Value<'a>)>, Error> {
        loop {
            let start = self.records;
            let record = self.records.next()?;
            if record.is_none() && !self.message.has_nulls {
                return Ok(None);
            }
            // Step over the fields that are not on the wire, up to the record's field.
            let (field, payload) = loop {
                match (self.fields.split_off_first(), record) {
                    (Some(field), Some((number, payload))) if field.number == number => {
                        break (field, payload);
                    }
                    (Some(field), _) if field.null_in.contains(&self.minor_version) => {
                        self.records = start;
                        return Ok(Some((field, Value::Null)));
                    }
                    (Some(_), _) => {}
                    (None, None) => return Ok(None),
                    (None, Some((number, _))) => return Err(unexpected(self.message, number)),
                }
            };
            let value = match field.shape {
                Shape::One | Shape::Inline => Value::read(field.of, payload)?,
                Shape::List | Shape::Map => {
                    self.records.skip_all(field.number)?;
                    let all = if field.shape == Shape::List { Value::List } else { Value::Map };
                    all(field.of, start.until(self.records))
                }
            };
            if !(field.omit_empty && value.is_empty()) {
                return Ok(Some((field, value)));
            }
            if field.null_in.contains(&self.minor_version) {
                return Ok(Some((field, Value::Null)));
            }
        }
    }
}

/// The error for a record that comes after the message's last field.
///
/// Protobuf allows any order, but Kubernetes writes fields in the order of their numbers. Relying
/// on that lets a message be read in one pass with no allocation.
#[cold]
pub(crate) fn unexpected(message: &'static Message, number: u32) -> Error {
    match message.fields.iter().any(|field| field.number == number) {
        true => damaged("a field is repeated or out of order"),
        false => unknown_field(message.name, number),
    }
}

/// The next element of a [`Value::List`].
#[inline]
pub(crate) fn element<'a>(of: Type, list: &mut Records<'a>) -> Result<Option<Value<'a>>, Error> {
    list.next()?.map(|(_, payload)| Value::read(of, payload)).transpose()
}

/// The next key and value of a [`Value::Map`].
#[inline]
pub(crate) fn entry<'a>(
    of: Type,
    map: &mut Records<'a>,
) -> Result<Option<(&'a [u8], Value<'a>)>, Error> {
    let Some((_, entry)) = map.next()? else { return Ok(None) };
    let (mut records, mut key, mut value) = (Records(entry.bytes()?), &[][..], Value::Null);
    while let Some(record) = records.next()? {
        match record {
            (1, payload) => key = payload.bytes()?,
            (2, payload) => value = Value::read(of, payload)?,
            _ => return Err(damaged("a map entry has more than a key and a value")),
        }
    }
    Ok(Some((key, value)))
}

/// A Go string as the server's JSON has it: each byte that is not valid UTF-8 becomes U+FFFD.
/// `String::from_utf8_lossy` differs, since it replaces several bytes with one character.
#[inline]
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let chunks = bytes.utf8_chunks();
        chunks
            .map(|chunk| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len()))
            .collect()
    })
}

/// A time in the years 0 to 9999, which are those that RFC 3339 can write.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    pub(crate) seconds: i64,
    /// `None` for a type that has whole seconds only.
    pub(crate) micros: Option<i32>,
}

impl Time {
    fn read(mut records: Records<'_>, has_micros: bool) -> Result<Self, Error> {
        let (mut seconds, mut nanos) = (0, 0);
        while let Some(record) = records.next()? {
            match record {
                (1, payload) => seconds = payload.varint()? as i64,
                (2, payload) => nanos = payload.varint()?,
                (other, _) => return Err(unknown_field("Time", other)),
            }
        }
        if !(-62_167_219_200..253_402_300_800).contains(&seconds) || nanos >= 1_000_000_000 {
            return Err(Cause::Unsupported("a time that RFC 3339 cannot write").into());
        }
        Ok(Self { seconds, micros: has_micros.then_some((nanos / 1000) as i32) })
    }

    pub(crate) fn to_rfc3339(self) -> String {
        let since_epoch = SignedDuration::new(self.seconds, self.micros.unwrap_or(0) * 1000);
        // A `jiff::Timestamp` cannot hold the last day of 9999, which is used to mean "never".
        let time = date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(since_epoch);
        format!("{time:.*}Z", if self.micros.is_some() { 6 } else { 0 })
    }
}
