//! Whole bodies: one object, a list, and a watch's frames.

use bytes::Bytes;

use super::*;
use crate::{ListEnd, ListReader, WatchFrame};

fn body(kind: &str, raw: &[u8]) -> Vec<u8> {
    let type_meta = message(1, [bytes(1, "v1"), bytes(2, kind)]);
    [b"k8s\0".to_vec(), type_meta, bytes(2, raw), bytes(3, ""), bytes(4, "")].concat()
}

fn named(name: &str) -> Vec<u8> {
    message(1, [bytes(1, name)])
}

fn name(object: Unchecked) -> Result<Value, Error> {
    Ok(value_of(&object.check(34)?)["metadata"]["name"].take())
}

fn list(names: &[&str]) -> Vec<u8> {
    let metadata = message(1, [bytes(1, ""), bytes(2, "7"), bytes(3, "next"), int(4, 20)]);
    let items = names.iter().flat_map(|name| bytes(2, named(name)));
    body("PodList", &metadata.into_iter().chain(items).collect::<Vec<_>>())
}

/// Reads a list, and shows the reader as few bytes as it needs to tell each piece's length.
fn read_list(mut body: &[u8]) -> Result<(Vec<Value>, Option<ListEnd>), Error> {
    let (mut reader, mut names) = (ListReader::new(), Vec::new());
    loop {
        let mut lengths = (1..=body.len().min(20)).map(|shown| reader.next_length(&body[..shown]));
        let length = lengths.find_map(Result::transpose).transpose()?;
        let Some(piece) = length.and_then(|length| body.split_off(..length)) else {
            return Ok((names, reader.finish()));
        };
        names.extend(reader.read(&Bytes::copy_from_slice(piece))?.map(name).transpose()?);
    }
}

#[test]
fn a_list_gives_its_items_and_then_its_version_and_token() {
    let long = "n".repeat(20_000);
    for names in [&[][..], &["a", &long, "c"]] {
        let (read, end) = read_list(&list(names)).unwrap();
        assert_eq!(read, names);
        assert_eq!(end, Some(ListEnd { resource_version: "7".into(), next_page: "next".into() }));
    }
}

#[test]
fn a_list_that_is_cut_before_its_last_item_ends_has_no_end() {
    let whole = list(&["a", "b"]);
    // The last four bytes are the envelope's two empty fields.
    for length in 0..whole.len() - 4 {
        assert_eq!(read_list(&whole[..length]).unwrap().1, None, "cut at {length}");
    }
}

#[test]
fn a_list_with_a_wrong_length_never_ends_with_an_item_missing() {
    let whole = list(&["a", "b"]);
    let at = whole.windows(4).position(|bytes| bytes == b"List").unwrap() + 5;
    for length in 0..128 {
        let mut changed = whole.clone();
        changed[at] = length;
        if let Ok((names, Some(_))) = read_list(&changed) {
            assert_eq!(names, ["a", "b"], "with the length {length}");
        }
    }
}

#[test]
fn another_document_is_never_taken_for_an_empty_list() {
    assert!(read_list(b"<html>Log in</html>").unwrap_err().is_damage());
    for kind in ["Pod", "Status", "NewList"] {
        let error = read_list(&body(kind, &[])).unwrap_err();
        assert_eq!(error.to_string(), "the protobuf schema table lacks this kind");
    }
}

#[test]
fn a_watch_frame_has_a_length_a_type_and_an_object() {
    let event = [bytes(1, "ADDED"), message(2, [bytes(1, body("Pod", &named("a")))])].concat();
    let frame = Bytes::from([&(event.len() as u32).to_be_bytes()[..], &event].concat());
    assert_eq!(WatchFrame::length(&frame[..3]), None);
    assert_eq!(WatchFrame::length(&frame[..4]), Some(frame.len()));
    let WatchFrame { event_type, object } = WatchFrame::parse(&frame).unwrap();
    assert_eq!((&event_type[..], name(object).unwrap()), (&b"ADDED"[..], "a".into()));
    for length in 0..frame.len() {
        assert!(WatchFrame::parse(&frame.slice(..length)).unwrap_err().is_damage());
    }
}
