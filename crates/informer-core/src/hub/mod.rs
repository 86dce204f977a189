//! Where sources, the store and subscribers meet.
//!
//! Two locks keep the order of things. `writing` lets one change at a time compute the next
//! state, and is the only lock under which users' code (index closures) runs. `links` is held
//! while a state is published and its events are queued, so a subscriber joins between two
//! changes and never inside one.

mod sources;
mod waits;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

pub(crate) use self::sources::Feed;
use self::sources::Link;
use crate::machine::Update;
use crate::store::State;
use crate::subscription::{Mailbox, Terms};
use crate::telemetry::Meters;
use crate::{Cause, Event, Scope, Settings};

pub(crate) struct Hub<T> {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Settings,
    pub(crate) runtime: Handle,
    pub(crate) meters: Meters,
    pub(crate) state: ArcSwap<State<T>>,
    writing: Mutex<()>,
    links: Mutex<Links<T>>,
    stopped: AtomicBool,
    /// The drivers that have not yet let go of their connection.
    drivers: AtomicUsize,
    /// Rings at every change, of the store, the status or a subscriber.
    changed: Arc<Notify>,
    /// Rings only when a wait for a sync, a resync or a stop may be over. Programs keep those
    /// pending for long, often on another thread, and waking that for each event costs more
    /// than decoding the event.
    milestone: Notify,
}

struct Links<T> {
    sources: BTreeMap<Scope, Link<T>>,
    subscribers: Vec<Arc<Mailbox<T>>>,
    /// Numbers both sources and resync tickets.
    counter: u64,
    server_resync: Option<Duration>,
    cache_resync: Option<(Duration, AbortHandle)>,
}

/// Whatever needs the informer holds this. When the last holder goes, the informer stops.
pub(crate) struct Need<T>(pub(crate) Arc<Hub<T>>);

impl<T> Drop for Need<T> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl<T> Hub<T> {
    pub(crate) fn new(name: Arc<str>, settings: Settings, runtime: Handle) -> Self {
        let links = Links {
            sources: BTreeMap::new(),
            subscribers: Vec::new(),
            counter: 0,
            server_resync: settings.server_resync,
            cache_resync: None,
        };
        Self {
            meters: Meters::new(name.clone()),
            state: ArcSwap::from_pointee(State::new()),
            writing: Mutex::new(()),
            links: Mutex::new(links),
            stopped: AtomicBool::new(false),
            drivers: AtomicUsize::new(0),
            changed: Arc::default(),
            milestone: Notify::new(),
            name,
            settings,
            runtime,
        }
    }

    /// Changes the store in a way that concerns every subscriber.
    pub(crate) fn amend(&self, change: impl FnOnce(&mut State<T>) -> Vec<Event<T>>) {
        let _writing = self.writing.lock();
        let mut state = State::clone(&self.state.load());
        let events = change(&mut state);
        self.publish(state, &Scope::all(), &events);
    }

    /// Swaps the state in, and only then queues its events. The caller holds `writing`.
    fn publish(&self, state: State<T>, origin: &Scope, events: &[Event<T>]) {
        if self.is_stopped() {
            return;
        }
        self.meters.record_events(events);
        self.meters.record_state(&state);
        let state = Arc::new(state);
        let links = self.links.lock();
        if self.is_stopped() {
            return;
        }
        let replaced = self.state.swap(state.clone());
        for mailbox in
            links.subscribers.iter().filter(|mailbox| mailbox.terms.view.overlaps(origin))
        {
            let visible =
                |event: &&Event<T>| event.key().is_none_or(|key| mailbox.terms.view.contains(key));
            mailbox.deliver(events.iter().filter(visible).cloned(), &state);
        }
        drop(links);
        drop(replaced);
        self.changed.notify_waiters();
    }

