//! A `ListWatch` that gives exact answers in order.

use std::collections::VecDeque;
use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::stream::{self, Stream};
use informer_core::{
    Error, ErrorKind, Item, List, ListPart, ListRequest, ListWatch, Source, Watch, WatchEvent,
    WatchRequest, async_trait,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Request, Verb};

/// How long [`Script::played`] waits for the next request, on tokio's clock.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// Exact answers for an informer, in order, and a record of what it asked.
///
/// A request that is not next in the script fails. [`played`](Self::played) then panics, or if it
/// is not called, dropping the script does. Streaming lists and version checks are optional: unless
/// one is next, it gets the trait's default answer and is not recorded. After the script is dropped
/// its sources keep answering. Dropping it does not check that every answer was asked for.
///
/// ```
/// use informer_fake::{Error, ErrorKind, Header, Informer, Item, Script};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let item = |name, version| Item::new(Header::new(name).with_resource_version(version), ());
/// let script = Script::new();
/// script.on_list().items([item("a", "1")]).end("1");
/// script.on_watch().added(item("b", "2")).fail(Error::new(ErrorKind::Transport, "reset"));
/// script.on_watch().stay_open();
///
/// let informer = Informer::builder(script.source()).spawn();
/// script.played().await;
/// assert_eq!(informer.store().keys(), ["a", "b"]);
/// assert_eq!(script.requests(), ["list", "watch from 1", "watch from 2"]);
/// # }
/// ```
pub struct Script<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    answer_read: Notify,
}

struct State<T> {
    answers: VecDeque<(Verb, Answer<T>)>,
    /// How many answers have been requested but not read to their end.
    unread: usize,
    requests: Vec<Request>,
    /// The panic message for the first request that was not next in the script.
    unexpected: Option<String>,
}

enum Answer<T> {
    Reject(Error),
    Hang,
    List(Vec<Result<ListPart<T>, Error>>, Then),
    Watch(Vec<Result<WatchEvent<T>, Error>>, Then),
    Accept,
}

#[derive(Clone, Copy, PartialEq)]
enum Then {
    Close,
    StayOpen,
}

impl<T: Send + Sync + 'static> Script<T> {
    /// A script that expects nothing yet. Answers can be added while the informer runs.
    pub fn new() -> Self {
        let (answers, unread, requests, unexpected) = Default::default();
        let state = Mutex::new(State { answers, unread, requests, unexpected });
        Self(Arc::new(Shared { state, answer_read: Notify::new() }))
    }

    /// What to give to [`Informer::builder`](crate::Informer::builder). It is named `script`.
    pub fn source(&self) -> Source<T> {
        Source::new(ScriptSource(self.0.clone())).name("script")
    }

    /// Expects a request for a list, or for its next page.
    pub fn on_list(&self) -> ListAnswer<'_, T> {
        ListAnswer { script: self, parts: Vec::new() }
    }

    /// Expects a watch.
    pub fn on_watch(&self) -> WatchAnswer<'_, T> {
        WatchAnswer { script: self, verb: Verb::Watch, events: Vec::new() }
    }

    /// Expects a streaming list.
    pub fn on_stream(&self) -> WatchAnswer<'_, T> {
        WatchAnswer { verb: Verb::Stream, ..self.on_watch() }
    }

    /// Expects the version check that comes before a broken watch is resumed.
    pub fn on_probe(&self, verdict: Result<(), Error>) {
        self.push(Verb::Probe, verdict.map_or_else(Answer::Reject, |()| Answer::Accept));
    }

    /// Waits until every answer has been asked for and read. It is cancel safe.
    ///
    /// # Panics
    ///
    /// On a request that was not expected, and after ten minutes of tokio's clock with none.
    pub async fn played(&self) {
        loop {
            let answer_read = self.0.answer_read.notified();
            self.panic_if_unexpected();
            let next = match &*self.0.state.lock() {
                State { answers, unread: 0, .. } if answers.is_empty() => break,
                state => state.answers.front().map(|(verb, _)| format!("a {verb} request")),
            };
            if tokio::time::timeout(REQUEST_TIMEOUT, answer_read).await.is_err() {
                let next = next.unwrap_or_else(|| "its last answer to be read".to_owned());
                panic!("the script still waits for {next}, after {:?}", self.requests());
            }
        }
        // Let the informer handle the last answer.
        tokio::task::yield_now().await;
        self.panic_if_unexpected();
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.0.state.lock().requests.clone()
    }

    fn push(&self, verb: Verb, answer: Answer<T>) {
        self.0.state.lock().answers.push_back((verb, answer));
    }
}

