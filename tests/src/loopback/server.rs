//! HTTP/1.1 on loopback in front of a fake cluster, with the bytes split anywhere.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use informer_fake::backend::{Body, DiscoveryBackend, DiscoveryRequest, ReadBackend};
use informer_fake::{Collection, Error, FakeCluster, ListRequest, WatchRequest, json};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedWriteHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Serves reads and discovery until it is dropped.
pub(crate) struct Loopback {
    pub(crate) url: String,
    _task: JoinSet<()>,
}

impl Loopback {
    /// `seed` decides where the bytes are split.
    pub(crate) async fn start(cluster: &FakeCluster, seed: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (cluster, mut rng, mut task) =
            (cluster.clone(), fastrand::Rng::with_seed(seed), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(cluster.clone(), socket, rng.fork()));
            }
        });
        Self { url, _task: task }
    }
}

/// What the cluster makes of a GET of `target`, a path with its query.
pub(crate) async fn answer(
    cluster: &FakeCluster,
    target: &str,
    accept: &str,
) -> Result<Body, Error> {
    let url = Url::parse(&format!("http://localhost{target}")).unwrap();
    let query: HashMap<_, _> = url.query_pairs().collect();
    let parameter = |name| query.get(name).map_or("", |value| value);
    let path: Vec<&str> = url.path_segments().unwrap().collect();
    let (logical_cluster, path) = match &path[..] {
        ["clusters", name, rest @ ..] => (Some(name.replace("%2A", "*")), rest),
        path => (None, path),
    };
    let document = async |request| {
        let document = cluster.discover(request).await?;
        Ok(stream::iter([Ok(document)]).boxed())
    };
    let (group, version, rest) = match path {
        ["api"] => return document(DiscoveryRequest::Core).await,
        ["apis"] => return document(DiscoveryRequest::Groups).await,
        ["api", version, rest @ ..] => ("", *version, rest),
        ["apis", group, version, rest @ ..] => (*group, *version, rest),
        _ => panic!("no client of ours asks for {target}"),
    };
    let api_version = format!("{group}/{version}");
    let collection = |plural| Collection::new(api_version.trim_start_matches('/'), plural);
    let collection = match *rest {
        [plural] => collection(plural),
        ["namespaces", namespace, plural] => collection(plural).with_namespace(namespace),
        _ => {
            let (group, version) = (group.to_owned(), version.to_owned());
            return document(DiscoveryRequest::GroupVersion { group, version }).await;
        }
    };
    let mut collection = (logical_cluster.as_deref().into_iter())
        .fold(collection, Collection::with_logical_cluster)
        .with_label_selector(parameter("labelSelector"))
        .with_field_selector(parameter("fieldSelector"));
    if accept.contains("as=PartialObjectMetadata") {
        collection = collection.with_metadata_only();
    }
    let timeout = Duration::from_secs(parameter("timeoutSeconds").parse().unwrap_or(0));
    let watch = WatchRequest::new(parameter("resourceVersion"), timeout);
    let list = ListRequest::new().with_limit(parameter("limit").parse().unwrap_or(0));
    match (parameter("watch"), parameter("sendInitialEvents"), parameter("continue")) {
        ("", _, "") if list.limit() == Some(1) && collection.is_metadata_only() => {
            cluster.probe(&collection).await
        }
        ("", _, "") => cluster.list(&collection, list).await,
        ("", _, token) => cluster.list(&collection, list.with_page_token(token)).await,
        (_, "", _) => cluster.watch(&collection, watch).await,
        _ => cluster.stream_list(&collection, watch).await,
    }
}

/// Answers one request, for as long as the client stays.
async fn serve(cluster: FakeCluster, socket: TcpStream, rng: fastrand::Rng) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (reader, socket) = socket.into_split();
    let (mut reader, mut head) = (BufReader::new(reader), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let target = head.split(' ').nth(1).unwrap();
    let accept = head.lines().find_map(|line| line.strip_prefix("accept: ")).unwrap_or("");
    let respond =
        async { Splitter { socket, rng }.respond(answer(&cluster, target, accept).await).await };
    tokio::select! {
        result = respond => result,
        _left = reader.read_u8() => Ok(()),
    }
}

struct Splitter {
    socket: OwnedWriteHalf,
    rng: fastrand::Rng,
}

impl Splitter {
    /// An error with no HTTP status breaks the connection.
    async fn respond(mut self, answer: Result<Body, Error>) -> io::Result<()> {
        let (code, retry_after, mut body) = match answer {
            Ok(body) => (200, None, body),
            Err(error) => {
                let Some(code) = error.code() else { return Ok(()) };
                let status = json!({"kind": "Status", "code": code, "message": error.message()});
                (code, error.retry_after(), stream::iter([Ok(status.to_string().into())]).boxed())
            }
        };
        let mut head =
            format!("HTTP/1.1 {code} X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n");
        head.extend(retry_after.map(|delay| format!("retry-after: {}\r\n", delay.as_secs())));
        self.send(format!("{head}content-type: application/json\r\n\r\n").as_bytes()).await?;
        while let Some(bytes) = body.next().await {
            let Ok(bytes) = bytes else { return Ok(()) };
            for chunk in self.split(&bytes) {
                let size = format!("{:x}\r\n", chunk.len());
                self.send(&[size.as_bytes(), chunk, b"\r\n"].concat()).await?;
            }
        }
        self.send(b"0\r\n\r\n").await
    }

    /// The framing of HTTP is split too.
    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in self.split(bytes) {
            self.socket.write_all(piece).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn split<'a>(&mut self, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
        let mut pieces = Vec::new();
        while !bytes.is_empty() {
            let longest = [3, 40, 400][self.rng.usize(..3)].min(bytes.len());
            pieces.extend(bytes.split_off(..self.rng.usize(1..=longest)));
        }
        pieces
    }
}