    pub(crate) fn subscribe(&self, terms: Terms) -> Arc<Mailbox<T>> {
        let mailbox = Arc::new(Mailbox::new(terms, self.changed.clone(), &self.meters));
        let mut links = self.links.lock();
        if self.is_stopped() {
            mailbox.discard();
            return mailbox;
        }
        let state = self.state.load();
        let objects = state.within(mailbox.terms.view.clone()).cloned();
        mailbox
            .deliver(objects.map(|object| Event::Added { object, cause: Cause::Initial }), &state);
        links.subscribers.push(mailbox.clone());
        mailbox
    }

    pub(crate) fn unsubscribe(&self, mailbox: &Arc<Mailbox<T>>) {
        self.links.lock().subscribers.retain(|other| !Arc::ptr_eq(other, mailbox));
        mailbox.discard();
        self.mark_milestone();
    }

    /// Queues the objects of `view` as a resync, for the subscribers that `to` picks.
    pub(crate) fn replay(&self, view: &Scope, to: impl Fn(&Arc<Mailbox<T>>) -> bool) {
        let links = self.links.lock();
        let state = self.state.load();
        for mailbox in links.subscribers.iter().filter(|mailbox| to(mailbox)) {
            let objects = state.within(mailbox.terms.view.clone());
            let objects = objects.filter(|object| view.contains(object.key()));
            mailbox.deliver(objects.map(Event::replay), &state);
        }
        drop(links);
        self.changed.notify_waiters();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    pub(crate) fn stop(&self) {
        self.halt(Mailbox::discard);
    }

    /// Reports every object as deleted, and stops once subscribers have heard that.
    pub(crate) fn stop_and_clear(&self) {
        let _writing = self.writing.lock();
        let mut state = State::clone(&self.state.load());
        let events = clear(&mut state, &Scope::all());
        self.publish(state, &Scope::all(), &events);
        self.halt(Mailbox::close);
    }

    fn halt(&self, close: fn(&Mailbox<T>)) {
        let mut links = self.links.lock();
        self.stopped.store(true, Ordering::SeqCst);
        links.subscribers.iter().for_each(|mailbox| close(mailbox));
        // A driver ends when its link is dropped. That can run users' code, so not under the lock.
        let (sources, timer) = (std::mem::take(&mut links.sources), links.cache_resync.take());
        drop(links);
        drop(sources);
        if let Some((_, timer)) = timer {
            timer.abort();
        }
        self.mark_milestone();
    }

    pub(crate) fn mark_milestone(&self) {
        self.changed.notify_waiters();
        self.milestone.notify_waiters();
    }
}

impl<T: Send + Sync + 'static> Hub<T> {
    /// Shortens the period of resyncs from the cache.
    pub(crate) fn replay_every(self: &Arc<Self>, period: Duration) {
        let mut links = self.links.lock();
        if self.is_stopped() || links.cache_resync.as_ref().is_some_and(|timer| timer.0 <= period) {
            return;
        }
        let (hub, mut due) = (Arc::downgrade(self), tokio::time::Instant::now() + period);
        let timer = self.runtime.spawn(async move {
            loop {
                tokio::time::sleep_until(due).await;
                let Some(hub) = hub.upgrade() else { return };
                hub.replay(&Scope::all(), |mailbox| !mailbox.terms.own_period);
                due = tokio::time::Instant::now() + period;
            }
        });
        if let Some((_, slower)) = links.cache_resync.replace((period, timer.abort_handle())) {
            slower.abort();
        }
    }
}

/// Removes whatever the state holds in a scope.
fn clear<T>(state: &mut State<T>, scope: &Scope) -> Vec<Event<T>> {
    let cause = Cause::Unwatched;
    let events =
        state.within(scope.clone()).map(|last| Event::Deleted { last: last.clone(), cause });
    let undecodable = state.undecodable.keys().filter(|key| scope.contains(key));
    let undecodable = undecodable.map(|key| (key.clone(), None)).collect();
    let update = Update { events: events.collect(), undecodable };
    state.apply(update)
}
