//! What must hold after any fault: the store converges to the server, each subscriber's history
//! is legal, and a later write still arrives.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use informer_http::{Cause, Error, Event, Events, Informer, Object, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MILLI, PATIENCE, eventually};
use crate::rig::unique;

/// The object that the oracle writes. It sorts last, and is left out of the changes.
const LATER: &str = "zz-later";

/// An object of any kind whose `data.k` is text.
#[derive(Debug, Deserialize)]
pub(super) struct Thing {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

/// A collection, read and written without the code under test.
pub(super) trait Truth {
    async fn objects(&self) -> Vec<Value>;
    /// Creates or changes the object so that its `data.k` is `value`.
    async fn put(&self, name: &str, value: Value);
    async fn delete(&self, name: &str);

    async fn fill(&self, names: &str) {
        for name in names.split_whitespace() {
            self.put(name, json!("first")).await;
        }
    }

    /// One change of each kind, to a collection that was filled with `changed gone reborn`.
    async fn stir(&self) {
        self.put("changed", json!("second")).await;
        self.delete("gone").await;
        self.put("new", json!("first")).await;
        self.delete("reborn").await;
        self.put("reborn", json!("first")).await;
    }
}

/// What [`Truth::stir`] needs, and one object that it leaves alone.
pub(super) const CAST: &str = "changed gone reborn same";
/// What [`Truth::stir`] amounts to after a resume, and after a relist.
pub(super) const RESUMED: [&str; 5] = [
    "Modified changed (watch)",
    "Deleted gone (watch)",
    "Added new (watch)",
    "Deleted reborn (watch)",
    "Added reborn (watch)",
];
pub(super) const RELISTED: [&str; 5] = [
    "Deleted gone (relist)",
    "Modified changed (relist)",
    "Added new (relist)",
    "Deleted reborn (relist)",
    "Added reborn (relist)",
];

/// By name: the uid, the version and the data, or `None` for an object that does not decode.
type State = BTreeMap<String, Option<(String, String, BTreeMap<String, String>)>>;

fn state<'a>(objects: impl IntoIterator<Item = &'a Object<Thing>>) -> State {
    let entry = |object: &Object<Thing>| {
        let (header, text) = (object.header(), |text: Option<&str>| text.unwrap().to_owned());
        let content = (text(header.uid()), text(header.resource_version()), object.data.clone());
        (object.key().name().to_owned(), Some(content))
    };
    objects.into_iter().map(entry).collect()
}

async fn state_of(truth: &impl Truth) -> State {
    let entry = |object: &Value| {
        let text = |field: &str| object["metadata"][field].as_str().unwrap().to_owned();
        let thing = Thing::deserialize(object).ok();
        (text("name"), thing.map(|thing| (text("uid"), text("resourceVersion"), thing.data)))
    };
    truth.objects().await.iter().map(entry).collect()
}

/// Rebuilds the store from its events, and panics on one that is not legal.
struct Subscriber {
    events: Events<Thing>,
    replica: BTreeMap<String, Object<Thing>>,
    synced: bool,
}

impl Subscriber {
    fn new(informer: &Informer<Thing>, backlog: usize) -> Self {
        let events = informer.subscribe().backlog_limit(backlog).events();
        Self { events, replica: BTreeMap::new(), synced: false }
    }

    fn catch_up(&mut self) -> Vec<Event<Thing>> {
        let events = self.events.drain();
        for event in &events {
            let name = event.key().map_or("", |key| key.name()).to_owned();
            let legal = match event {
                Event::Added { object, .. } => self.replica.insert(name, object.clone()).is_none(),
                Event::Modified { old, new, .. } => {
                    let seen = self.replica.insert(name, new.clone());
                    seen.is_some_and(|seen| seen.header() == old.header())
                        && old.header().uid() == new.header().uid()
                }
                Event::Deleted { last, .. } => (self.replica.remove(&name))
                    .is_some_and(|seen| seen.header().uid() == last.header().uid()),
                Event::Synced => !std::mem::replace(&mut self.synced, true),
                _ => true,
            };
            assert!(legal, "{event} is not legal here");
        }
        events
    }
}

