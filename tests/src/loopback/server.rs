//! HTTP/1.1 on loopback in front of a fake cluster, with the bytes split anywhere.

use std::borrow::Cow;
use std::io;

use futures_util::StreamExt;
use informer_fake::{Error, FakeCluster, RawRequest, RawResponse, Transport, json};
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
) -> Result<RawResponse, Error> {
    let url = Url::parse(&format!("http://localhost{target}")).unwrap();
    let path = url.path_segments().unwrap().map(|name| name.replace("%2A", "*"));
    let request = RawRequest::new("GET", path).with_accept(accept);
    let with_pair = |request: RawRequest, (name, value): (Cow<'_, str>, Cow<'_, str>)| {
        request.with_query(&name, &value)
    };
    cluster.send(url.query_pairs().fold(request, with_pair)).await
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
    async fn respond(mut self, answer: Result<RawResponse, Error>) -> io::Result<()> {
        let mut body = match answer {
            Ok(response) => response,
            Err(error) => {
                let Some(code) = error.code() else { return Ok(()) };
                let status = json!({"kind": "Status", "code": code, "message": error.message()});
                RawResponse::new(code, status.to_string())
            }
        };
        let code = body.status();
        let mut head =
            format!("HTTP/1.1 {code} X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n");
        head.extend(body.headers().map(|(name, value)| format!("{name}: {value}\r\n")));
        self.send(format!("{head}\r\n").as_bytes()).await?;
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
