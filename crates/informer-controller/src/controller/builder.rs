//! Setting up a controller.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{BoxStream, Stream, StreamExt};
use futures_util::{FutureExt, TryFutureExt};
use informer_api::Factory;
use informer_core::{AnyInformer, Handler, Informer, Key, Object};
use tokio::sync::watch;

use super::cache::Cache;
use super::handle::Controller;
use super::input::{Input, controller_of};
use super::keys::KeyTracker;
use super::lifecycle::{Lifecycle, Options};
use super::start_gate::StartGate;
use super::worker::{Action, Failure, Reconciler, Retry};
use crate::{Election, QueueOptions, ShardGroup};

type Subscribe = Box<dyn FnOnce(Arc<KeyTracker>) -> (Handler, bool) + Send>;
type OnSpawn = Box<dyn FnOnce(Controller) + Send>;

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
    shard_group: Option<ShardGroup>,
    options: Options,
    manager: Option<(StartGate, OnSpawn)>,
}

impl Controller {
    /// Sets up a controller for the objects of `primary`, which is an `&Informer` or an [`Input`].
    /// If the factory is a fake cluster's, its `settle()` waits for the reconciles.
    pub fn builder<T: Send + Sync + 'static>(
        factory: &Factory,
        primary: impl Into<Input<T>>,
    ) -> ControllerBuilder<T> {
        let factory = Some(factory.clone());
        ControllerBuilder { factory, ..Self::builder_without_factory(primary) }
    }

    /// Like [`builder`](Self::builder), for an informer on a `ListWatch` of your own.
    pub fn builder_without_factory<T: Send + Sync + 'static>(
        primary: impl Into<Input<T>>,
    ) -> ControllerBuilder<T> {
        let primary = primary.into();
        let builder = ControllerBuilder {
            factory: None,
            primary: primary.informer.clone(),
            name: primary.informer.name().to_owned(),
            caches: Vec::new(),
            subscriptions: Vec::new(),
            streams: Vec::new(),
            queue: QueueOptions::default(),
            election: None,
            shard_group: None,
            manager: None,
            options: Options {
                workers: 4,
                period: Duration::from_secs(600),
                timeout: Duration::from_secs(300),
                drain_timeout: Duration::from_secs(20),
                catch_up_timeout: Duration::from_secs(30),
                waits_for_own_writes: true,
            },
        };
        builder.input(primary, |object, _| [object.key().clone()])
    }
}

