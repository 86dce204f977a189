//! Pods from inside the process, so that the informer is measured without a socket.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use informer_http::{
    Error, Factory, ListMode, RawRequest, RawResponse, Settings, Transport, async_trait,
};
use tokio::sync::{Mutex, mpsc};

use crate::pods::Pods;

/// Generating a pod costs more than caching it, so this many are made and the rest are copies in
/// other namespaces.
const ORIGINALS: u64 = 10_000;

/// Serves one list of pods, and a watch with whatever [`modify`](Self::modify) sends.
#[derive(Debug)]
pub struct MemoryServer {
    /// Each pod's JSON, split where its version and a prefix of its namespace go.
    originals: Arc<[[String; 2]]>,
    count: u64,
    changes: mpsc::Sender<Bytes>,
    watch: Arc<Mutex<mpsc::Receiver<Bytes>>>,
}

fn json(originals: &[[String; 2]], number: u64, version: u64) -> String {
    let [head, tail] = &originals[(number % ORIGINALS) as usize];
    format!(r#"{head}"resourceVersion":"{version}","namespace":"{}{tail}"#, number / ORIGINALS)
}

impl MemoryServer {
    /// A server with `count` pods.
    pub fn new(pods: Pods, count: u64) -> Arc<Self> {
        let originals = (0..count.min(ORIGINALS)).map(|number| {
            let json = pods.pod(number).to_string();
            let (head, tail) = json.split_once(r#""namespace":""#).unwrap_or_default();
            [head.to_owned(), tail.to_owned()]
        });
        let (changes, watch) = mpsc::channel(64);
        Arc::new(Self {
            originals: originals.collect(),
            count,
            changes,
            watch: Arc::new(watch.into()),
        })
    }

    /// A factory on this server. Only one of its informers at a time gets the changes.
    pub fn factory(self: &Arc<Self>) -> Factory {
        let settings = Settings::default().list_mode(ListMode::Paged);
        Factory::from_transport(self.clone()).settings(settings)
    }

    /// Sends a modification of some pod. Versions must grow, from 2.
    pub async fn modify(&self, version: u64) {
        let pod = json(&self.originals, version.wrapping_mul(7919) % self.count, version);
        let line = format!("{{\"type\":\"MODIFIED\",\"object\":{pod}}}\n");
        self.changes.send(line.into()).await.expect("the server holds the receiver");
    }
}

#[async_trait]
impl Transport for MemoryServer {
    async fn send(&self, request: RawRequest) -> Result<RawResponse, Error> {
        if request.is_watch() {
            // The headers go out at once, or all watches but the first would time out and retry.
            let changes = stream::once(self.watch.clone().lock_owned())
                .flat_map(|mut changes| stream::poll_fn(move |cx| changes.poll_recv(cx)));
            return Ok(RawResponse::from_stream(200, changes.map(Ok)));
        }
        let originals = self.originals.clone();
        let items = (0..self.count).flat_map(move |number| {
            [Bytes::from(if number == 0 { "" } else { "," }), json(&originals, number, 1).into()]
        });
        let start = Bytes::from(r#"{"metadata":{"resourceVersion":"1"},"items":["#);
        let chunks = [start].into_iter().chain(items).chain(["]}".into()]);
        Ok(RawResponse::from_stream(200, stream::iter(chunks.map(Ok))))
    }
}
