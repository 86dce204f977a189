//! Attaching sources to the hub, and taking in what they find.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::{Hub, clear};
use crate::driver::{self, Order};
use crate::machine::{Machine, Update};
use crate::status::stopped;
use crate::store::State;
use crate::{Error, ErrorKind, Key, ListWatch, Scope, Settings, Source, SourceStatus};

/// The hub's end of one source. Dropping it ends the driver.
pub(super) struct Link<T> {
    id: u64,
    orders: mpsc::UnboundedSender<Order<T>>,
    list_watch: Arc<dyn ListWatch<Value = T>>,
}

/// The driver's end of one source.
pub(crate) struct Feed<T> {
    hub: Arc<Hub<T>>,
    scope: Scope,
    id: u64,
}

impl<T> Feed<T> {
    /// Publishes changes and the status that goes with them, as one step.
    pub(crate) fn commit(&self, update: Update<T>, status: &SourceStatus) {
        let _writing = self.hub.writing.lock();
        if !self.is_attached() {
            return;
        }
        let mut state = State::clone(&self.hub.state.load());
        let mut is_milestone = status.refusal.is_some();
        if let Some(before) = state.sources.insert(self.scope.clone(), Arc::new(status.clone())) {
            self.hub.meters.record_source(&before, status);
            is_milestone |=
                (before.synced, before.resyncs_served) != (status.synced, status.resyncs_served);
        }
        let events = state.apply(update);
        self.hub.publish(state, &self.scope, &events);
        if is_milestone {
            self.hub.mark_milestone();
        }
    }

    fn is_attached(&self) -> bool {
        self.hub.has_source(&self.scope, self.id)
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        // Nobody told this driver to end, so its runtime is gone. Waiters elsewhere must wake.
        if self.is_attached() {
            self.hub.stop();
        }
        self.hub.drivers.fetch_sub(1, Ordering::SeqCst);
        self.hub.mark_milestone();
    }
}

impl<T: Send + Sync + 'static> Hub<T> {
    /// Adds sources in one step, so that no subscriber finds the informer synced in between.
    pub(crate) fn add_sources(self: &Arc<Self>, sources: Vec<Source<T>>) -> Result<(), Error> {
        let writing = self.writing.lock();
        let mut state = State::clone(&self.state.load());
        let now = Instant::now();
        for Source { profile, .. } in &sources {
            if let Some(other) = state.sources.values().find(|s| s.scope.overlaps(&profile.scope)) {
                let message = format!("its scope overlaps that of {}", other.name);
                return Err(Error::new(ErrorKind::Invalid, message).during("add", &*profile.name));
            }
            state.sources.insert(profile.scope.clone(), Arc::new(SourceStatus::new(profile, now)));
        }
        self.publish(state, &Scope::all(), &[]);

        let mut links = self.links.lock();
        if self.is_stopped() {
            return Err(stopped(&self.name));
        }
        let settings = Settings { server_resync: links.server_resync, ..self.settings.clone() };
        let mut drivers = Vec::new();
        for Source { list_watch, profile } in sources {
            links.counter += 1;
            let (id, scope) = (links.counter, profile.scope.clone());
            let (orders, inbox) = mpsc::unbounded_channel();
            links
                .sources
                .insert(scope.clone(), Link { id, orders, list_watch: list_watch.clone() });
            self.drivers.fetch_add(1, Ordering::SeqCst);
            let seed =
                settings.seed.map_or_else(|| fastrand::u64(..), |seed| seed.wrapping_add(id));
            let machine = Machine::new(&profile, settings.clone(), seed, now);
            drivers.push((machine, list_watch, inbox, Feed { hub: self.clone(), scope, id }));
        }
        // A runtime that has shut down drops the task at once, and a `Feed` then takes the locks.
        drop((links, writing));
        for (machine, list_watch, inbox, feed) in drivers {
            self.runtime.spawn(driver::run(machine, list_watch, inbox, feed));
        }
        Ok(())
    }
}

impl<T> Hub<T> {
    pub(crate) fn remove_source(&self, scope: &Scope) -> bool {
        let writing = self.writing.lock();
        let Some(link) = self.links.lock().sources.remove(scope) else { return false };
        let mut state = State::clone(&self.state.load());
        state.sources.remove(scope);
        let events = clear(&mut state, scope);
        self.publish(state, scope, &events);
        drop((writing, link));
        self.mark_milestone();
        true
    }

    pub(crate) fn replace_source(&self, source: Source<T>) -> bool {
        let mut links = self.links.lock();
        let Some(link) = links.sources.get_mut(&source.profile.scope) else { return false };
        let replaced = std::mem::replace(&mut link.list_watch, source.list_watch.clone());
        let sent = link.orders.send(Order::Replace(source.list_watch));
        // Dropping a `ListWatch` can run users' code, so not under the lock.
        drop(links);
        drop(replaced);
        sent.is_ok()
    }

    pub(crate) fn list_watch_for(&self, key: &Key) -> Option<Arc<dyn ListWatch<Value = T>>> {
        let links = self.links.lock();
        let link = Scope::around(key).iter().find_map(|scope| links.sources.get(scope))?;
        Some(link.list_watch.clone())
    }

    /// Asks the sources of `view` to list again. Returns the ticket and who was asked.
    pub(super) fn order_resync(&self, view: &Scope) -> (u64, Vec<(Scope, u64)>) {
        let mut links = self.links.lock();
        links.counter += 1;
        let ticket = links.counter;
        let sources = links.sources.iter().filter(|(scope, _)| scope.overlaps(view));
        let asked = sources.filter(|(_, link)| link.orders.send(Order::Resync(ticket)).is_ok());
        (ticket, asked.map(|(scope, link)| (scope.clone(), link.id)).collect())
    }

    /// Each receiver ends once a source of `view` has committed all the input that is ready.
    pub(crate) fn order_flush(&self, view: &Scope) -> Vec<oneshot::Receiver<()>> {
        let links = self.links.lock();
        let sources = links.sources.iter().filter(|(scope, _)| scope.overlaps(view));
        let ask = |(_, link): (_, &Link<T>)| {
            let (done, flushed) = oneshot::channel();
            let _ended = link.orders.send(Order::Flush(done));
            flushed
        };
        sources.map(ask).collect()
    }

    pub(super) fn has_source(&self, scope: &Scope, id: u64) -> bool {
        self.links.lock().sources.get(scope).is_some_and(|link| link.id == id)
    }

    /// Shortens the period of resyncs from the server, for later sources too.
    pub(crate) fn relist_every(&self, period: Duration) {
        let mut links = self.links.lock();
        links.server_resync = Some(links.server_resync.map_or(period, |other| other.min(period)));
        for link in links.sources.values() {
            let _ended = link.orders.send(Order::Period(period));
        }
    }
}