impl<T: Send + Sync + 'static> ControllerBuilder<T> {
    fn input<U: Send + Sync + 'static, I: IntoIterator<Item = Key>>(
        mut self,
        input: Input<U>,
        map: impl Fn(&Object<U>, bool) -> I + Send + 'static,
    ) -> Self {
        self.caches.push(Box::new(input.informer.clone()));
        let must_sync = !AnyInformer::from(&input.informer).has_changing_clusters();
        self.subscriptions
            .push(Box::new(move |tracker| (input.subscribe(tracker, map), must_sync)));
        self
    }

    /// Reconciles a primary object when an object that it controls changes. The owner is found by
    /// the owner reference marked `controller`. It must be in the same cluster, and either in the
    /// same namespace or cluster-scoped.
    pub fn owns<U: Send + Sync + 'static>(self, owned: impl Into<Input<U>>) -> Self {
        let owners = self.primary.store();
        self.input(owned.into(), move |object, deleted| controller_of(&owners, object, deleted))
    }

    /// When an object of another informer changes, reconciles the keys (or objects) that `map`
    /// returns for it. `map` is called for both the old and the new state, and must be quick.
    pub fn watches<U: Send + Sync + 'static, I: IntoIterator<Item: Into<Key>>>(
        self,
        other: impl Into<Input<U>>,
        map: impl Fn(&Object<U>) -> I + Send + 'static,
    ) -> Self {
        self.input(other.into(), move |object, _| map(object).into_iter().map(Into::into))
    }

    /// Adds an informer that the reconciler only reads. The controller waits for it to sync and to
    /// show the reconciler's writes, as it does for any input, but ignores its events.
    pub fn reads<U: Send + Sync + 'static>(mut self, other: &Informer<U>) -> Self {
        self.caches.push(Box::new(other.clone()));
        self
    }

    /// Reconciles each key that a stream gives. The controller keeps running if the stream ends.
    pub fn triggered_by(mut self, keys: impl Stream<Item = Key> + Send + 'static) -> Self {
        self.streams.push(keys.boxed());
        self
    }

    /// Sets the name of the controller and its queue in logs and metrics.
    /// Default: the primary informer's name.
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

    /// Sets how long a shutdown keeps reconciling due keys before it cancels the rest.
    /// Default: 20 s, which leaves a pod time to release its lease.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.options.drain_timeout = timeout;
        self
    }

    /// Sets whether a key waits until the inputs show the writes of its earlier reconciles. Turn
    /// that off only if the reconciler does no harm on a cache that lags. Default: true.
    pub fn wait_for_own_writes(mut self, wait: bool) -> Self {
        self.options.waits_for_own_writes = wait;
        self
    }

    /// Sets how long a new leader may have an input of which no source has caught up. It then steps
    /// aside: it releases the Lease, and becomes a candidate again three retry periods later. That
    /// ends the term for every controller that shares the election.
    ///
    /// A list that is still arriving gets ten times as long. The time doubles with each step aside in
    /// a row, up to 32 times this. Default: 30 s.
    pub fn catch_up_timeout(mut self, timeout: Duration) -> Self {
        self.options.catch_up_timeout = timeout;
        self
    }

    /// Sets the backoff, the limit on retries and the debounce. The queue's name is always the
    /// controller's.
    pub fn queue(self, queue: QueueOptions) -> Self {
        Self { queue, ..self }
    }

    /// Reconciles only while this replica leads. The controller becomes a candidate once it is
    /// synced, and [closes](Election::close) its handle when it ends. Controllers can share one
    /// election through its clones.
    pub fn leader_election(self, election: Election) -> Self {
        Self { election: Some(election), shard_group: None, ..self }
    }

    /// Reconciles only the keys that this replica holds in a shard group, in place of any election.
    /// The replica joins once the controller is synced, and leaves when the last controller that
    /// shares the group ends.
    pub fn shard_group(self, group: ShardGroup) -> Self {
        Self { shard_group: Some(group), election: None, ..self }
    }

    /// Makes the controller wait at `gate` before it becomes a candidate, and gives it to
    /// `on_spawn` when it starts.
    pub(crate) fn managed(
        self,
        gate: StartGate,
        on_spawn: impl FnOnce(Controller) + Send + 'static,
    ) -> Self {
        Self { manager: Some((gate, Box::new(on_spawn))), ..self }
    }

    /// Starts the controller, which calls `reconcile` with a key and `context`.
    ///
    /// An error is logged, shown in the status and retried with backoff. So is a panic.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    // The compiler quotes the line of a bound that is not met, so the cure is on that line. A trait
    // with a message of its own would hide which value is not `Send`, and at which `.await`.
    pub fn spawn<C, F, E>(
        self,
        reconcile: impl Fn(Key, Arc<C>) -> F + Send + Sync + 'static,
        context: Arc<C>,
    ) -> Controller
    where
        C: Send + Sync + 'static,
        F: Future<Output = Result<Action, E>> + 'static,
        F: Send, // Put an `Rc`, a `RefCell` borrow or a lock guard in a block with no `.await`.
        E: fmt::Display + 'static,
    {
        self.spawn_with_failure_hook(reconcile, |_, _, _| Retry::WithBackoff, context)
    }

    /// Like [`spawn`](Self::spawn), but `hook` decides when a key runs again after an error. It
    /// gets the key, the error, and how many tries in a row have failed, which starts at 1. It must
    /// be quick. A panic or a timeout has no such error, and is retried with backoff.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime with timers.
    pub fn spawn_with_failure_hook<C, F, E>(
        self,
        reconcile: impl Fn(Key, Arc<C>) -> F + Send + Sync + 'static,
        hook: impl Fn(&Key, &E, u32) -> Retry + Send + Sync + 'static,
        context: Arc<C>,
    ) -> Controller
    where
        C: Send + Sync + 'static,
        F: Future<Output = Result<Action, E>> + 'static,
        F: Send, // Put an `Rc`, a `RefCell` borrow or a lock guard in a block with no `.await`.
        E: fmt::Display + 'static,
    {
        let hook = Arc::new(hook);
        let reconciler: Reconciler = Arc::new(move |key, tries| {
            let (result, hook) = (reconcile(key.clone(), context.clone()), hook.clone());
            let failure = move |error| Failure {
                message: format!("{error:#}"),
                retry: hook(&key, &error, tries),
            };
            result.map_err(failure).boxed()
        });
        let shard_group = self.shard_group.inspect(ShardGroup::add_user);
        let share = shard_group.as_ref().map(|group| group.share().clone());
        let machine = self.election.as_ref().map(Election::machine);
        let tracker =
            Arc::new(KeyTracker::new(self.name, self.queue, self.caches.into(), machine, share));
        self.factory.inspect(|factory| factory.track(&tracker));
        let handlers = self.subscriptions.into_iter().map(|start| start(tracker.clone())).collect();
        let (options, start_gate) = (self.options, self.manager.as_ref().map(|it| it.0.pass()));
        let lifecycle = Lifecycle {
            tracker: tracker.clone(),
            handlers,
            reconciler,
            options,
            start_gate,
            shard_group,
        };
        let ((stop, must_stop), (end, ended)) = (watch::channel(false), watch::channel(None));
        let run = lifecycle.run(self.streams, self.election, must_stop);
        tokio::spawn(run.map(move |result| end.send_replace(Some(result))));
        let controller = Controller { tracker, stop, ended };
        if let Some((_, on_spawn)) = self.manager {
            on_spawn(controller.clone());
        }
        controller
    }
}

impl<T> fmt::Debug for ControllerBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControllerBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