impl<T> Script<T> {
    fn panic_if_unexpected(&self) {
        let unexpected = self.0.state.lock().unexpected.take();
        if let Some(unexpected) = unexpected.filter(|_| !std::thread::panicking()) {
            panic!("{unexpected}");
        }
    }
}

impl<T: Send + Sync + 'static> Default for Script<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Script<T> {
    fn drop(&mut self) {
        self.panic_if_unexpected();
    }
}

impl<T> fmt::Debug for Script<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("requests", &self.0.state.lock().requests).finish()
    }
}

/// The answer to one list request. Made by [`Script::on_list`].
#[derive(Debug)]
#[must_use = "an answer joins the script when it is given an ending"]
pub struct ListAnswer<'a, T> {
    script: &'a Script<T>,
    parts: Vec<Result<ListPart<T>, Error>>,
}

impl<T: Send + Sync + 'static> ListAnswer<'_, T> {
    /// Sends these objects.
    pub fn items(mut self, items: impl IntoIterator<Item = Item<T>>) -> Self {
        self.parts.extend(items.into_iter().map(|item| Ok(ListPart::Item(item))));
        self
    }

    /// Ends the list at this version.
    pub fn end(self, resource_version: &str) {
        self.end_page(resource_version, "");
    }

    /// Ends a page, pointing to the next.
    pub fn end_page(mut self, resource_version: &str, token: &str) {
        let next_page = Some(token.to_owned());
        self.parts.push(Ok(ListPart::end(resource_version, next_page)));
        self.close();
    }

    /// Stops cleanly before the list's end.
    pub fn close(self) {
        self.script.push(Verb::List, Answer::List(self.parts, Then::Close));
    }

    /// Ends with an error after the objects so far.
    pub fn fail(mut self, error: Error) {
        self.parts.push(Err(error));
        self.close();
    }

    /// Stays open and silent after the objects so far.
    pub fn stay_open(self) {
        self.script.push(Verb::List, Answer::List(self.parts, Then::StayOpen));
    }

    /// Fails the request itself, in place of any objects.
    pub fn reject(self, error: Error) {
        self.script.push(Verb::List, Answer::Reject(error));
    }

    /// Never answers the request, in place of any objects.
    pub fn hang(self) {
        self.script.push(Verb::List, Answer::Hang);
    }
}

/// The answer to one watch or streaming list. Made by [`Script::on_watch`] and
/// [`Script::on_stream`].
#[derive(Debug)]
#[must_use = "an answer joins the script when it is given an ending"]
pub struct WatchAnswer<'a, T> {
    script: &'a Script<T>,
    verb: Verb,
    events: Vec<Result<WatchEvent<T>, Error>>,
}

impl<T: Send + Sync + 'static> WatchAnswer<'_, T> {
    fn send(mut self, event: Result<WatchEvent<T>, Error>) -> Self {
        self.events.push(event);
        self
    }

    /// Sends an addition.
    pub fn added(self, item: Item<T>) -> Self {
        self.send(Ok(WatchEvent::Added(item)))
    }

    /// Sends a modification.
    pub fn modified(self, item: Item<T>) -> Self {
        self.send(Ok(WatchEvent::Modified(item)))
    }

    /// Sends a deletion.
    pub fn deleted(self, item: Item<T>) -> Self {
        self.send(Ok(WatchEvent::Deleted(item)))
    }

    /// Sends a bookmark.
    pub fn bookmark(self, resource_version: &str) -> Self {
        self.send(Ok(WatchEvent::Bookmark(resource_version.to_owned())))
    }

    /// Marks the end of a streaming list's initial objects.
    pub fn list_end(self, resource_version: &str) -> Self {
        self.send(Ok(WatchEvent::ListEnd(resource_version.to_owned())))
    }

    /// Ends cleanly after the events so far.
    pub fn close(self) {
        self.script.push(self.verb, Answer::Watch(self.events, Then::Close));
    }

