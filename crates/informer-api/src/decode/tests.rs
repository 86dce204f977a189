//! Bodies as servers write them, split anywhere, and bodies that no server should write.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use informer_core::{Error, ErrorKind, Header, Item, ListPart, WatchEvent};
use proptest::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Decoder, Reading};
use crate::Limits;
use crate::transport::Body;

fn reading<T: DeserializeOwned + 'static>() -> Reading<T> {
    let decoder = Decoder::serde();
    Reading {
        decoder,
        keep_managed_fields: false,
        logical_clusters: false,
        has_protobuf: false,
        limits: Limits::default(),
        resource_hash: 0,
    }
}

fn body(text: impl AsRef<[u8]>, chunk: usize) -> Body {
    let chunks: Vec<_> = text.as_ref().chunks(chunk).map(Bytes::copy_from_slice).map(Ok).collect();
    stream::iter(chunks).boxed()
}

fn all<S: Stream>(stream: S) -> Vec<S::Item> {
    stream.collect().now_or_never().expect("the stream waits for more")
}

fn show_item(item: Item<Value>) -> String {
    item.decode().map_or_else(|error| format!("{error:?}"), |object| object.to_string())
}

fn listed(text: impl AsRef<[u8]>, chunk: usize) -> Vec<String> {
    let show = |part: Result<_, Error>| match part {
        Ok(ListPart::Item(item)) => show_item(item),
        Ok(ListPart::End { resource_version, next_page, .. }) => {
            format!("end {resource_version} {next_page:?}")
        }
        Ok(other) => format!("{other:?}"),
        Err(error) => format!("{error:?}"),
    };
    all(super::list(body(text, chunk), Arc::new(reading())).map(show))
}

fn watched(text: impl AsRef<[u8]>, chunk: usize) -> Vec<String> {
    let show = |event: Result<_, Error>| match event {
        Ok(WatchEvent::Added(item) | WatchEvent::Modified(item)) => show_item(item),
        Ok(WatchEvent::Deleted(item)) => format!("deleted {}", item.header().key()),
        Ok(other) => format!("{other:?}"),
        Err(error) => format!("{error:?}"),
    };
    all(super::events(body(text, chunk), Arc::new(reading())).map(show))
}

fn added<T: Send + 'static>(object: &str, reading: Reading<T>) -> Item<T> {
    let line = format!("{{\"type\":\"ADDED\",\"object\":{object}}}\n");
    match all(super::events(body(line, 4096), Arc::new(reading))).remove(0) {
        Ok(WatchEvent::Added(item)) => item,
        other => panic!("not an addition: {:?}", other.err()),
    }
}

fn first_listed(list: &str) -> Item<Value> {
    match all(super::list(body(list, 7), Arc::new(reading()))).remove(0) {
        Ok(ListPart::Item(item)) => item,
        other => panic!("not an item: {other:?}"),
    }
}

const A: &str = r#"{"metadata":{"name":"a"}}"#;

