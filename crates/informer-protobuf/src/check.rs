//! One pass over a whole object, which finds unknown fields and damage, and hashes the content.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Cause, Error};
use crate::fingerprint::{
    EMPTY_LIST, NULL, Place, of_bool, of_number, of_string, with_element, with_member,
};
use crate::json::to_json;
use crate::table::{Message, Shape};
use crate::value::{Members, Value, element, entry, text};
use crate::wire::Records;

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
    /// `depth` is that of the object or list that holds the value.
    #[inline(always)]
    fn value(&mut self, value: Value<'_>, place: Place, depth: usize) -> Result<u64, Error> {
        match value {
            Value::Text(bytes) => Ok(of_text(bytes)),
            Value::Int(number) => Ok(of_number(number as u64)),
            Value::Bool(value) => Ok(of_bool(value)),
            Value::Object(message, records) => self.object(message, records, place, depth + 1),
            _ => self.other_value(value, depth + 1),
        }
    }

    fn object(
        &mut self,
        message: &'static Message,
        records: Records<'_>,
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
        // The server's version decides only which members are `null`, and those do not count.
        let mut members = Members::new(message, records, 0);
        while let Some((field, value)) = members.next()? {
            if field.shape == Shape::Inline {
                hash = hash.wrapping_add(self.value(value, Place::Elsewhere, depth - 1)?);
                continue;
            }
            let place = place.of_member(field.name_hash);
            let value = self.value(value, place.unwrap_or(Place::Elsewhere), depth)?;
            if place.is_some() {
                hash = with_member(hash, field.name_hash, value);
            }
        }
        Ok(hash)
    }

    fn other_value(&mut self, value: Value<'_>, depth: usize) -> Result<u64, Error> {
        match value {
            Value::Null => Ok(NULL),
            Value::Time(time) => Ok(of_string(time.to_rfc3339().as_bytes())),
            Value::List(of, mut list) => {
                self.enter(depth)?;
                let mut hash = EMPTY_LIST;
                while let Some(value) = element(of, &mut list)? {
                    hash = with_element(hash, self.value(value, Place::Elsewhere, depth)?);
                }
                Ok(hash)
            }
            Value::Map(of, mut map) => {
                self.enter(depth)?;
                let mut hash = 0;
                while let Some((key, value)) = entry(of, &mut map)? {
                    // Under such a key, a `serde_json::Value` parses a string as more JSON.
                    self.may_hide_depth |= key.starts_with(b"$serde_json::private::");
                    let value = self.value(value, Place::Elsewhere, depth)?;
                    hash = with_member(hash, of_text(key), value);
                }
                Ok(hash)
            }
            Value::Json(json) => {
                self.may_hide_depth = true;
                of_json(json)
            }
            Value::Bytes(bytes) => Ok(of_string(BASE64_STANDARD.encode(bytes).as_bytes())),
            // A float, which JSON has as an integer if it is a whole number.
            _ => of_json(to_json(value, 0)?.as_bytes()),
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

#[inline]
fn of_text(bytes: &[u8]) -> u64 {
    if bytes.is_ascii() { of_string(bytes) } else { of_string(text(bytes).as_bytes()) }
}

/// This fails for CBOR, which a server that stores CBOR can have in place of embedded JSON.
fn of_json(json: &[u8]) -> Result<u64, Error> {
    let unreadable = || Cause::Unsupported("a value that is not JSON or is too deep").into();
    Place::Elsewhere.hash(json).ok_or_else(unreadable)
}