    /// Ends with an error after the events so far.
    pub fn fail(self, error: Error) {
        self.send(Err(error)).close();
    }

    /// Stays open and silent after the events so far.
    pub fn stay_open(self) {
        self.script.push(self.verb, Answer::Watch(self.events, Then::StayOpen));
    }

    /// Fails the request itself, in place of any events.
    pub fn reject(self, error: Error) {
        self.script.push(self.verb, Answer::Reject(error));
    }

    /// Never answers the request, in place of any events.
    pub fn hang(self) {
        self.script.push(self.verb, Answer::Hang);
    }
}

struct ScriptSource<T>(Arc<Shared<T>>);

/// Counts an answer as unread until it is dropped.
struct Unread<T>(Arc<Shared<T>>);

impl<T> Drop for Unread<T> {
    fn drop(&mut self) {
        self.0.state.lock().unread -= 1;
        self.0.answer_read.notify_waiters();
    }
}

impl<T: Send + Sync + 'static> ScriptSource<T> {
    fn expects(&self, verb: Verb) -> bool {
        self.0.state.lock().answers.front().is_some_and(|(next, _)| *next == verb)
    }

    fn take(&self, request: Request) -> (Answer<T>, Unread<T>) {
        let mut state = self.0.state.lock();
        let next = state.answers.front().map(|(verb, _)| *verb);
        let expected = (next == Some(request.verb)).then(|| state.answers.pop_front()).flatten();
        let answer = expected.map(|(_, answer)| answer).unwrap_or_else(|| {
            let next = next.map_or("no more".to_owned(), |verb| format!("a {verb} request"));
            let before = &state.requests;
            let message =
                format!("the script expected {next}, but got `{request}` after {before:?}");
            state.unexpected.get_or_insert_with(|| message.clone());
            Answer::Reject(Error::new(ErrorKind::Invalid, message))
        });
        state.requests.push(request);
        state.unread += 1;
        (answer, Unread(self.0.clone()))
    }

    async fn follow(&self, request: Request) -> Result<Watch<T>, Error> {
        match self.take(request) {
            (Answer::Watch(events, then), unread) => Ok(Watch::new(send(events, then, unread))),
            (other, unread) => Err(refuse(other, unread).await),
        }
    }
}

fn send<I, T>(items: Vec<I>, then: Then, unread: Unread<T>) -> impl Stream<Item = I> {
    let (mut items, mut unread) = (items.into_iter(), Some(unread));
    stream::poll_fn(move |_| {
        let item = items.next();
        if item.is_none() {
            drop(unread.take());
        }
        if item.is_none() && then == Then::StayOpen { Poll::Pending } else { Poll::Ready(item) }
    })
}

async fn refuse<T>(answer: Answer<T>, unread: Unread<T>) -> Error {
    drop(unread);
    match answer {
        Answer::Reject(error) => error,
        _ => pending().await,
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> ListWatch for ScriptSource<T> {
    type Value = T;

    async fn list(&self, list: ListRequest) -> Result<List<T>, Error> {
        let from = list.page_token().map_or(String::new(), |token| format!("from {token}"));
        match self.take(Request::new(Verb::List, &from).with_list(&list)) {
            (Answer::List(parts, then), unread) => Ok(List::from_stream(send(parts, then, unread))),
            (other, unread) => Err(refuse(other, unread).await),
        }
    }

    async fn watch(&self, watch: WatchRequest) -> Result<Watch<T>, Error> {
        let from = format!("from {}", watch.resource_version());
        self.follow(Request::new(Verb::Watch, &from).with_watch(&watch)).await
    }

    async fn stream_list(&self, watch: WatchRequest) -> Result<Watch<T>, Error> {
        if !self.expects(Verb::Stream) {
            return Err(Error::new(ErrorKind::Unsupported, "no streaming list is next"));
        }
        self.follow(Request::new(Verb::Stream, "").with_watch(&watch)).await
    }

    async fn check_version(&self, resource_version: &str) -> Result<(), Error> {
        if !self.expects(Verb::Probe) {
            return Ok(());
        }
        match self.take(Request::new(Verb::Probe, resource_version)).0 {
            Answer::Reject(error) => Err(error),
            _ => Ok(()),
        }
    }
}
