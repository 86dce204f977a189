//! A list or a watch reads the same however it is split, and as serde_json reads it.
#![no_main]

use std::collections::BTreeMap;

use informer_core::Key;
use informer_fuzz::*;
use serde_json::Value;

/// A list adds these two, and a change to them alone is no change.
fn content(mut object: Value) -> Value {
    object.as_object_mut().unwrap().retain(|name, _| name != "kind" && name != "apiVersion");
    without_managed_fields(object)
}

fn listed(body: &[u8]) -> Option<BTreeMap<Key, Value>> {
    let list = plain_json(body)?;
    let is_plain = |(name, value): (&String, &Value)| match &**name {
        "kind" | "apiVersion" => value.is_string() && value != "Status",
        "metadata" => value.as_object().is_some_and(|metadata| {
            metadata
                .iter()
                .all(|(name, value)| value.is_string() && (name != "continue" || value == ""))
        }),
        _ => true,
    };
    let items =
        list["items"].as_array().filter(|_| list.as_object().unwrap().iter().all(is_plain))?;
    items.iter().map(|item| Some((header_of(item)?.key().clone(), content(item.clone())))).collect()
}

fn watched(body: &[u8]) -> Option<BTreeMap<Key, Value>> {
    let mut store = BTreeMap::new();
    for line in body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let event = plain_json(line)?;
        let key = header_of(&event["object"])?.key().clone();
        match event["type"].as_str()? {
            "ADDED" | "MODIFIED" => store.insert(key, content(event["object"].clone())),
            "DELETED" => store.remove(&key),
            _ => return None,
        };
    }
    Some(store)
}

// Three bytes choose the request and the chunks, and the rest is the body.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [request, first, second, body @ ..] = input else { return };
    let answer = if request % 2 == 0 { Answer::List } else { Answer::Watch };
    let whole = run(answer, body, &[usize::MAX]);
    assert_eq!(
        run(answer, body, &[usize::from(*first % 48) + 1, usize::from(*second % 48)]),
        whole
    );
    if let Some(expected) = if answer == Answer::List { listed(body) } else { watched(body) } {
        let stored = whole.store.into_iter().map(|(key, (_, object))| (key, content(object)));
        assert_eq!(stored.collect::<BTreeMap<_, _>>(), expected, "{:?}", whole.events);
    }
});
