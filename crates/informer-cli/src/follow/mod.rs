//! Starts the informers of one cluster, and passes on what they report.

mod targets;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use informer_http::{
    Error, ErrorKind, Event, Events, Factory, Resource, ResourceEvent, ResourceScope,
};
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::args::Args;
use crate::console;
use crate::watched::{Held, Watched};

/// A context that has been removed is followed until its events have paused for this long. They are
/// all queued by the time of the removal.
const LAST_EVENTS: Duration = Duration::from_millis(200);

pub(crate) struct Cluster {
    /// The context's name, if there can be several contexts.
    pub(crate) name: Option<String>,
    pub(crate) factory: Factory,
    /// True if the factory's keys start with that name already.
    has_named_keys: bool,
    is_removed: watch::Sender<bool>,
}

impl Cluster {
    pub(crate) fn new(name: Option<&str>, factory: Factory, has_named_keys: bool) -> Arc<Self> {
        let (name, is_removed) = (name.map(str::to_owned), watch::Sender::new(false));
        Arc::new(Self { name, factory, has_named_keys, is_removed })
    }

    /// What has to be printed before each key.
    pub(crate) fn prefix(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| !self.has_named_keys)
    }

    pub(crate) fn mark_removed(&self) {
        self.is_removed.send_replace(true);
    }

    /// The result of `next`, or `None` if the context has been removed and `next` stays pending.
    async fn unless_removed<T>(&self, next: impl Future<Output = T>) -> Option<T> {
        let removed = async {
            _ = self.is_removed.subscribe().wait_for(|it| *it).await;
            sleep(LAST_EVENTS).await;
        };
        tokio::select! { biased; next = next => Some(next), () = removed => None }
    }
}

pub(crate) enum Message {
    Joined(Arc<Cluster>),
    Left(Arc<Cluster>),
    Event(Arc<Cluster>, Arc<Watched>, Event<Held>),
    /// Why the condition of `--until` did not hold in one cluster at the timeout.
    Unmet(Vec<String>),
    /// One cluster has done what `--once` or `--until` asks for.
    Done,
    /// Discovery failed, and will be tried again.
    DiscoveryFailed(Arc<Cluster>, Error),
    Fatal(Error),
}

struct Follower {
    cluster: Arc<Cluster>,
    args: Arc<Args>,
    messages: Sender<Message>,
    started: Instant,
    /// Woken by each event, for `--until`.
    changed: Notify,
    /// Set when `--until` has its answer.
    is_decided: watch::Sender<bool>,
}

/// Sends one cluster's events to `messages`. It ends after the first sync with `--once`, and
/// when the wait is over with `--until`. Otherwise it ends only when the context is removed, or on
/// an error that a retry cannot fix.
pub(crate) async fn follow(cluster: Arc<Cluster>, args: Arc<Args>, messages: Sender<Message>) {
    let (started, changed, is_decided) = (Instant::now(), Notify::new(), watch::Sender::new(false));
    let follower = Follower { cluster, args, messages, started, changed, is_decided };
    let Follower { cluster, args, .. } = &follower;
    follower.send(Message::Joined(cluster.clone())).await;
    let outcome = if args.all { follower.every_type().await } else { follower.named_types().await };
    if let Err(mut error) = outcome
        && !*cluster.is_removed.borrow()
    {
        if let Some(context) = &cluster.name {
            error = Error::new(error.kind(), format!("{context}: {error}"));
        }
        if args.exits() || !args.all_contexts {
            return follower.send(Message::Fatal(error)).await;
        }
        console::note(format!("warning: {error}; this context is left out"));
    }
    if args.exits() {
        return follower.send(Message::Done).await;
    }
    cluster.factory.shutdown().await;
    follower.send(Message::Left(cluster.clone())).await;
}

impl Follower {
    async fn send(&self, message: Message) {
        // The receiver is dropped only when the command ends.
        let _ = self.messages.send(message).await;
    }

    fn time_left(&self) -> Duration {
        let limited = self.args.exits() && !self.args.timeout.is_zero();
        let elapsed = Duration::from_secs(self.started.elapsed().as_secs());
        if limited { self.args.timeout.saturating_sub(elapsed) } else { Duration::MAX }
    }

    /// With `--once`, a first sync that fails ends the command.
    async fn must_sync(&self, sync: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        if self.args.once { sync.await } else { Ok(()) }
    }

    async fn named_types(&self) -> Result<(), Error> {
        let Some(wanted) = self.cluster.unless_removed(self.resolve_targets()).await else {
            return Ok(());
        };
        let factory = &self.cluster.factory;
        let start = |watched: Watched| {
            let mut resource =
                watched.name.iter().fold(Resource::<Value>::from(&watched.api), Resource::name);
            if self.args.needs_managed_fields() {
                resource = resource.keep_managed_fields();
            }
            (Arc::new(watched), factory.informer(resource.packed()))
        };
        let informers: Vec<_> = wanted?.into_iter().map(start).collect();
        let streams = try_join_all(
            informers
                .iter()
                .map(|(watched, informer)| self.forward(watched.clone(), informer.events())),
        );
        let end = async {
            match &self.args.until {
                Some(condition) => self.wait(condition, informers.clone()).await,
                None => self.must_sync(factory.synced_within(self.time_left())).await,
            }
        };
        tokio::try_join!(streams, end).map(drop)
    }

    async fn forward(&self, watched: Arc<Watched>, mut events: Events<Held>) -> Result<(), Error> {
        let pass_on =
            |event| self.send(Message::Event(self.cluster.clone(), watched.clone(), event));
        let (mut synced, mut is_decided) = (false, self.is_decided.subscribe());
        loop {
            let event = tokio::select! {
                biased;
                () = async { _ = is_decided.wait_for(|it| *it).await } => break,
                event = self.cluster.unless_removed(events.recv()) => event.flatten(),
            };
            let Some(event) = event else { return Ok(()) };
            self.changed.notify_one();
            match event {
                Event::Synced if self.args.once => return Ok(()),
                Event::Synced => synced = true,
                // A selector that the server refuses is a mistake to correct, not an outage.
                Event::Error(error) if error.kind() == ErrorKind::Invalid && !synced => {
                    return Err(error);
                }
                event => pass_on(event).await,
            }
        }
        // The change that met the condition may not have been printed yet.
        for event in events.drain() {
            pass_on(event).await;
        }
        Ok(())
    }

    async fn every_type(&self) -> Result<(), Error> {
        let mut builder = self.cluster.factory.discovering().decode_as::<Value>().packed();
        if self.args.needs_managed_fields() {
            builder = builder.keep_managed_fields();
        }
        if let Some(wanted) = self.args.namespaced {
            builder = builder.only(move |it| (it.scope() == ResourceScope::Namespaced) == wanted);
        }
        let types = builder.spawn();
        let mut events = types.events();
        let stream = async {
            while let Some(Some(event)) = self.cluster.unless_removed(events.recv()).await {
                let cluster = self.cluster.clone();
                match event {
                    ResourceEvent::Of { resource, event, .. } => {
                        self.send(Message::Event(
                            cluster,
                            Arc::new(Watched::new(resource, true)),
                            event,
                        ))
                        .await
                    }
                    ResourceEvent::Error(error) => {
                        self.send(Message::DiscoveryFailed(cluster, error)).await
                    }
                    ResourceEvent::Synced if self.args.once => break,
                    _ => {}
                }
            }
            Ok(())
        };
        tokio::try_join!(stream, self.must_sync(types.synced_within(self.time_left()))).map(drop)
    }
}
