//! Serves a fuzzer's bytes to a real informer, and says what serde_json makes of the same bytes.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use informer_api::*;
use informer_core::*;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Which request the bytes answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    List,
    Watch,
}

/// Answers one list and one watch, and after that nothing.
struct Backend {
    answers: [Mutex<Option<RawResponse>>; 2],
}

#[async_trait]
impl Transport for Backend {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        let answer = if request.is_watch() { Answer::Watch } else { Answer::List };
        if request.path() == ["version"] {
            return Ok(RawResponse::new(200, r#"{"gitVersion":"v1.34.0"}"#));
        }
        let Some(response) = self.answers[answer as usize].lock().unwrap().take() else {
            return pending().await;
        };
        Ok(response)
    }
}

/// What an informer made of an answer.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub events: Vec<String>,
    pub store: BTreeMap<Key, (Header, Value)>,
}

/// Runs a future on a paused clock.
pub fn block_on<R>(future: impl Future<Output = R>) -> R {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
    });
    RUNTIME.block_on(future)
}

/// Runs an informer on `bytes`, served in chunks of these lengths over and over.
pub fn run(answer: Answer, bytes: &[u8], lengths: &[usize]) -> Outcome {
    run_as("application/json", answer, bytes, lengths)
}

/// Like [`run`], with this `Content-Type`.
pub fn run_as(content_type: &str, answer: Answer, bytes: &[u8], lengths: &[usize]) -> Outcome {
    let mut rest = Bytes::copy_from_slice(bytes);
    let cut = |length: &usize| (!rest.is_empty()).then(|| rest.split_to(rest.len().min(*length)));
    let chunks: Vec<_> = lengths.iter().cycle().map_while(cut).collect();
    let fuzzed = RawResponse::from_stream(200, stream::iter(chunks).map(Ok));
    let fuzzed = Some(fuzzed.with_header("content-type", content_type));
    let empty = RawResponse::new(200, r#"{"items":[],"metadata":{"resourceVersion":"1"}}"#);
    let answers = if answer == Answer::List { [fuzzed, None] } else { [Some(empty), fuzzed] };
    let backend = Backend { answers: answers.map(Mutex::new) };
    block_on(async {
        let settings = Settings::default().list_mode(ListMode::Paged).seed(1);
        let factory = Factory::from_transport(backend).settings(settings);
        let informer = factory.informer(Resource::<Value>::new("v1", "things"));
        let mut events = informer.events();
        // Paused time moves on only once the informer has nothing left to do.
        tokio::time::sleep(Duration::from_millis(1)).await;
        let show = |event: Event<Value>| match event {
            // The message may quote the first chunk.
            Event::Error(error) => format!("{:?} {:?}", error.kind(), error.key()),
            event => event.to_string(),
        };
        let entry = |o: Object<Value>| (o.key().clone(), (o.header().clone(), Value::clone(&o)));
        let outcome = Outcome {
            events: events.drain().into_iter().map(show).collect(),
            store: informer.store().list().into_iter().map(entry).collect(),
        };
        factory.shutdown().await;
        outcome
    })
}

/// The value, if a server could have written it so: no name is repeated or needlessly escaped.
pub fn plain_json(bytes: &[u8]) -> Option<Value> {
    let value: Value = serde_json::from_slice(bytes).ok()?;
    let colons = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b':').count();
    let escapes =
        bytes.windows(5).any(|w| w.starts_with(br"\u00") && (b'2'..=b'7').contains(&w[4]));
    let escapes = escapes || bytes.windows(2).any(|w| w == br"\/");
    let is_reserved = bytes.windows(12).any(|w| w == b"$serde_json:");
    (!escapes && !is_reserved && colons(bytes) == colons(value.to_string().as_bytes()))
        .then_some(value)
}

/// The header, less its fingerprint, of an object whose metadata is well formed.
pub fn header_of(object: &Value) -> Option<Header> {
    fn text<'a>(map: &'a Value, name: &str) -> Option<&'a str> {
        map.as_object()?.get(name).map_or(Some(""), Value::as_str)
    }
    let metadata = object.get("metadata")?;
    let name = text(metadata, "name").filter(|name| !name.is_empty())?;
    let mut header = Header::new(Key::namespaced(text(metadata, "namespace")?, name))
        .with_uid(text(metadata, "uid")?)
        .with_resource_version(text(metadata, "resourceVersion")?);
    let set = |name| metadata.get(name).filter(|value| !value.is_null());
    if let Some(generation) = set("generation") {
        header = header.with_generation(generation.as_i64()?);
    }
    if let Some(labels) = set("labels") {
        let labels = labels.as_object()?.iter().map(|(name, value)| Some((name, value.as_str()?)));
        header = header.with_labels(labels.collect::<Option<Vec<_>>>()?);
    }
    if let Some(owners) = set("ownerReferences") {
        let owner = |reference: &Value| {
            let [version, kind, name, uid] =
                ["apiVersion", "kind", "name", "uid"].map(|name| text(reference, name));
            let owner = Owner::new(version?, kind?, name?, uid?);
            let controls = reference.get("controller").map_or(Some(false), Value::as_bool)?;
            Some(if controls { owner.controlling() } else { owner })
        };
        header =
            header.with_owners(owners.as_array()?.iter().map(owner).collect::<Option<Vec<_>>>()?);
    }
    if let Some(names) = set("finalizers") {
        let names = names.as_array()?.iter().map(Value::as_str);
        header = header.with_finalizers(names.collect::<Option<Vec<_>>>()?);
    }
    Some(if set("deletionTimestamp").is_some() { header.with_deletion_mark() } else { header })
}

/// The object as it is to be stored. It must have metadata.
pub fn without_managed_fields(mut object: Value) -> Value {
    object["metadata"].as_object_mut().unwrap().remove("managedFields");
    object
}
