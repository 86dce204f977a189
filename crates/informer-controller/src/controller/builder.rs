//! Setting up a controller.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{BoxStream, Stream, StreamExt};
use futures_util::{FutureExt, TryFutureExt};
use informer_api::Factory;
use informer_core::{Handler, Informer, Key, Object};
use tokio::sync::watch;

use super::agenda::Agenda;
use super::input::{Cache, Fate, controller_of};
use super::supervisor::{Options, Supervisor};
use super::worker::Reconciler;
use super::{Action, Controller, Input};
use crate::{Election, QueueOptions};

type Subscribe = Box<dyn FnOnce(Arc<Agenda>) -> Handler + Send>;

/// Sets up a [`Controller`] for the objects of an `Informer<T>`.
#[must_use = "nothing runs until `spawn` is called"]
pub struct ControllerBuilder<T> {
    factory: Option<Factory>,
    primary: Informer<T>,
    name: String,
    caches: Vec<Box<dyn Cache>>,
    subscriptions: Vec<Subscribe>,
    streams: Vec<BoxStream<'static, Key>>,
    queue: QueueOptions,
    election: Option<Election>,
    options: Options,
}

impl<T: Send + Sync + 'static> ControllerBuilder<T> {
    pub(super) fn new(factory: Option<&Factory>, primary: Input<T>) -> Self {
        let builder = Self {
            factory: factory.cloned(),
            primary: primary.informer.clone(),
            name: primary.informer.name().to_owned(),
            caches: Vec::new(),
            subscriptions: Vec::new(),
            streams: Vec::new(),
            queue: QueueOptions::default(),
            election: None,
            options: Options {
                workers: 4,
                period: Duration::from_secs(600),
                timeout: Duration::from_secs(300),
                drain_timeout: Duration::from_secs(20),
            },
        };
        builder.input(primary, |object, _| [object.key().clone()])
    }

    fn input<U: Send + Sync + 'static, I: IntoIterator<Item = Key>>(
        mut self,
        input: Input<U>,
        map: impl Fn(&Object<U>, Fate) -> I + Send + 'static,
    ) -> Self {
        self.caches.push(Box::new(input.informer.clone()));
        self.subscriptions.push(Box::new(move |agenda| {
            let name = agenda.name.clone();
            input.subscribe(&name, map, move |key, priority| agenda.add(key, priority))
        }));
        self
    }

    /// Reconciles an object when one that it controls changes. That goes by the owner reference
    /// marked `controller`, within one cluster; the owner may be in no namespace.
    pub fn owns<U: Send + Sync + 'static>(self, owned: impl Into<Input<U>>) -> Self {
        let owners = self.primary.store();
        self.input(owned.into(), move |object, fate| controller_of(&owners, object, fate))
    }

    /// Reconciles the keys, or the objects, that `map` gives when an object of another informer changes.
    /// It is called for the old state and the new, and must be brief.
    pub fn watches<U: Send + Sync + 'static, I: IntoIterator<Item: Into<Key>>>(
        self,
        other: impl Into<Input<U>>,
        map: impl Fn(&Object<U>) -> I + Send + 'static,
    ) -> Self {
        self.input(other.into(), move |object, _| map(object).into_iter().map(Into::into))
    }

    /// Waits for an informer that the reconciler only reads, as for any input, but ignores its
    /// events.
    pub fn reads<U: Send + Sync + 'static>(mut self, other: &Informer<U>) -> Self {
        self.caches.push(Box::new(other.clone()));
        self
    }

    /// Reconciles each key that a stream gives. The controller outlives the stream.
    pub fn triggered_by(mut self, keys: impl Stream<Item = Key> + Send + 'static) -> Self {
        self.streams.push(keys.boxed());
        self
    }

    /// Sets what logs and metrics call it and its queue. Default: the primary informer's name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets how many keys are reconciled at once, at least one. Default: 4.
    pub fn workers(mut self, workers: usize) -> Self {
        self.options.workers = workers.max(1);
        self
    }

    /// Sets how often every object is reconciled from the cache, give or take a tenth. Zero means
    /// never. Default: 10 minutes.
    pub fn reconcile_all_every(mut self, period: Duration) -> Self {
        self.options.period = period;
        self
    }

    /// Sets how long one reconcile may take before it is dropped and counts as failed.
    /// Default: 5 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// Sets how long a shutdown works off the queue before it cancels the rest. Default: 20 s,
    /// which leaves a pod time to hand back its lease.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.options.drain_timeout = timeout;
        self
    }

    /// Sets the backoff, the limit on retries and the debounce. The name stays the controller's.
    pub fn queue(self, queue: QueueOptions) -> Self {
        Self { queue, ..self }
    }

    /// Reconciles only while this replica leads. The controller stands for election once it is
    /// synced, and [closes](Election::close) its handle when it ends. Controllers can share one
    /// election through its clones.
    pub fn leader_election(self, election: Election) -> Self {
        Self { election: Some(election), ..self }
    }

    /// Starts the controller, which calls `reconcile` with a key and `context`.
    ///
    /// An error is logged, shown in the status and retried with backoff. So is a panic.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn<C, F, E>(
        self,
        reconcile: impl Fn(Key, Arc<C>) -> F + Send + Sync + 'static,
        context: Arc<C>,
    ) -> Controller
    where
        C: Send + Sync + 'static,
        F: Future<Output = Result<Action, E>> + Send + 'static,
        E: fmt::Display + 'static,
    {
        let Self {
            factory, name, caches, subscriptions, streams, queue, election, options, ..
        } = self;
        let reconciler: Reconciler = Arc::new(move |key| {
            reconcile(key, context.clone()).map_err(|error| format!("{error:#}")).boxed()
        });
        let standing = election.as_ref().map(Election::machine);
        let agenda = Arc::new(Agenda::new(name, queue, caches, standing));
        factory.iter().for_each(|factory| factory.track(&agenda));
        let handlers = subscriptions.into_iter().map(|subscribe| subscribe(agenda.clone()));
        let (stop, (end, ended)) = (watch::Sender::new(false), watch::channel(None));
        let supervisor = Supervisor {
            handlers: handlers.collect(),
            agenda: agenda.clone(),
            reconciler,
            options,
            stop: stop.clone(),
        };
        tokio::spawn(
            async move { end.send_replace(Some(supervisor.run(streams, election).await)) },
        );
        Controller { agenda, stop, ended }
    }
}

impl<T> fmt::Debug for ControllerBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControllerBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
