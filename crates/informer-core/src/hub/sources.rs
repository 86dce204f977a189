//! The running sources of one informer: a driver task for each, which writes to the publisher.

use std::sync::Arc;
use std::time::Duration;

use derive_where::derive_where;
use imbl::{OrdMap, OrdSet};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::Instant;

use super::publisher::Publisher;
use super::writer::Writer;
use crate::driver::{self, Command, Output};
use crate::machine::Machine;
use crate::slots::Slots;
use crate::status::SourceSpec;
use crate::status::stopped;
use crate::{Error, ErrorKind, Key, ListWatch, Scope, Settings, Source, SourceStatus};

/// How many of an informer's sources may load or save at once.
const STORAGE_THREADS: usize = 4;

/// Starts and stops the drivers of an informer, and sends them commands.
pub(crate) struct SourceSet<T> {
    publisher: Arc<Publisher<T>>,
    drivers: Mutex<Drivers<T>>,
    /// Each driver holds a receiver until it has dropped its request, and each saver until its last
    /// save. Nothing is ever sent.
    pub(super) running: watch::Sender<()>,
    storage_threads: Arc<Semaphore>,
}

struct Drivers<T> {
    by_scope: OrdMap<Scope, DriverHandle<T>>,
    /// The last number that was given to a source, as its id, or to a request for a resync or a
    /// catch-up, as its ticket.
    counter: u64,
    /// The settings for the next source.
    settings: Settings,
}

impl<T> Drivers<T> {
    fn for_key(&self, key: &Key) -> Option<&DriverHandle<T>> {
        Scope::containing(key).iter().find_map(|scope| self.by_scope.get(scope))
    }
}

/// The handle on one source's driver. The driver ends when its channel is closed.
#[derive_where(Clone)]
struct DriverHandle<T> {
    id: u64,
    commands: mpsc::UnboundedSender<Command<T>>,
    /// `None` for a derived collection.
    list_watch: Option<Arc<dyn ListWatch<Value = T>>>,
}

/// What the task of a new source gets.
pub(crate) struct Start<T> {
    pub(crate) commands: mpsc::UnboundedReceiver<Command<T>>,
    pub(crate) output: Box<dyn Output<T>>,
    settings: Settings,
    id: u64,
}

type NewSource<'a, T> = (&'a SourceSpec, Option<&'a Arc<dyn ListWatch<Value = T>>>);

impl<T: Send + Sync + 'static> SourceSet<T> {
    /// Adds sources in one change, so that no subscriber finds the informer synced in between.
    pub(crate) fn add(&self, sources: &[Source<T>], runtime: &Handle) -> Result<(), Error> {
        let specs: Vec<_> = sources.iter().map(|it| (&it.spec, Some(&it.list_watch))).collect();
        // A runtime that has shut down drops a task at once, and its `Writer` then takes locks. So
        // the tasks start after those are released.
        for (source, start) in sources.iter().cloned().zip(self.register(&specs)?) {
            let (Source { list_watch, spec, storage }, Start { commands, output, settings, id }) =
                (source, start);
            let seed = settings.seed.map_or_else(|| fastrand::u64(..), |it| it.wrapping_add(id));
            let machine = Machine::new(&spec, settings, seed, Instant::now());
            runtime.spawn(driver::run(machine, list_watch, storage, commands, output));
        }
        Ok(())
    }

    /// Adds a source that has no `ListWatch`. The caller runs its task.
    pub(crate) fn add_derived(&self, spec: &SourceSpec) -> Option<Start<T>> {
        self.register(&[(spec, None)]).ok()?.pop()
    }

    fn register(&self, sources: &[NewSource<'_, T>]) -> Result<Vec<Start<T>>, Error> {
        let (running, now) = (self.running.subscribe(), Instant::now());
        let stopped = || stopped(&self.publisher.meters.name);
        let mut change = self.publisher.change().ok_or_else(stopped)?;
        let mut drivers = self.drivers.lock();
        let first_id = drivers.counter + 1;
        for ((spec, _), id) in sources.iter().zip(first_id..) {
            if let Some(other) = change.state.sources.overlapping(&spec.scope) {
                let message = format!("its scope overlaps that of {}", other.name);
                return Err(Error::new(ErrorKind::Invalid, message).during("add", &*spec.name));
            }
            let status = SourceStatus { id, ..SourceStatus::new(spec, now) };
            change.state.sources.set(&spec.scope, Some(status));
        }
        // A stop sets its flag before it takes `drivers`, so it cannot miss the ones added here.
        if self.publisher.is_stopped() {
            return Err(stopped());
        }
        drivers.counter += sources.len() as u64;
        let (mut scopes, mut starts) = (Vec::new(), Vec::new());
        for ((spec, list_watch), id) in sources.iter().zip(first_id..) {
            let (scope, list_watch) = (spec.scope.clone(), list_watch.cloned());
            let (publisher, threads) = (self.publisher.clone(), self.storage_threads.clone());
            let output = Box::new(Writer::new(publisher, (scope.clone(), id), threads, &running));
            let (sender, commands) = mpsc::unbounded_channel();
            starts.push(Start { commands, output, settings: drivers.settings.clone(), id });
            scopes.push(scope.clone());
            drivers.by_scope.insert(scope, DriverHandle { id, commands: sender, list_watch });
        }
        drop(drivers);
        change.publish(&scopes, &[]);
        Ok(starts)
    }
}

