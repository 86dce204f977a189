//! One pass over a whole object, which finds unknown fields and damage, and hashes the content.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Cause, Error};
use crate::fingerprint::{
    EMPTY_LIST, NULL, Place, of_bool, of_number, of_string, with_element, with_member,
};
use crate::json::to_json;
use crate::table::{self, Message, Shape, Type};
use crate::value::{Value, entry, text, unexpected};
use crate::wire::{Payload, Records};

/// Reading a level takes stack, so this bounds what any reader of a checked object needs. It is
/// below serde_json's limit of 128. Only the schema of a CustomResourceDefinition can be deeper.
const MAX_DEPTH: usize = 100;

/// What the check found out about an object.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub(crate) fingerprint: u64,
    pub(crate) depth: usize,
    pub(crate) may_hide_depth: bool,
}

pub(crate) fn check(message: &'static Message, records: Records<'_>) -> Result<Summary, Error> {
    let mut summary = Summary::default();
    summary.fingerprint = summary.object(message, records, Place::Top, 1)?;
    Ok(summary)
}

/// Each method returns the hash of what it has checked.
impl Summary {
    /// Reads the common types straight from the wire. Going through a [`Value`] takes twice as long.
    /// `depth` is that of the object or list that holds the payload.
    #[inline(always)]
    fn payload(
        &mut self,
        of: Type,
        payload: Payload<'_>,
        place: Place,
        depth: usize,
    ) -> Result<u64, Error> {
        match (of, payload) {
            (Type::String, Payload::Bytes(bytes)) => Ok(of_text(bytes)),
            (Type::Message(index), Payload::Bytes(bytes)) => {
                self.object(table::message(index), Records(bytes), place, depth + 1)
            }
            (Type::Int, Payload::Varint(number)) => Ok(of_number(number)),
            (Type::Bool, Payload::Varint(number)) => Ok(of_bool(number != 0)),
            _ => self.value(Value::read(of, payload)?, depth + 1),
        }
    }

    fn object(
        &mut self,
        message: &'static Message,
        mut records: Records<'_>,
        place: Place,
        depth: usize,
    ) -> Result<u64, Error> {
        self.enter(depth)?;
        let mut hash = 0;
        if let Some((api_version, kind)) = message.kind.filter(|_| place != Place::Top) {
            for (name, value) in [("kind", kind), ("apiVersion", api_version)] {
                hash = with_member(hash, of_text(name.as_bytes()), of_text(value.as_bytes()));
            }
        }
        // A member that is `null` does not count, so the fields that are not on the wire do not.
        let (mut fields, mut start) = (message.fields.iter(), records);
        while let Some((number, payload)) = records.next()? {
            let field = fields.find(|field| field.number == number);
            let field = field.ok_or_else(|| unexpected(message, number))?;
            let place = place.of_member(field.name_hash);
            let value = match field.shape {
                Shape::One if field.omit_empty && is_empty(field.of, payload)? => NULL,
                Shape::One => {
                    self.payload(field.of, payload, place.unwrap_or(Place::Elsewhere), depth)?
                }
                Shape::Inline => {
                    let members = self.payload(field.of, payload, Place::Elsewhere, depth - 1)?;
                    hash = hash.wrapping_add(members);
                    NULL
                }
                Shape::List => {
                    records.skip_all(number)?;
                    self.list(field.of, start.until(records), depth + 1)?
                }
                Shape::Map => {
                    records.skip_all(number)?;
                    self.map(field.of, start.until(records), depth + 1)?
                }
            };
            if place.is_some() {
                hash = with_member(hash, field.name_hash, value);
            }
            start = records;
        }
        Ok(hash)
    }

    fn list(&mut self, of: Type, mut list: Records<'_>, depth: usize) -> Result<u64, Error> {
        self.enter(depth)?;
        let mut hash = EMPTY_LIST;
        while let Some((_, payload)) = list.next()? {
            hash = with_element(hash, self.payload(of, payload, Place::Elsewhere, depth)?);
        }
        Ok(hash)
    }

    fn map(&mut self, of: Type, mut map: Records<'_>, depth: usize) -> Result<u64, Error> {
        self.enter(depth)?;
        let mut hash = 0;
        while let Some((key, value)) = entry(of, &mut map)? {
            // Under such a key, a `serde_json::Value` parses a string as more JSON.
            self.may_hide_depth |= key.starts_with(b"$serde_json::private::");
            hash = with_member(hash, of_text(key), self.value(value, depth + 1)?);
        }
        Ok(hash)
    }

    /// `depth` is the value's own, if it is an object or a list.
    fn value(&mut self, value: Value<'_>, depth: usize) -> Result<u64, Error> {
        match value {
            Value::Null => Ok(NULL),
            Value::Text(bytes) => Ok(of_text(bytes)),
            Value::Int(number) => Ok(of_number(number as u64)),
            Value::Bool(value) => Ok(of_bool(value)),
            Value::Time(time) => Ok(of_string(time.to_rfc3339().as_bytes())),
            Value::Object(message, records) => {
                self.object(message, records, Place::Elsewhere, depth)
            }
            Value::List(of, list) => self.list(of, list, depth),
            Value::Map(of, map) => self.map(of, map, depth),
            Value::Json(json) => {
                self.may_hide_depth = true;
                of_json(json)
            }
            Value::Bytes(bytes) => Ok(of_string(BASE64_STANDARD.encode(bytes).as_bytes())),
            // JSON has a float as an integer if it is a whole number.
            Value::Float(_) => of_json(to_json(value, 0)?.as_bytes()),
        }
    }

    fn enter(&mut self, depth: usize) -> Result<(), Error> {
        self.depth = self.depth.max(depth);
        match depth {
            ..=MAX_DEPTH => Ok(()),
            _ => Err(Cause::Unsupported("more than 100 levels of nesting").into()),
        }
    }
}

#[inline(always)]
fn is_empty(of: Type, payload: Payload<'_>) -> Result<bool, Error> {
    Ok(match (of, payload) {
        (Type::String, Payload::Bytes(bytes)) => bytes.is_empty(),
        (Type::Int | Type::Bool, Payload::Varint(number)) => number == 0,
        _ => Value::read(of, payload)?.is_empty(),
    })
}

#[inline]
fn of_text(bytes: &[u8]) -> u64 {
    if bytes.is_ascii() { of_string(bytes) } else { of_string(text(bytes).as_bytes()) }
}

/// This fails for CBOR, which a server that stores CBOR can have in place of embedded JSON.
fn of_json(json: &[u8]) -> Result<u64, Error> {
    let unreadable = || Cause::Unsupported("a value that is not JSON or is too deep").into();
    Place::Elsewhere.hash(json).ok_or_else(unreadable)
}
