//! The current version of the store, and the one way to replace it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::by_key::ByKey;
use super::subscribers::Subscribers;
use super::waits::{Topic, Waits};
use crate::mailbox::{AfterUnlock, Mailbox, Options};
use crate::state::{IndexUpdate, State};
use crate::telemetry::Meters;
use crate::{Event, Key, Object, Scope};

/// Holds the current [`State`], and tells subscribers and waits of each new one. It does not know
/// where changes come from.
pub(crate) struct Publisher<T> {
    /// Anyone may load this, with no lock. Only [`Change`] stores it.
    pub(crate) state: ArcSwap<State<T>>,
    by_key: ByKey<T>,
    pub(crate) meters: Meters,
    pub(crate) waits: Waits,
    pub(crate) subscribers: Mutex<Subscribers<T>>,
    /// Held for the whole of a change.
    pub(super) writing: Mutex<Writing<T>>,
    /// Wakes the task that drops deleted objects, when there were none and now there are.
    pub(super) first_deleted: watch::Sender<()>,
    stopped: AtomicBool,
}

pub(super) struct Writing<T> {
    /// True once the store has been cleared for a stop. The objects cannot change after that.
    pub(super) closed: bool,
    /// The batches whose index keys are being computed, by an id.
    pub(super) pending: BTreeMap<u64, Pending<T>>,
}

pub(super) struct Pending<T> {
    pub(super) events: Arc<Vec<Event<T>>>,
    /// The batch's keys for the indexes that were added while it was pending.
    pub(super) updates: Vec<IndexUpdate>,
}

/// The next version of the store while it is being made. Dropping it changes nothing.
pub(super) struct Change<'a, T> {
    // First, so that the lock is released before the state is dropped.
    pub(super) writing: MutexGuard<'a, Writing<T>>,
    publisher: &'a Publisher<T>,
    pub(super) state: State<T>,
}

impl<T> Publisher<T> {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self {
            state: ArcSwap::from_pointee(State::default()),
            by_key: ByKey::default(),
            meters: Meters::new(name),
            waits: Waits::default(),
            subscribers: Mutex::new(Subscribers::default()),
            writing: Mutex::new(Writing { closed: false, pending: BTreeMap::new() }),
            first_deleted: watch::Sender::new(()),
            stopped: AtomicBool::new(false),
        }
    }

    /// The current object of this key.
    pub(crate) fn get(&self, key: &Key) -> Option<Object<T>> {
        self.by_key.try_get(key).unwrap_or_else(|| self.state.load().objects.get(key).cloned())
    }

    /// Starts a change, once the one under way has ended. It is `None` after a stop.
    pub(super) fn change(&self) -> Option<Change<'_, T>> {
        Some(self.lock()).filter(Change::is_allowed)
    }

    /// Like [`change`](Self::change), but also after a stop, when indexes can still come and go.
    pub(super) fn lock(&self) -> Change<'_, T> {
        let writing = self.writing.lock();
        Change { writing, publisher: self, state: State::clone(&self.state.load()) }
    }

    pub(crate) fn subscribe(&self, options: Options) -> Arc<Mailbox<T>> {
        let mailbox = Arc::new(Mailbox::new(options, self.meters.backlog_share()));
        let mut after = AfterUnlock::default();
        let mut subscribers = self.subscribers.lock();
        let state = self.state.load();
        match self.is_stopped() {
            true => mailbox.discard(&mut after),
            false => subscribers.insert(&mailbox, &state, &mut after),
        }
        drop(subscribers);
        mailbox
    }

    pub(crate) fn unsubscribe(&self, mailbox: &Mailbox<T>) {
        self.subscribers.lock().remove(mailbox);
        mailbox.discard(&mut AfterUnlock::default());
        let status = Topic::overlapping(Topic::Status, &mailbox.options.view);
        self.waits.wake(status.into_iter().chain([Topic::Removed(mailbox.id)]));
    }

    /// Queues the objects of `view` as a resync, for the subscribers that `pick` returns.
    pub(crate) fn replay(
        &self,
        view: &Scope,
        pick: impl FnOnce(&Subscribers<T>) -> Vec<Arc<Mailbox<T>>>,
    ) {
        let mut after = AfterUnlock::default();
        let subscribers = self.subscribers.lock();
        let state = self.state.load();
        for mailbox in pick(&subscribers) {
            let narrower = if view.cluster().is_some() { view } else { &mailbox.options.view };
            let events = state.within(narrower.clone()).map(Event::replay);
            mailbox.deliver(events, state.peak, &mut after);
        }
        drop(subscribers);
        self.waits.wake(Topic::overlapping(Topic::Status, view));
    }

    /// Calls `check` now and after each change to one of `topics`, until it gives an answer. By
    /// the time that this returns, the events of the state that `check` saw have been queued.
    pub(crate) async fn until<R>(
        &self,
        topics: impl IntoIterator<Item = Topic>,
        check: impl FnMut() -> Option<R>,
    ) -> R {
        let answer = self.waits.until(topics, check).await;
        // A state is swapped in just before its events are queued, and both happen under this lock.
        drop(self.subscribers.lock());
        answer
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    /// Refuses further changes, ends each subscriber's stream with `close`, and wakes every wait.
    pub(super) fn stop(&self, close: fn(&Mailbox<T>, &mut AfterUnlock<T>)) {
        let mut after = AfterUnlock::default();
        let subscribers = self.subscribers.lock();
        self.stopped.store(true, Ordering::SeqCst);
        subscribers.overlapping(&Scope::all()).iter().for_each(|each| close(each, &mut after));
        drop(subscribers);
        self.waits.wake_all();
    }
}

