//! A list or a watch in protobuf reads the same however it is split. An object that passes the check
//! has the value and the fingerprint of its JSON.
#![no_main]

use bytes::Bytes;
use informer_fuzz::*;
use informer_protobuf::{Kind, MEDIA_TYPE, Unchecked, fingerprint_of_json};
use serde::Deserialize;
use serde_json::Value;

/// Between them, these have every type of field.
const KINDS: [(&str, &str); 5] = [
    ("v1", "Pod"),
    ("v1", "Secret"),
    ("apps/v1", "StatefulSet"),
    ("events.k8s.io/v1", "Event"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

fn object(kind: u8, minor_version: u8, message: &[u8]) {
    let (api_version, kind) = KINDS[usize::from(kind) % KINDS.len()];
    let kind = Kind::find(api_version, kind).unwrap();
    let unchecked = Unchecked::new(kind, Bytes::copy_from_slice(message));
    let Ok(object) = unchecked.clone().check(minor_version.into()) else { return };
    let stripped = unchecked.without_managed_fields().unwrap().check(minor_version.into());
    assert_eq!(stripped.unwrap().fingerprint(), object.fingerprint());
    let json = object.to_json().unwrap();
    // Embedded JSON may be too deep for serde_json, and is then read through the text anyway.
    let Ok(expected) = serde_json::from_str::<Value>(&json) else {
        return assert_eq!(object.depth(), None, "{json}");
    };
    assert_eq!(Value::deserialize(&object).unwrap(), expected);
    assert_eq!(fingerprint_of_json(json.as_bytes()), Some(object.fingerprint()), "{json}");
}

// The first byte chooses a list, a watch or one object. The next two choose the chunks, or the
// object's kind and the server's version.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [request, first, second, body @ ..] = input else { return };
    let answer = match request % 4 {
        0 => Answer::List,
        1 => Answer::Watch,
        _ => return object(*first, *second, body),
    };
    let lengths = [usize::from(*first % 48) + 1, usize::from(*second % 48)];
    assert_eq!(
        run_as(MEDIA_TYPE, answer, body, &lengths),
        run_as(MEDIA_TYPE, answer, body, &[usize::MAX])
    );
});
