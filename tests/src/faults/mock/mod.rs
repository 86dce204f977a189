//! A loopback API server for one collection, whose answers a test can spoil byte by byte.

mod collection;
mod wire;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use informer_http::{Config, Informer, Limits, Resource, Settings};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::Instant;

use self::collection::Collection;
pub(super) use self::wire::{Reply, Then};
use super::{Oracle, Thing, Truth, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    List,
    /// A streaming list.
    Stream,
    /// The probe that learns the current version.
    Check,
    Watch,
    Discover,
    /// `/version`.
    Release,
}

#[derive(Clone, Debug)]
pub(super) struct Asked {
    pub(super) verb: Verb,
    pub(super) path: String,
    pub(super) query: BTreeMap<String, String>,
    pub(super) at: Instant,
}

impl Asked {
    /// The page token, or the version to watch from.
    pub(super) fn from(&self) -> Option<&str> {
        self.query.get("continue").or(self.query.get("resourceVersion")).map(String::as_str)
    }
}

/// Gets each request with its honest reply, and returns what to send.
type Rule = Box<dyn FnMut(&Asked, Reply) -> Reply + Send>;

#[derive(Default)]
struct State {
    collection: Collection,
    rules: Vec<Rule>,
    asked: Vec<Asked>,
    /// Watches that began in an earlier epoch end, with a broken connection if `breaks`.
    epoch: u64,
    breaks: bool,
    open: usize,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

/// It speaks HTTP/1.1 and runs on the test's own thread, so what a test does between two waits is
/// one step to the informer.
pub(super) struct Mock {
    port: u16,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

impl Mock {
    pub(super) async fn with(names: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), Arc::<Shared>::default());
        let state = shared.clone();
        let acceptor = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(wire::serve(socket, state.clone()));
            }
        });
        let mock = Self { port, shared, acceptor };
        mock.fill(names).await;
        mock
    }

    pub(super) fn config(&self) -> Config {
        Config::new(format!("http://127.0.0.1:{}", self.port))
    }

    pub(super) async fn limited(&self, settings: Settings, limits: Limits) -> Informer<Thing> {
        let factory = self.config().with_limits(limits).connect().await.unwrap();
        factory.settings(settings).informer(Resource::new("v1", "things"))
    }

    /// An oracle on a new informer of a group that an aggregated server could serve.
    pub(super) async fn start_aggregated(&self, settings: Settings) -> Oracle {
        let factory = self.config().connect().await.unwrap().settings(settings);
        Oracle::new(factory.informer(Resource::new("example.com/v1", "things").labels("app")))
    }

    /// An oracle on an informer that has made no request yet.
    pub(super) async fn start(&self, settings: Settings) -> Oracle {
        Oracle::new(self.limited(settings, Limits::default()).await)
    }

    /// An oracle on an informer that is watching, with the requests so far forgotten.
    pub(super) async fn settle(&self, settings: Settings) -> Oracle {
        let oracle = Oracle::settled(self.limited(settings, Limits::default()).await, self).await;
        self.asked();
        oracle
    }

    /// Applies `rule` to every request until [`heal`](Self::heal).
    pub(super) fn always(&self, rule: impl FnMut(&Asked, Reply) -> Reply + Send + 'static) {
        self.shared.state.lock().rules.push(Box::new(rule));
    }

    /// Spoils the reply to one coming request with this verb, after letting `honest` of them pass.
    pub(super) fn after(
        &self,
        honest: usize,
        verb: Verb,
        spoil: impl FnOnce(Reply) -> Reply + Send + 'static,
    ) {
        let (mut seen, mut spoil) = (0, Some(spoil));
        self.always(move |asked, reply| {
            seen += usize::from(asked.verb == verb);
            match spoil.take_if(|_| seen > honest) {
                Some(spoil) => spoil(reply),
                None => reply,
            }
        });
    }

    pub(super) fn once(&self, verb: Verb, spoil: impl FnOnce(Reply) -> Reply + Send + 'static) {
        self.after(0, verb, spoil);
    }

    pub(super) fn heal(&self) {
        self.shared.state.lock().rules.clear();
    }

    /// Ends the open watches cleanly.
    pub(super) fn end_watches(&self) {
        self.next_epoch(false);
    }

    /// Closes their connections in mid-body.
    pub(super) fn break_watches(&self) {
        self.next_epoch(true);
    }

    fn next_epoch(&self, breaks: bool) {
        let mut state = self.shared.state.lock();
        (state.epoch, state.breaks) = (state.epoch + 1, breaks);
        self.shared.changed.notify_waiters();
    }

    pub(super) fn edit<R>(&self, edit: impl FnOnce(&mut Collection) -> R) -> R {
        let result = edit(&mut self.shared.state.lock().collection);
        self.shared.changed.notify_waiters();
        result
    }

    pub(super) fn version(&self) -> u64 {
        self.edit(|collection| collection.version)
    }

    /// The requests since the last call.
    pub(super) fn asked(&self) -> Vec<Asked> {
        std::mem::take(&mut self.shared.state.lock().asked)
    }

    /// The same as one line, such as `List, List b, Watch 7`.
    pub(super) fn requests(&self) -> String {
        let show = |asked: &Asked| format!("{:?} {}", asked.verb, asked.from().unwrap_or(""));
        let shown: Vec<_> = self.asked().iter().map(|a| show(a).trim_end().to_owned()).collect();
        shown.join(", ")
    }

    pub(super) async fn until_asked(&self, verb: Verb) {
        let asked = async || self.shared.state.lock().asked.iter().any(|asked| asked.verb == verb);
        eventually(&format!("{verb:?} is asked for"), asked).await;
    }

    /// Waits until the client has closed all but `left` of its connections.
    pub(super) async fn until_open(&self, left: usize) {
        eventually("connections are closed", async || self.shared.state.lock().open == left).await;
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

impl Truth for Mock {
    async fn objects(&self) -> Vec<Value> {
        self.edit(|collection| collection.objects.values().cloned().collect())
    }

    async fn put(&self, name: &str, value: Value) {
        self.edit(|collection| collection.put(name, value));
    }

    async fn delete(&self, name: &str) {
        self.edit(|collection| collection.delete(name));
    }
}
