//! Replies, and as much of HTTP/1.1 as it takes to send them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::time::{Instant, timeout_at};

use super::{Asked, Shared, Verb};

pub(in crate::faults) struct Reply {
    /// The status and headers. Without them nothing at all is sent.
    head: Option<(u16, String)>,
    pub(in crate::faults) chunks: Vec<Vec<u8>>,
    then: Then,
    /// The headers wait for the first chunk, or for the end.
    delays_head: bool,
    /// The wait before each chunk.
    gap: Duration,
    /// A reply that follows changes ends at this time.
    ends_at: Option<Instant>,
}

/// What comes after a reply's chunks.
pub(in crate::faults) enum Then {
    End,
    /// The connection closes in mid-body.
    Cut,
    /// Nothing, with the connection open.
    Hang,
    /// The changes after this version, as they happen.
    Follow(u64),
    /// Chunks for ever, made from their number.
    Repeat(Box<dyn FnMut(u64) -> Vec<u8> + Send>),
}

impl Reply {
    pub(in crate::faults) fn ok(chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let chunks = chunks.into_iter().map(Into::into).collect();
        let head = Some((200, String::new()));
        Self {
            head,
            chunks,
            then: Then::End,
            delays_head: false,
            gap: Duration::ZERO,
            ends_at: None,
        }
    }

    pub(in crate::faults) fn json(body: &Value) -> Self {
        Self::ok([body.to_string()])
    }

    /// A failure with a `Status` that has this message.
    pub(in crate::faults) fn failure(code: u16, message: &str) -> Self {
        Self::json(&json!({"kind": "Status", "code": code, "message": message})).code(code)
    }

    pub(in crate::faults) fn silence() -> Self {
        Self { head: None, then: Then::Hang, ..Self::ok([""]) }
    }

    pub(in crate::faults) fn code(self, code: u16) -> Self {
        Self { head: self.head.map(|(_, headers)| (code, headers)), ..self }
    }

    pub(in crate::faults) fn header(self, line: &str) -> Self {
        Self { head: self.head.map(|(code, rest)| (code, format!("{rest}{line}\r\n"))), ..self }
    }

    pub(in crate::faults) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }

    /// As from a server that ends a watch on time, behind a proxy that holds back the headers.
    pub(in crate::faults) fn with_delayed_head(self, asked: &Asked) -> Self {
        let seconds = asked.query.get("timeoutSeconds").map(|text| text.parse().unwrap());
        let ends_at = seconds.map(|seconds| asked.at + Duration::from_secs(seconds));
        Self { delays_head: true, ends_at, ..self }
    }

    pub(in crate::faults) fn with_gaps(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Keeps this many whole chunks, and the first half of the next.
    pub(in crate::faults) fn halved_after(mut self, chunks: usize) -> Self {
        self.chunks.truncate(chunks + 1);
        let half = self.chunks[chunks].len() / 2;
        self.chunks[chunks].truncate(half);
        self
    }

    /// Keeps this many chunks.
    pub(in crate::faults) fn first(mut self, chunks: usize) -> Self {
        self.chunks.truncate(chunks);
        self
    }
}

pub(super) async fn serve(socket: TcpStream, shared: Arc<Shared>) {
    _ = socket.set_nodelay(true);
    let (reader, writer) = socket.into_split();
    let (mut reader, mut head) = (BufReader::new(reader), String::new());
    while !head.ends_with("\r\n\r\n") {
        let Ok(1..) = reader.read_line(&mut head).await else { return };
    }
    let asked = parse(&head);
    let (reply, epoch) = {
        let state = &mut *shared.state.lock();
        let honest = state.collection.reply(&asked);
        let reply = state.rules.iter_mut().fold(honest, |reply, rule| rule(&asked, reply));
        state.asked.push(asked);
        state.open += 1;
        (reply, state.epoch)
    };
    tokio::select! {
        _ = send(writer, reply, &shared, epoch) => {}
        _closed = reader.read_u8() => {}
    }
    shared.state.lock().open -= 1;
}

fn parse(head: &str) -> Asked {
    let url =
        reqwest::Url::parse(&format!("http://mock{}", head.split(' ').nth(1).unwrap())).unwrap();
    let query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    let verb = match () {
        () if url.path() == "/version" => Verb::Release,
        () if !url.path().ends_with("/things") => Verb::Discover,
        () if query.contains_key("sendInitialEvents") => Verb::Stream,
        () if query.contains_key("watch") => Verb::Watch,
        () if head.contains("PartialObjectMetadataList") => Verb::Check,
        () => Verb::List,
    };
    Asked { verb, path: url.path().to_owned(), query, at: Instant::now() }
}

async fn send(socket: OwnedWriteHalf, reply: Reply, shared: &Shared, epoch: u64) -> io::Result<()> {
    let mut to = BufWriter::new(socket);
    if let Some((code, headers)) = reply.head {
        let fixed = "connection: close\r\ntransfer-encoding: chunked\r\n";
        to.write_all(format!("HTTP/1.1 {code} X\r\n{fixed}{headers}\r\n").as_bytes()).await?;
    }
    if !reply.delays_head {
        to.flush().await?;
    }
    for chunk in reply.chunks {
        if !reply.gap.is_zero() {
            tokio::time::sleep(reply.gap).await;
        }
        send_chunks(&mut to, vec![chunk]).await?;
    }
    match reply.then {
        Then::End => {}
        Then::Cut => return Ok(()),
        Then::Hang => std::future::pending().await,
        Then::Repeat(mut make) => {
            for number in 0.. {
                send_chunks(&mut to, vec![make(number)]).await?;
                // The reader shares this thread, and may have had enough.
                tokio::task::yield_now().await;
            }
        }
        Then::Follow(mut version) => loop {
            let changed = shared.changed.notified();
            let events = match &*shared.state.lock() {
                state if state.epoch > epoch && state.breaks => return Ok(()),
                state if state.epoch > epoch => break,
                state => state.collection.events_after(&mut version),
            };
            send_chunks(&mut to, events).await?;
            let Some(end) = reply.ends_at else {
                changed.await;
                continue;
            };
            if timeout_at(end, changed).await.is_err() {
                break;
            }
        },
    }
    to.write_all(b"0\r\n\r\n").await?;
    to.flush().await
}

async fn send_chunks(to: &mut BufWriter<OwnedWriteHalf>, chunks: Vec<Vec<u8>>) -> io::Result<()> {
    for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
        let size = format!("{:x}\r\n", chunk.len());
        to.write_all(&[size.as_bytes(), chunk, b"\r\n"].concat()).await?;
        to.flush().await?;
    }
    Ok(())
}
