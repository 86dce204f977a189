//! A collection with a history, served by a `MockListWatch` with channels behind its watches.

use std::collections::BTreeMap;

use futures_util::stream;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::*;

type Sender<E> = UnboundedSender<Result<E, Error>>;

#[derive(Clone)]
pub(super) struct Server(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, String>,
    /// Entry `n` is the change to version `n + 1`, and whether it is a deletion.
    history: Vec<(String, bool)>,
    failure: Option<Error>,
    stalls: bool,
    stalled_list: Option<Sender<ListPart<u32>>>,
    watch: Option<Sender<WatchEvent<u32>>>,
    requests: Vec<&'static str>,
}

fn event((text, deleted): &(String, bool)) -> Result<WatchEvent<u32>, Error> {
    Ok(if *deleted { WatchEvent::Deleted(item(text)) } else { WatchEvent::Modified(item(text)) })
}

impl State {
    fn admit(&mut self, verb: &'static str) -> Result<(), Error> {
        self.requests.push(verb);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn list(&mut self) -> Result<List<u32>, Error> {
        self.admit("list")?;
        let items = self.objects.values().map(|text| item(text));
        if !self.stalls {
            return Ok(List::new(items, self.history.len().to_string()));
        }
        let (sender, mut parts) = unbounded_channel();
        items.for_each(|item| sender.send(Ok(ListPart::Item(item))).unwrap());
        self.stalled_list = Some(sender);
        Ok(List::from_stream(stream::poll_fn(move |cx| parts.poll_recv(cx))))
    }

    fn watch(&mut self, request: &WatchRequest) -> Result<Watch<u32>, Error> {
        self.admit("watch")?;
        let (sender, mut events) = unbounded_channel();
        let missed = &self.history[request.resource_version().parse().unwrap()..];
        missed.iter().for_each(|change| sender.send(event(change)).unwrap());
        self.watch = Some(sender);
        Ok(Watch::new(stream::poll_fn(move |cx| events.poll_recv(cx))))
    }
}

impl Server {
    pub(super) fn new(objects: &str) -> Self {
        telemetry::capture_logs();
        let server = Self(Arc::default());
        server.put(objects);
        server
    }

    pub(super) fn source(&self) -> Source<u32> {
        let (mut mock, lists, watches) = (MockListWatch::new(), self.0.clone(), self.0.clone());
        mock.expect_list().returning(move |_| lists.lock().list());
        mock.expect_watch().returning(move |request| watches.lock().watch(&request));
        Source::new(mock).name("pods")
    }

    pub(super) fn builder(&self) -> InformerBuilder<u32> {
        Informer::builder(self.source()).settings(Settings::default().seed(1))
    }

    pub(super) fn informer(&self) -> Informer<u32> {
        self.builder().spawn()
    }

    /// Writes each of these objects, at a version of its own.
    pub(super) fn put(&self, objects: &str) -> &Self {
        objects.split_whitespace().for_each(|text| self.write(text, false));
        self
    }

    pub(super) fn delete(&self, objects: &str) -> &Self {
        objects.split_whitespace().for_each(|text| self.write(text, true));
        self
    }

    fn write(&self, text: &str, deleted: bool) {
        let mut state = self.0.lock();
        let change = (format!("{text}@{}", state.history.len() + 1), deleted);
        let key = item(text).header().key().clone();
        match deleted {
            true => state.objects.remove(&key),
            false => state.objects.insert(key, change.0.clone()),
        };
        if let Some(watch) = &state.watch {
            let _closed = watch.send(event(&change));
        }
        state.history.push(change);
    }

    pub(super) fn bookmark(&self) -> &Self {
        let state = self.0.lock();
        let bookmark = WatchEvent::Bookmark(state.history.len().to_string());
        state.watch.as_ref().unwrap().send(Ok(bookmark)).unwrap();
        self
    }

    /// Ends the watch with this error.
    pub(super) fn cut(&self, kind: ErrorKind) -> &Self {
        if let Some(watch) = self.0.lock().watch.take() {
            let _closed = watch.send(Err(error(kind)));
        }
        self
    }

    /// Ends the watch, and answers every request with this error until it is healed.
    pub(super) fn fail(&self, kind: ErrorKind) -> &Self {
        self.0.lock().failure = Some(error(kind));
        self.cut(kind)
    }

    /// Sends the objects of each list, but never its end, until it is healed.
    pub(super) fn stall(&self) -> &Self {
        self.0.lock().stalls = true;
        self
    }

    pub(super) fn heal(&self) -> &Self {
        let mut state = self.0.lock();
        (state.failure, state.stalls) = (None, false);
        self
    }

    /// The requests since the last call.
    pub(super) fn requests(&self) -> String {
        joined(self.0.lock().requests.drain(..))
    }

    pub(super) fn is_connected(&self) -> bool {
        let state = self.0.lock();
        state.watch.as_ref().is_some_and(|watch| !watch.is_closed())
            || state.stalled_list.as_ref().is_some_and(|list| !list.is_closed())
    }
}
