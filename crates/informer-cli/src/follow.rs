//! Starts the informers of one cluster, and passes on what they report.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use informer_http::{
    ApiResource, Error, ErrorKind, Event, Events, Factory, Resource, ResourceEvent,
};
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::args::Args;
use crate::console;
use crate::output::Held;
use crate::resolve::resolve;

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
    Event(Arc<Cluster>, ApiResource, Event<Held>),
    /// Discovery failed, and will be tried again.
    DiscoveryFailed(Arc<Cluster>, Error),
    Fatal(Error),
}

struct Follower {
    cluster: Arc<Cluster>,
    args: Arc<Args>,
    messages: Sender<Message>,
    started: Instant,
}

/// Sends one cluster's events to `messages`. It ends after the first sync with `--once`, and
/// otherwise only when the context is removed, or on an error that a retry cannot fix.
pub(crate) async fn follow(cluster: Arc<Cluster>, args: Arc<Args>, messages: Sender<Message>) {
    let follower = Follower { cluster, args, messages, started: Instant::now() };
    let Follower { cluster, args, .. } = &follower;
    follower.send(Message::Joined(cluster.clone())).await;
    let outcome = if args.all { follower.every_type().await } else { follower.named_types().await };
    if let Err(mut error) = outcome
        && !*cluster.is_removed.borrow()
    {
        if let Some(context) = &cluster.name {
            error = Error::new(error.kind(), format!("{context}: {error}"));
        }
        if args.once || !args.all_contexts {
            return follower.send(Message::Fatal(error)).await;
        }
        console::note(format!("warning: {error}; this context is left out"));
    }
    if !args.once {
        cluster.factory.shutdown().await;
        follower.send(Message::Left(cluster.clone())).await;
    }
}

impl Follower {
    async fn send(&self, message: Message) {
        // The receiver is dropped only when the command ends.
        let _ = self.messages.send(message).await;
    }

    fn time_left(&self) -> Duration {
        let limited = self.args.once && !self.args.timeout.is_zero();
        let elapsed = Duration::from_secs(self.started.elapsed().as_secs());
        if limited { self.args.timeout.saturating_sub(elapsed) } else { Duration::MAX }
    }

    /// With `--once`, a first sync that fails ends the command.
    async fn must_sync(&self, sync: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        if self.args.once { sync.await } else { Ok(()) }
    }

    async fn named_types(&self) -> Result<(), Error> {
        let mut wanted = Vec::new();
        for (typed, name) in self.args.targets().unwrap_or_default() {
            let Some(found) = self.cluster.unless_removed(self.resolve(typed)).await else {
                return Ok(());
            };
            let target = (found?, name);
            if !wanted.contains(&target) {
                wanted.push(target);
            }
        }
        let factory = &self.cluster.factory;
        let streams = try_join_all(wanted.into_iter().map(|(found, name)| {
            let mut resource =
                name.into_iter().fold(Resource::<Value>::from(&found), Resource::name);
            if self.args.show_managed_fields {
                resource = resource.keep_managed_fields();
            }
            self.forward(found, factory.informer(resource.packed()).events())
        }));
        tokio::try_join!(streams, self.must_sync(factory.synced_within(self.time_left()))).map(drop)
    }

    async fn resolve(&self, typed: &str) -> Result<ApiResource, Error> {
        let mut last_failure = None;
        let failed = |error: &Error| {
            last_failure = Some(error.clone());
            let _skipped_if_busy = self
                .messages
                .try_send(Message::DiscoveryFailed(self.cluster.clone(), error.clone()));
        };
        let discovery = self.cluster.factory.discovery();
        let found =
            timeout(self.time_left(), resolve(&discovery, typed, self.args.once, failed)).await;
        found.unwrap_or_else(|_| {
            let cause = last_failure
                .map_or("the server has not answered".to_owned(), |error| error.to_string());
            let message = format!("no sync within {:?}: {cause}", self.args.timeout);
            Err(Error::new(ErrorKind::TimedOut, message))
        })
    }

    async fn forward(&self, resource: ApiResource, mut events: Events<Held>) -> Result<(), Error> {
        let mut synced = false;
        while let Some(Some(event)) = self.cluster.unless_removed(events.recv()).await {
            match event {
                Event::Synced if self.args.once => break,
                Event::Synced => synced = true,
                // A selector that the server refuses is a mistake to correct, not an outage.
                Event::Error(error) if error.kind() == ErrorKind::Invalid && !synced => {
                    return Err(error);
                }
                event => {
                    self.send(Message::Event(self.cluster.clone(), resource.clone(), event)).await
                }
            }
        }
        Ok(())
    }

    async fn every_type(&self) -> Result<(), Error> {
        let mut builder = self.cluster.factory.discovering().decode_as::<Value>().packed();
        if self.args.show_managed_fields {
            builder = builder.keep_managed_fields();
        }
        let types = builder.spawn();
        let mut events = types.events();
        let stream = async {
            while let Some(Some(event)) = self.cluster.unless_removed(events.recv()).await {
                let cluster = self.cluster.clone();
                match event {
                    ResourceEvent::Of { resource, event, .. } => {
                        self.send(Message::Event(cluster, resource, event)).await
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
