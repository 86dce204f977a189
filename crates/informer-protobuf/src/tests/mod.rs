//! The tests write protobuf by hand, with the field numbers of Kubernetes' `.proto` files. Those in
//! the workspace's `tests/` compare both formats on a real server.

mod bodies;
mod generated;
mod values;

use serde::Deserialize;
use serde_json::Value;

use crate::wire::push_varint;
use crate::{Error, Kind, Object, Unchecked, fingerprint_of_json};

/// A record that holds a string, bytes or a message.
fn bytes(number: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    push_varint(&mut out, u64::from(number) << 3 | 2);
    push_varint(&mut out, payload.as_ref().len() as u64);
    out.extend(payload.as_ref());
    out
}

fn message<const N: usize>(number: u32, records: [Vec<u8>; N]) -> Vec<u8> {
    bytes(number, records.concat())
}

fn int(number: u32, value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    push_varint(&mut out, u64::from(number) << 3);
    push_varint(&mut out, value as u64);
    out
}

fn float(number: u32, value: f64) -> Vec<u8> {
    let mut out = Vec::new();
    push_varint(&mut out, u64::from(number) << 3 | 1);
    out.extend(value.to_le_bytes());
    out
}

/// One entry of a map.
fn entry(number: u32, key: &str, value: impl AsRef<[u8]>) -> Vec<u8> {
    message(number, [bytes(1, key), bytes(2, value)])
}

/// `kind` is of the form `apps/v1 Deployment`.
fn unchecked(kind: &str, records: &[Vec<u8>]) -> Unchecked {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    Unchecked::new(Kind::find(api_version, kind).unwrap(), records.concat().into())
}

fn check(kind: &str, records: &[Vec<u8>]) -> Result<Object, Error> {
    unchecked(kind, records).check(34)
}

/// The object's value, once it is known that its JSON text has the same value and fingerprint.
#[track_caller]
fn value_of(object: &Object) -> Value {
    let (value, json) = (Value::deserialize(object).unwrap(), object.to_json().unwrap());
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), value);
    assert_eq!(fingerprint_of_json(json.as_bytes()), Some(object.fingerprint()), "{json}");
    value
}

#[track_caller]
fn read(kind: &str, records: &[Vec<u8>]) -> Value {
    value_of(&check(kind, records).unwrap())
}