impl<T> SourceSet<T> {
    pub(super) fn new(publisher: Arc<Publisher<T>>, settings: Settings) -> Self {
        let drivers = Drivers { by_scope: OrdMap::new(), counter: 0, settings };
        let storage_threads = Arc::new(Semaphore::new(STORAGE_THREADS));
        let (drivers, running) = (Mutex::new(drivers), watch::Sender::new(()));
        Self { publisher, drivers, running, storage_threads }
    }

    /// Stops a source and deletes its objects from the store. Returns whether there was one.
    pub(crate) fn remove(&self, scope: &Scope) -> bool {
        let Some(mut change) = self.publisher.change() else { return false };
        let Some(_driver) = self.drivers.lock().by_scope.remove(scope) else { return false };
        change.state.sources.set(scope, None);
        let events = change.state.clear(scope);
        change.publish(std::slice::from_ref(scope), &events);
        true
    }

    /// Gives the driver for the scope of `source` another `ListWatch`, if there is such a driver.
    pub(crate) fn replace(&self, source: &Source<T>) -> bool {
        let mut drivers = self.drivers.lock();
        let Some(driver) = drivers.by_scope.get_mut(&source.spec.scope) else { return false };
        let _replaced = driver.list_watch.replace(source.list_watch.clone());
        let sent = driver.commands.send(Command::Replace(source.clone()));
        // Dropping the old `ListWatch` can run users' code, so the lock is released first.
        drop(drivers);
        sent.is_ok()
    }

    pub(crate) fn set_slots(&self, slots: Slots) {
        let drivers = self.drivers.lock();
        drivers
            .by_scope
            .values()
            .for_each(|driver| _ = driver.commands.send(Command::Slots(slots)));
    }

    pub(crate) fn mark_clusters_changing(&self) {
        let Some(mut change) = self.publisher.change() else { return };
        change.state.sources.has_changing_clusters = true;
        change.publish(&[], &[]);
    }

    /// Calls `edit` with the declared clusters and each of `names`, and publishes the result.
    pub(crate) fn declare<R>(
        &self,
        names: &[Arc<str>],
        edit: fn(&mut OrdSet<Arc<str>>, Arc<str>) -> R,
    ) {
        let Some(mut change) = self.publisher.change() else { return };
        let declared = &mut change.state.sources.declared_clusters;
        names.iter().for_each(|name| _ = edit(declared, name.clone()));
        // kcp's wildcard covers every cluster.
        let scope =
            |name: &Arc<str>| Scope::all().in_cluster(if &**name == "*" { "" } else { name });
        change.publish(&names.iter().map(scope).collect::<Vec<_>>(), &[]);
    }

    /// Ends every driver, and leaves the store as it is.
    pub(super) fn stop(&self) {
        let _drivers = std::mem::take(&mut self.drivers.lock().by_scope);
    }

    pub(crate) fn list_watch_for(&self, key: &Key) -> Option<Arc<dyn ListWatch<Value = T>>> {
        self.drivers.lock().for_key(key)?.list_watch.clone()
    }

    /// Asks the sources of `view` to list again. Returns the ticket that their status shows when
    /// they have, and the scope and the id of each source that was asked.
    pub(super) fn resync(&self, view: &Scope) -> (u64, Vec<(Scope, u64)>) {
        let mut drivers = self.drivers.lock();
        drivers.counter += 1;
        let (ticket, all) = (drivers.counter, view.select(&drivers.by_scope));
        let asked = all.filter(|(_, driver)| driver.commands.send(Command::Resync(ticket)).is_ok());
        (ticket, asked.map(|(scope, driver)| (scope.clone(), driver.id)).collect())
    }

    /// Asks the sources of `view`, or only the one for `key`, to prove that they are current.
    /// Returns the ticket that their status shows when they have.
    pub(crate) fn catch_up(&self, view: &Scope, key: Option<&Key>) -> u64 {
        let mut drivers = self.drivers.lock();
        drivers.counter += 1;
        let ticket = drivers.counter;
        let ask = |driver: &DriverHandle<T>| _ = driver.commands.send(Command::CatchUp(ticket));
        match key {
            Some(key) => drivers.for_key(key).into_iter().for_each(ask),
            None => view.select(&drivers.by_scope).for_each(|(_, driver)| ask(driver)),
        }
        ticket
    }

    /// Returns a receiver for each source of `view`, which is closed once that source has
    /// committed all the input that is ready.
    pub(super) fn flush(&self, view: &Scope) -> Vec<oneshot::Receiver<()>> {
        let ask = |(_, driver): (_, &DriverHandle<T>)| {
            let (done, flushed) = oneshot::channel();
            let _ended = driver.commands.send(Command::Flush(done));
            flushed
        };
        view.select(&self.drivers.lock().by_scope).map(ask).collect()
    }

    /// Shortens the period of resyncs from the server, for later sources too.
    pub(crate) fn resync_every(&self, period: Duration) {
        let mut drivers = self.drivers.lock();
        if drivers.settings.server_resync.is_none_or(|current| period < current) {
            drivers.settings.server_resync = Some(period);
            drivers.by_scope.values().for_each(|to| _ = to.commands.send(Command::Period(period)));
        }
    }
}