#[test]
fn an_object_looks_the_same_in_a_list_and_in_a_watch() {
    let rest = r#""metadata":{"name":"a","resourceVersion":"3"},"data":{"k":"v w"}"#;
    let list = format!(r#"{{"kind":"ConfigMapList","apiVersion":"v1","items":[{{{rest}}}]}}"#);
    let indented = list.replace('{', "{\n  ").replace(':', ": ");
    for list in [list, indented] {
        let watch = format!(r#"{{"apiVersion":"v1",{rest},"kind":"ConfigMap"}}"#);
        assert_eq!(
            first_listed(&list).decode().unwrap(),
            added(&watch, reading()).decode().unwrap()
        );
    }
}

#[test]
fn the_fingerprint_follows_the_content() {
    let fingerprint = |object: &str| added::<Value>(object, reading()).header().fingerprint();
    let objects = [
        r#"{"metadata":{"name":"a"},"x":1,"y":2}"#,
        r#"{"metadata":{"name":"a"},"x":2,"y":1}"#,
        r#"{"metadata":{"name":"a","x":1},"y":2}"#,
    ];
    let [a, b, c] = objects.map(fingerprint);
    assert!(a != b && b != c && a != c);
}

#[test]
fn a_custom_resource_list_has_its_metadata_last() {
    let list = format!(
        r#"{{"items":[{A}],"kind":"WidgetList","metadata":{{"continue":"","resourceVersion":"9"}}}}"#
    );
    assert_eq!(listed(list, 3), [A, r#"end 9 Some("")"#]);
}

#[test]
fn null_or_missing_items_are_an_empty_list() {
    for items in [r#""items":null,"#, r#""items":[],"#, r#""items" : [ ] ,"#, ""] {
        let list = format!(r#"{{"kind":"PodList",{items}"metadata":{{"resourceVersion":"1"}}}}"#);
        assert_eq!(listed(list, 1), ["end 1 None"]);
    }
}

#[test]
fn another_document_is_never_taken_for_an_empty_list() {
    for (text, error) in [
        ("", "Transport: the answer was cut short"),
        ("{}", "Undecodable: the server sent malformed JSON"),
        (r#"{"error":"login"}"#, "Undecodable: the answer is not a list"),
        (
            r#"{"kind":"Pod","metadata":{"resourceVersion":"1"}}"#,
            "Undecodable: the answer is not a list",
        ),
        (r#"{"kind":"PodList","items":{}}"#, "Undecodable: the server sent malformed JSON"),
        (r#"{"items":[]}{"items":[]}"#, "Undecodable: the server sent malformed JSON"),
        (r#"{"kind":"Status","message":"no","code":403}"#, "Refused: no (HTTP 403)"),
        ("<p>Log in</p>", "Undecodable: the answer is not JSON: <p>Log in</p> (HTTP 200)"),
    ] {
        assert_eq!(listed(text, 100), [error]);
    }
}

#[test]
fn a_list_cut_anywhere_has_no_end() {
    let list = format!(r#"{{"metadata":{{"resourceVersion":"1"}},"items":[{A},{A}]}}"#);
    for length in 0..list.len() {
        let parts = listed(&list[..length], 5);
        assert_eq!(parts.last().unwrap(), "Transport: the answer was cut short", "{length}");
    }
}

#[test]
fn an_entry_without_a_name_is_skipped_and_the_rest_arrive() {
    let skipped = "Skipped(Undecodable: an object has no metadata.name)";
    assert_eq!(
        listed(format!(r#"{{"items":[null,{A},{{}},7]}}"#), 2),
        [skipped, A, skipped, skipped, "end  None"]
    );
}

#[test]
fn events_split_at_every_byte_arrive_whole() {
    let object = r#"{"data":"é\"}\\\n😀","metadata":{"name":"a"}}"#;
    let text = format!(
        "{{\"type\":\"MODIFIED\",\"object\":{object}}}\n{{\"object\":{A},\"type\":\"DELETED\"}}"
    );
    for chunk in 1..=text.len() {
        assert_eq!(watched(&text, chunk), [object, "deleted a"]);
    }
}

#[test]
fn a_six_megabyte_event_arrives() {
    let object = json!({"data": "\u{1}".repeat(1 << 20), "metadata": {"name": "a"}});
    assert_eq!(
        watched(json!({"type": "ADDED", "object": object}).to_string(), 16384),
        [object.to_string()]
    );
}

#[test]
fn an_event_cut_in_half_is_a_transport_error() {
    let line = format!("{{\"type\":\"ADDED\",\"object\":{A}}}\n");
    assert_eq!(
        watched(format!("{line}{}", &line[..20]), 9),
        [A, "Transport: the answer was cut short"]
    );
}

#[test]
fn a_damaged_line_fails_at_once_though_the_stream_stays_open() {
    let open = body("{\"type\":\"ADDED\",\"object\":{\n", 4).chain(stream::pending()).boxed();
    let events = all(super::events::<Value>(open, Arc::new(reading())));
    assert_eq!(format!("{events:?}"), "[Err(Undecodable: the server sent malformed JSON)]");
}

#[test]
fn an_endless_line_meets_the_limit() {
    for (start, filler) in [("{\"a\":\"", "x"), ("{\"a\":", "["), ("", " ")] {
        let filler = Bytes::from(filler.repeat(100));
        let endless = body(start, 9).chain(stream::repeat(filler).map(Ok)).boxed();
        let reading =
            Reading::<Value> { limits: Limits::default().with_object_size(1000), ..reading() };
        let error = all(super::events(endless, Arc::new(reading))).remove(0).unwrap_err();
        assert!(error.message().contains("limit of 1000 bytes"), "{error}");
    }
}

fn nested(levels: usize) -> String {
    format!("{}0{}", r#"{"x":"#.repeat(levels), "}".repeat(levels))
}

fn of_depth(depth: usize) -> String {
    format!(r#"{{"metadata":{{"name":"a"}},"x":{}}}"#, nested(depth - 1))
}

#[test]
fn a_value_as_deep_as_the_limit_is_safe_to_use_on_a_default_stack() {
    let work = || {
        for depth in [32, 33, 128, 500] {
            let value =
                Value::clone(&added::<Value>(&of_depth(depth), reading()).decode().unwrap());
            assert_eq!(value.to_string(), of_depth(depth));
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

#[test]
fn nesting_past_the_limit_is_that_objects_error_unless_the_type_skips_it() {
    for depth in [501, 99_999] {
        let error = added::<Value>(&of_depth(depth), reading()).decode().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Undecodable);
        let fault = format!("a: it nests {depth} deep, past the limit of 500;");
        assert!(error.to_string().starts_with(&fault), "{error}");
        added::<crate::Metadata>(&of_depth(depth), reading()).decode().unwrap();
    }
}

/// With serde_json's feature `raw_value`, which any crate of a program can turn on, a `Value`
/// parses the text under this name as JSON. That nests without the scan seeing it.
#[test]
fn json_hidden_in_a_string_is_that_objects_error() {
    for name in ["$serde_json::private::RawValue", r"\u0024serde_json::\u0070rivate::RawValue"] {
        let hidden = format!(r#"{{"{name}" : "[[1]]"}}"#);
        let object = format!(r#"{{"metadata":{{"name":"a"}},"x":{hidden}}}"#);
        let error = added::<Value>(&object, reading()).decode().unwrap_err();
        assert_eq!(error.to_string(), "a: it has a member whose name serde_json reserves");
        let status = format!(r#"{{"kind":"Status","details":{hidden}}}"#);
        assert_eq!(listed(status, 9), ["Undecodable: the server sent malformed JSON"]);
        let quoting = json!({"metadata": {"name": "a"}, "x": [hidden, name]}).to_string();
        assert_eq!(show_item(added(&quoting, reading())), quoting);
    }
}

#[test]
fn managed_fields_count_as_depth_only_if_they_are_kept() {
    let object = format!(r#"{{"metadata":{{"name":"a","managedFields":{}}}}}"#, nested(498));
    assert_eq!(show_item(added(&object, reading())), A);
    let kept = added::<Value>(&object, Reading { keep_managed_fields: true, ..reading() });
    assert!(kept.decode().unwrap()["metadata"]["managedFields"].is_object());
    let deeper = object.replace('0', "[]");
    assert_eq!(show_item(added(&deeper, reading())), A);
}

#[test]
fn a_raised_limit_decodes_the_deepest_object_that_a_server_stores() {
    let count = |value: Value| std::iter::successors(Some(&value), |value| value.get("x")).count();
    let reading = |decoder| {
        let limits = Limits::default().with_depth(10_000);
        Reading { decoder, limits, ..reading::<usize>() }
    };
    let deepest = of_depth(10_000);
    assert_eq!(*added(&deepest, reading(Decoder::serde().map(count))).decode().unwrap(), 10_001);
    let panics = reading(Decoder::serde().map(|_: Value| panic!("no")));
    assert_eq!(added(&deepest, panics).decode().unwrap_err().kind(), ErrorKind::Panicked);
}

#[test]
fn bookmarks_errors_and_statuses_are_not_decoded_as_objects() {
    let bookmark = r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"8"},"spec":{"containers":null}}}"#;
    let end =
        bookmark.replace(r#""8""#, r#""9","annotations":{"k8s.io/initial-events-end":"true"}"#);
    let expired = r#"{"type":"ERROR","object":{"kind":"Status","message":"too old","code":410}}"#;
    let events = watched(format!("{bookmark}\r\n\n{end}\n{expired}\n"), 50);
    assert_eq!(events, [r#"Bookmark("8")"#, r#"ListEnd("9")"#, "Expired: too old (HTTP 410)"]);
    let indented = "{\n  \"kind\": \"Status\",\n  \"message\": \"no way\",\n  \"code\": 403\n}";
    assert_eq!(watched(indented, 1), ["Refused: no way (HTTP 403)"]);
    assert_eq!(watched(r#"{"type":"MOVED"}"#, 9), ["Undecodable: a watch event has no known type"]);
}

#[test]
fn managed_fields_are_cut_wherever_they_stand_unless_kept() {
    let cut = r#""managedFields" : [{"a":"},"}]"#;
    for metadata in [format!(r#"{cut} , "name":"a""#), format!(r#""name":"a" , {cut}"#)] {
        let object = format!(r#"{{"metadata":{{{metadata}}}}}"#);
        assert_eq!(show_item(added(&object, reading())), A);
        let kept = added::<Value>(&object, Reading { keep_managed_fields: true, ..reading() });
        assert_eq!(kept.decode().unwrap()["metadata"]["managedFields"], json!([{"a": "},"}]));
    }
}

#[test]
fn the_header_is_read_without_the_type() {
    let object = json!({"metadata": {
        "name": "w\"é", "namespace": "shop", "uid": "u", "resourceVersion": "7", "generation": 2,
        "labels": {"b": "2", "a": "1"}, "deletionTimestamp": "2026-01-01T00:00:00Z",
        "annotations": {"kcp.io/cluster": "east"}, "finalizers": ["z", "a"],
        "ownerReferences": [{"apiVersion": "v1", "kind": "K", "name": "o", "uid": "ou", "controller": true}],
    }});
    let item = added::<u8>(&object.to_string(), Reading { logical_clusters: true, ..reading() });
    let expected = Header::new("east|shop/w\"é")
        .with_uid("u")
        .with_resource_version("7")
        .with_generation(2)
        .with_labels([("a", "1"), ("b", "2")])
        .with_owners([informer_core::Owner::new("v1", "K", "o", "ou").controlling()])
        .with_finalizers(["z", "a"])
        .with_deletion_mark()
        .with_fingerprint(item.header().fingerprint().unwrap());
    assert_eq!(item.header(), &expected);
}

#[test]
fn a_malformed_header_field_is_that_objects_error_and_keeps_its_version() {
    let item = added::<Value>(
        r#"{"metadata":{"name":"a","labels":{"x":1},"resourceVersion":"4"}}"#,
        reading(),
    );
    assert_eq!(item.header().resource_version(), Some("4"));
    assert_eq!(item.decode().unwrap_err().to_string(), "a: metadata.labels is malformed");
}

#[test]
fn a_decode_error_names_the_field_but_never_the_value() {
    #[derive(Deserialize)]
    enum Mode {
        On,
    }
    #[derive(Deserialize)]
    #[expect(dead_code, reason = "only decoded")]
    struct Typed {
        data: BTreeMap<String, u32>,
        mode: Option<Mode>,
        address: Option<std::net::IpAddr>,
    }
    for (member, reason) in [
        (
            r#""data":{"pin":"hunter2, expected x"}"#,
            "Typed at data.pin: invalid type, expected u32",
        ),
        (r#""mode":"hunter2""#, "Typed at mode: unknown variant, expected `On`"),
        (r#""address":"hunter2""#, "Typed at address: the type refused the value"),
        (r#""other":"hunter2""#, "Typed: missing field `data`"),
    ] {
        let object = format!(r#"{{"metadata":{{"name":"a"}},{member}}}"#);
        let error = added::<Typed>(&object, reading()).decode().unwrap_err();
        assert!(error.message().ends_with(reason), "{error}");
        assert!(std::error::Error::source(&error).is_none());
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = r#"[a"\\{}\[\],: \né]{0,40}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn framing_agrees_with_serde_json(spec in any_json(), cut in any_json(), chunk in 1..90usize, indent: bool) {
        let write = |value: Value| if indent { format!("{value:#}") } else { value.to_string() };
        let sent = json!({"metadata": {"managedFields": cut, "name": "a"}, "spec": spec});
        let kept = json!({"metadata": {"name": "a"}, "spec": spec}).to_string();
        let list = write(json!({"extra": cut, "items": [sent, sent]}));
        prop_assert_eq!(listed(list, chunk), [&kept, &kept, "end  None"]);
        let event = write(json!({"type": "ADDED", "object": sent}));
        prop_assert_eq!(watched(format!("{event}\n{event}\n"), chunk), [&*kept, &kept]);
    }

    #[test]
    fn damage_never_panics_and_does_not_depend_on_chunking(
        edits in prop::collection::vec((0..90usize, prop::sample::select(&b"{}[]\",:\\\n \xff0"[..])), 1..4),
        chunk in 1..30usize,
    ) {
        let object = r#"{"metadata":{"name":"a","managedFields":[1],"labels":{"a":"b"}},"x":"y"}"#;
        let mut list = format!(r#"{{"items":[{object}],"kind":"AList"}}"#).into_bytes();
        let mut event = format!("{{\"n\":10,\"type\":\"ADDED\",\"object\":{object}}}\n").into_bytes();
        for (at, byte) in edits {
            (list[at], event[at]) = (byte, byte);
        }
        prop_assert_eq!(listed(&list, chunk), listed(&list, 1000));
        prop_assert_eq!(watched(&event, chunk), watched(&event, 1000));
    }
}