/// Follows an informer of one namespace.
pub(super) struct Oracle {
    pub(super) informer: Informer<Thing>,
    /// Gets every event.
    exact: Subscriber,
    /// Has so short a backlog that its changes merge.
    slow: Subscriber,
    changes: Vec<String>,
    errors: VecDeque<Error>,
    later_cause: Option<Cause>,
}

impl Oracle {
    pub(super) fn new(informer: Informer<Thing>) -> Self {
        let (exact, slow) = (Subscriber::new(&informer, usize::MAX), Subscriber::new(&informer, 2));
        let (changes, errors, later_cause) = Default::default();
        Self { informer, exact, slow, changes, errors, later_cause }
    }

    /// Passes a first verdict and forgets the events so far. The watch has then made progress.
    pub(super) async fn settled(informer: Informer<Thing>, truth: &impl Truth) -> Self {
        let mut oracle = Self::new(informer);
        oracle.verdict(truth).await;
        oracle.errors();
        oracle
    }

    fn listen(&mut self) {
        for event in self.exact.catch_up() {
            if let Event::Modified { old, new, cause } = &event {
                assert_eq!(old.header() == new.header(), *cause == Cause::Resync, "false {event}");
            }
            match (&event, event.key().map(|key| key.name())) {
                (Event::Error(error), _) => self.errors.push_back(error.clone()),
                (_, Some(LATER)) => self.later_cause = event.cause(),
                (_, Some(name)) => {
                    let key = event.key().unwrap().as_str();
                    self.changes.push(event.to_string().replacen(key, name, 1));
                }
                (_, None) => {}
            }
        }
    }

    /// The changes since the last call or verdict, such as `Added a (watch)`.
    pub(super) fn changes(&mut self) -> Vec<String> {
        self.listen();
        std::mem::take(&mut self.changes)
    }

    /// The errors that have not been taken yet.
    pub(super) fn errors(&mut self) -> Vec<Error> {
        self.listen();
        self.errors.drain(..).collect()
    }

    /// Waits for the next error.
    pub(super) async fn error(&mut self) -> Error {
        eventually("an error is reported", async || {
            self.listen();
            !self.errors.is_empty()
        })
        .await;
        self.errors.pop_front().unwrap()
    }

    pub(super) async fn until(&self, what: &str, condition: impl Fn(&Status) -> bool) {
        eventually(what, async || condition(&self.informer.status())).await;
    }

    /// Waits until the store equals `truth`, which must be at rest, and each replica the store.
    pub(super) async fn converge(&mut self, truth: &impl Truth) {
        let (expected, deadline) = (state_of(truth).await, Instant::now() + PATIENCE);
        let mut late = Subscriber::new(&self.informer, 0);
        loop {
            self.listen();
            _ = (self.slow.catch_up(), late.catch_up());
            let (status, stored) = (self.informer.status(), state(&self.informer.store().list()));
            let rebuilt = [&self.exact, &self.slow, &late].map(|subscriber| {
                subscriber.synced && state(subscriber.replica.values()) == stored
            });
            let mut known = stored;
            known.extend(status.undecodable().iter().map(|key| (key.name().to_owned(), None)));
            if known == expected && rebuilt == [true; 3] {
                return;
            }
            if Instant::now() > deadline {
                let mut differing: Vec<_> = known.keys().chain(expected.keys()).collect();
                differing.retain(|name| known.get(*name) != expected.get(*name));
                panic!("diverged in {differing:?}; rebuilt: {rebuilt:?}; {status:#?}");
            }
            tokio::time::sleep(10 * MILLI).await;
        }
    }

    /// Checks all three conditions, and returns the [`changes`](Self::changes).
    pub(super) async fn verdict(&mut self, truth: &impl Truth) -> Vec<String> {
        self.converge(truth).await;
        // A list that was under way may bring the write, which says nothing of the watch.
        eventually("a later write arrives by watch", async || {
            truth.put(LATER, json!(unique("write"))).await;
            self.converge(truth).await;
            self.later_cause == Some(Cause::Watch)
        })
        .await;
        self.changes()
    }
}
