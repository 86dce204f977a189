//! gzip bodies of several members, as a streaming list is from Kubernetes 1.37.

use std::io::Write as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use flate2::write::GzEncoder;
use futures_util::{FutureExt as _, StreamExt as _, TryStreamExt as _, stream};
use informer_api::{Limits, Resource};
use informer_core::ErrorKind;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::server::{Server, answer};
use super::{get, until};
use crate::HttpVersion;
use crate::transport::gzip::decompress;

const GZIP: &[(&str, &str)] = &[("content-encoding", "gzip")];

fn encoder() -> GzEncoder<Vec<u8>> {
    GzEncoder::new(Vec::new(), Default::default())
}

fn member(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = encoder();
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// All that comes out of these chunks, and the error after it if there is one.
async fn content<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, Option<String>) {
    let chunks = stream::iter(chunks).map(|chunk| Ok(Bytes::copy_from_slice(chunk)));
    let mut content = Vec::new();
    let end = decompress(chunks, str::to_owned)
        .map_ok(|piece| content.extend(piece))
        .try_collect::<()>()
        .await;
    (content, end.err())
}

#[tokio::test]
async fn members_may_be_split_anywhere() {
    let mut named =
        flate2::GzBuilder::new().filename("f").extra([1]).write(Vec::new(), Default::default());
    named.write_all(b"two").unwrap();
    let body = [member("one"), member(""), named.finish().unwrap(), member("three")].concat();
    let expected = (b"onetwothree".to_vec(), None);
    for at in 0..=body.len() {
        assert_eq!(content([&body[..at], &[], &body[at..]]).await, expected, "{at}");
    }
    assert_eq!(content(body.chunks(1)).await, expected);
    assert_eq!(content([]).await, (Vec::new(), None));
}

#[tokio::test]
async fn a_cut_member_a_bad_trailer_and_other_bytes_are_errors_after_the_good_members() {
    let (first, second) = (member("one"), member("two"));
    for length in 1..second.len() {
        let (content, error) = content([&first, &second[..length]]).await;
        assert!(content.starts_with(b"one"));
        assert_eq!(error.unwrap(), "its gzip data is incomplete", "{length}");
    }
    let mut bodies = vec![b"{}\n".to_vec()];
    for at in second.len() - 8..second.len() {
        bodies.push(second.clone());
        bodies.last_mut().unwrap()[at] ^= 1;
    }
    for body in bodies {
        let expected = (b"one".to_vec(), Some("its gzip data is damaged".to_owned()));
        assert_eq!(content([&*[&first[..], &body].concat()]).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_flushed_comes_in_small_pieces_without_waiting_for_more() {
    for size in [1, (32 << 10) - 1, 32 << 10, (32 << 10) + 1, 64 << 10, 1 << 20] {
        let mut unfinished = encoder();
        unfinished.write_all(&vec![b'x'; size]).unwrap();
        unfinished.flush().unwrap();
        for chunk in [unfinished.get_ref().clone(), member(vec![b'x'; size])] {
            let chunks = stream::iter([Ok(chunk.into())]).chain(stream::pending());
            let idle = tokio::time::sleep(std::time::Duration::from_secs(1));
            let pieces = decompress(chunks, str::to_owned).take_until(idle);
            let sizes: Vec<_> = pieces.map_ok(|piece| piece.len()).try_collect().await.unwrap();
            assert_eq!(sizes.iter().sum::<usize>(), size);
            assert!(sizes.iter().all(|size| (1..=32 << 10).contains(size)), "{sizes:?}");
        }
    }
}

#[tokio::test]
async fn a_long_run_of_empty_members_lets_other_tasks_run() {
    let empty = member("");
    for chunks in [vec![empty.repeat(1000)], vec![empty; 1000]] {
        let chunks = stream::iter(chunks).map(|chunk| Ok(chunk.into()));
        let mut pieces = Box::pin(decompress(chunks, str::to_owned));
        assert_eq!(pieces.next().now_or_never(), None);
        assert_eq!(pieces.next().await, None);
    }
}

fn event(kind: &str, metadata: Value) -> Bytes {
    member(format!("{}\n", json!({"type": kind, "object": {"metadata": metadata}}))).into()
}

#[tokio::test]
async fn a_streaming_list_of_many_members_syncs_and_goes_on_watching_with_one_request() {
    for version in [HttpVersion::Negotiated, HttpVersion::Http1Only] {
        let server = Server::https().await;
        let (sender, receiver) = mpsc::unbounded_channel();
        let receiver = Mutex::new(Some(receiver));
        server.answer(move |_| {
            let mut receiver = receiver.lock().take().expect("there is only one request");
            let members = stream::poll_fn(move |context| receiver.poll_recv(context));
            answer(200, GZIP, "").map(|_| members.boxed())
        });
        let add = |n: usize| {
            let metadata = json!({"name": format!("n{n}"), "resourceVersion": n.to_string()});
            sender.send(event("ADDED", metadata)).unwrap();
        };
        (1..=3).for_each(add);
        let end =
            json!({"resourceVersion": "3", "annotations": {"k8s.io/initial-events-end": "true"}});
        sender.send(event("BOOKMARK", end)).unwrap();

        let factory = server.config().with_http_version(version).connect().await.unwrap();
        let factory =
            factory.settings(crate::Settings::default().list_mode(crate::ListMode::Streaming));
        let nodes = factory.informer(Resource::<Value>::new("v1", "nodes"));
        nodes.synced_within(super::TIME_LIMIT).await.unwrap();
        assert_eq!(nodes.store().len(), 3);
        for n in 4..=6 {
            add(n);
            until("the event arrives", || nodes.store().len() == n).await;
        }
        let seen = server.seen();
        assert_eq!((seen.len(), &*seen[0].header("accept-encoding")), (1, "gzip"));
    }
}

#[tokio::test]
async fn the_size_limits_count_the_decompressed_bytes_of_all_members() {
    let server = Server::https().await;
    let filler = Bytes::from(member(vec![b'x'; 1000]));
    server.answer(move |_| {
        let start = member(r#"{"type":"ADDED","items":[{"a":""#);
        answer(200, GZIP, start).map(|start| start.chain(stream::repeat(filler.clone())).boxed())
    });
    let limits = Limits::default().with_object_size(100_000).with_document_size(100_000);
    let factory = server.config().with_limits(limits).connect().await.unwrap();
    let error = factory.raw(informer_api::RawRequest::new("GET", ["api"])).await.unwrap_err();
    assert!(error.message().contains("document_size"), "{error}");

    let failures = Arc::new(AtomicUsize::new(0));
    let (nodes, count) =
        (factory.informer(Resource::<Value>::new("v1", "nodes")), failures.clone());
    nodes.on_error(move |error| {
        _ = count.fetch_add(error.message().contains("object_size").into(), SeqCst)
    });
    until("the object is refused", || failures.load(SeqCst) > 0).await;
}

#[tokio::test]
async fn a_failure_may_be_compressed_and_a_cut_body_names_the_server() {
    let server = Server::https().await;
    server.answer(|_| answer(403, GZIP, [member(r#"{"message":"#), member(r#""no"}"#)].concat()));
    assert_eq!(get(&server.client()).await.unwrap_err().to_string(), "no (HTTP 403)");

    server.answer(|_| answer(200, GZIP, member("ok")[..15].to_vec()));
    let error = get(&server.client()).await.unwrap_err();
    let message = format!("the answer from {} broke off: its gzip data is incomplete", server.url);
    assert_eq!((error.kind(), error.message()), (ErrorKind::Transport, &*message));
}
