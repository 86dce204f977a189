//! A transport in front of a fake cluster, which gives it a release and turns its answers about
//! pods into protobuf. It has an encoder of its own, so that a mistake in `informer-protobuf` cannot
//! cancel itself out.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use informer_api::for_fake::Observer;
use informer_api::{RawRequest, RawResponse, Transport};
use informer_core::{Error, async_trait};
use informer_protobuf::MEDIA_TYPE;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::scenario::Format;
use crate::FakeCluster;

/// A field number that no Kubernetes type has.
const UNKNOWN_FIELD: u64 = 999;

#[derive(Clone)]
pub(super) struct Translator {
    pub(super) cluster: FakeCluster,
    pub(super) format: Arc<Mutex<Format>>,
    pub(super) minor_version: Option<u32>,
}

#[async_trait]
impl Transport for Translator {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if let Some(minor) = self.minor_version.filter(|_| request.path() == ["version"]) {
            let info = json!({"gitVersion": format!("v1.{minor}.0")});
            return Ok(RawResponse::new(200, info.to_string()));
        }
        let (format, is_watch) = (*self.format.lock(), request.is_watch());
        if format == Format::Json || !request.accept().starts_with(MEDIA_TYPE) {
            return self.cluster.send(request).await;
        }
        if format == Format::RefusesProtobuf {
            return Ok(RawResponse::new(406, ""));
        }
        let response = self.cluster.send(request).await?;
        if response.status() != 200 {
            return Ok(response);
        }
        let others = response.headers().filter(|(name, _)| *name != "content-type");
        let others: Vec<_> = others.map(|(name, it)| (name.to_owned(), it.to_owned())).collect();
        // Each chunk of the fake is one event, one page, or half a page that a fault has cut.
        let format = self.format.clone();
        let body = response.map_ok(move |chunk: Bytes| {
            let is_newer = *format.lock() == Format::NewerProtobuf;
            match serde_json::from_slice(&chunk) {
                Ok(event) if is_watch => frame(&event, is_newer),
                Ok(page) => body(&page, is_newer),
                Err(_) => b"k8s\0\x0a".to_vec(),
            }
        });
        let response = RawResponse::from_stream(200, body).with_header("content-type", MEDIA_TYPE);
        Ok(others.iter().fold(response, |response, (name, it)| response.with_header(name, it)))
    }

    fn identity(&self) -> Option<String> {
        self.cluster.identity()
    }

    fn observer(&self) -> Option<&dyn Observer> {
        self.cluster.observer()
    }
}

fn frame(event: &Value, is_newer: bool) -> Vec<u8> {
    let object = bytes(2, &bytes(1, &body(&event["object"], is_newer)));
    let event = [field(1, &event["type"]), object].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

/// An object in its envelope.
fn body(object: &Value, is_newer: bool) -> Vec<u8> {
    let type_meta = [field(1, &object["apiVersion"]), field(2, &object["kind"])].concat();
    let raw = message(object["kind"].as_str().unwrap(), object, is_newer);
    [b"k8s\0".to_vec(), bytes(1, &type_meta), bytes(2, &raw)].concat()
}

/// Encodes a JSON object as the message `name`, with the numbers of Kubernetes' `.proto` files.
fn message(name: &str, object: &Value, is_newer: bool) -> Vec<u8> {
    let nested = |number, name, value| bytes(number, &message(name, value, is_newer));
    let map = |number, entries: &Value| {
        let entries = entries.as_object().unwrap().iter();
        let entry = |(key, it): (&String, _)| [bytes(1, key.as_bytes()), field(2, it)].concat();
        entries.flat_map(|it| bytes(number, &entry(it))).collect()
    };
    let members = object.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    let records = members.map(|(member, value)| match (name, member.as_str()) {
        (_, "apiVersion" | "kind") => Vec::new(),
        ("PodList" | "Status", "metadata") => nested(1, "ListMeta", value),
        ("PodList", "items") => {
            value.as_array().unwrap().iter().flat_map(|pod| nested(2, "Pod", pod)).collect()
        }
        ("Pod", "metadata") => nested(1, "ObjectMeta", value),
        ("Pod", "spec") => nested(2, "PodSpec", value),
        ("ObjectMeta", "creationTimestamp") => {
            let time: jiff::Timestamp = value.as_str().unwrap().parse().unwrap();
            bytes(8, &field(1, &time.as_second().into()))
        }
        ("ObjectMeta", "labels") => map(11, value),
        ("ObjectMeta", "annotations") => map(12, value),
        ("ObjectMeta", "name") => field(1, value),
        ("ListMeta", "resourceVersion") | ("Status", "status") => field(2, value),
        ("ListMeta", "continue") | ("ObjectMeta", "namespace") => field(3, value),
        ("Status", "message") => field(3, value),
        ("Status", "reason") | ("PodSpec", "terminationGracePeriodSeconds") => field(4, value),
        ("ObjectMeta", "uid") | ("PodSpec", "activeDeadlineSeconds") => field(5, value),
        ("ObjectMeta", "resourceVersion") | ("Status", "code") => field(6, value),
        // That of a corrupt object is text, so its protobuf is damaged.
        ("ObjectMeta", "generation") => field(7, value),
        ("PodSpec", "priority") => field(25, value),
        _ => panic!("the translator does not know {member} of {name}"),
    });
    // A server writes the records in the order of their numbers, and each starts with its number.
    let mut records: Vec<Vec<u8>> = records.collect();
    records.sort();
    let unknown = (is_newer && name == "PodSpec").then(|| bytes(UNKNOWN_FIELD, b"new"));
    records.into_iter().chain(unknown).flatten().collect()
}

/// A record that holds a string or a number.
fn field(number: u64, value: &Value) -> Vec<u8> {
    match value.as_str() {
        Some(text) => bytes(number, text.as_bytes()),
        None => [varint(number << 3), varint(value.as_u64().unwrap())].concat(),
    }
}

fn bytes(number: u64, payload: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(payload.len() as u64), payload].concat()
}

fn varint(number: u64) -> Vec<u8> {
    match number {
        0..0x80 => vec![number as u8],
        _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
    }
}