impl<T> Change<'_, T> {
    /// Whether the objects and the sources may still change.
    pub(super) fn is_allowed(&self) -> bool {
        !self.writing.closed && !self.publisher.is_stopped()
    }

    /// Swaps in and returns a state that has the same objects, even after a stop. No subscriber or
    /// wait is notified.
    pub(super) fn publish_silently(mut self) -> Arc<State<T>> {
        let to_sort = std::mem::take(&mut self.state.to_sort);
        let state = Arc::new(self.state);
        let _replaced = self.publisher.state.swap(state.clone());
        drop(self.writing);
        self.publisher.sort(to_sort);
        state
    }

    /// Swaps the new state in, queues its events and wakes the waits that it may end. `origins`
    /// are the scopes of the sources, or of the clusters, that have changed.
    pub(super) fn publish(self, origins: &[Scope], events: &[Event<T>]) {
        let Self { writing, publisher, mut state } = self;
        let to_sort = std::mem::take(&mut state.to_sort);
        let (before, state) = (publisher.state.load_full(), Arc::new(state));
        let progressed = state.progress_since(&before, origins);
        let mut after = AfterUnlock::default();
        let subscribers = publisher.subscribers.lock();
        if publisher.is_stopped() {
            return drop((subscribers, writing));
        }
        publisher.meters.record_state(&state);
        publisher
            .by_key
            .update(events, state.objects.len(), || publisher.state.store(state.clone()));
        subscribers.deliver(events, origins, &state, &mut after);
        progressed.iter().for_each(|scope| subscribers.announce_sync(scope, &state, &mut after));
        drop((subscribers, writing));
        publisher.meters.record_events(events);
        drop(after);

        let objects = events.iter().filter_map(Event::key).cloned().map(Topic::Object);
        let status = origins.iter().flat_map(|scope| Topic::overlapping(Topic::Status, scope));
        let versions = origins.iter().filter_map(|scope| {
            let version = state.sources.all.get(scope)?.resource_version.clone()?;
            Some(Topic::version(scope.clone(), version))
        });
        let progress = progressed.into_iter().flat_map(|scope| {
            Topic::overlapping(Topic::Progress, &scope).into_iter().chain([Topic::Source(scope)])
        });
        publisher.waits.wake(objects.chain(status).chain(versions).chain(progress));
        if before.deleted.next_expiry().is_none() && state.deleted.next_expiry().is_some() {
            publisher.first_deleted.send_replace(());
        }
        publisher.sort(to_sort);
    }
}
