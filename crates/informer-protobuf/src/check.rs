//! One pass over a whole object, which finds unknown fields and damage, and hashes the content.

use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Cause, Error, damaged};
use crate::table::Shape;
use crate::value::{Members, Value, element, entry};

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

pub(crate) fn check(value: Value<'_>, minor_version: u16) -> Result<Summary, Error> {
    let mut checker = Checker { summary: Summary::default(), minor_version };
    checker.value(value, 0)?;
    Ok(checker.summary)
}

struct Checker {
    summary: Summary,
    minor_version: u16,
}

impl Checker {
    #[inline(always)]
    fn value(&mut self, value: Value<'_>, depth: usize) -> Result<(), Error> {
        match value {
            Value::Null => self.mix(0),
            Value::Bool(value) => self.mix(value.into()),
            Value::Int(number) => self.mix(number as u64),
            Value::Text(bytes) | Value::Bytes(bytes) => self.mix_bytes(bytes),
            Value::Time(time) => {
                self.mix(time.seconds as u64);
                self.mix(time.micros.unwrap_or(0) as u64);
            }
            Value::Float(number) if number.is_finite() => self.mix(number.to_bits()),
            Value::Float(_) => return Err(damaged("a number is not finite")),
            Value::Json(json) => self.json(json)?,
            Value::Object(..) | Value::List(..) | Value::Map(..) => self.level(value, depth + 1)?,
        }
        Ok(())
    }

    fn level(&mut self, value: Value<'_>, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(Cause::Unsupported("more than 100 levels of nesting").into());
        }
        self.summary.depth = self.summary.depth.max(depth);
        match value {
            Value::Object(message, records) => {
                let mut members = Members::new(message, records, self.minor_version);
                while let Some((field, value)) = members.next()? {
                    // Whether an unset field is `null` or left out depends on the server's version,
                    // and an upgrade of the server is no change of the object.
                    if !matches!(value, Value::Null) {
                        self.mix(field.number.into());
                        self.value(value, depth - usize::from(field.shape == Shape::Inline))?;
                    }
                }
            }
            Value::List(of, mut list) => {
                while let Some(value) = element(of, &mut list)? {
                    self.value(value, depth)?;
                }
            }
            Value::Map(of, mut map) => {
                while let Some((key, value)) = entry(of, &mut map)? {
                    self.summary.may_hide_depth |= key.starts_with(b"$serde_json::private::");
                    self.mix_bytes(key);
                    self.value(value, depth)?;
                }
            }
            _ => {}
        }
        // Marks the end of the level, so that moving a value out of it changes the hash.
        self.mix(u64::MAX - 1);
        Ok(())
    }

    fn json(&mut self, json: &[u8]) -> Result<(), Error> {
        // A server that stores CBOR can have that here. Skipping takes no stack in serde_json.
        if !str::from_utf8(json).is_ok_and(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
        {
            return Err(Cause::Unsupported("an embedded value that is not JSON").into());
        }
        self.summary.may_hide_depth = true;
        self.mix_bytes(json);
        Ok(())
    }

    /// Each step is reversible, so two objects that differ in one number never have the same hash.
    #[inline(always)]
    fn mix(&mut self, number: u64) {
        let mixed = (self.summary.fingerprint ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.summary.fingerprint = (mixed ^ (mixed >> 32)).wrapping_add(1);
    }

    #[inline(always)]
    fn mix_bytes(&mut self, bytes: &[u8]) {
        self.mix(xxh3_64(bytes));
    }
}
