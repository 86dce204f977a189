//! Loads the saved objects of one source, and saves its changes in the background.
//!
//! A commit only notes which keys it changes. A save takes those keys together with the current
//! state, which is immutable, so it holds no lock while the storage works.

use std::collections::HashSet;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::publisher::Publisher;
use super::waits::Topic;
use crate::settings::as_period;
use crate::state::State;
use crate::storage::Loaded;
use crate::{
    Cause, Checkpoint, Error, Event, Header, Key, Object, Scope, SourceStatus, StateToSave,
    Storage, compare_versions,
};

/// How long after the sync a controller that subscribes still hears of the saved objects that
/// turned out to be deleted.
const KEEP_DELETED_FOR: Duration = Duration::from_secs(600);
/// The least time before a failed save is tried again.
const SHORTEST_RETRY: Duration = Duration::from_secs(1);

pub(super) struct Saver<T> {
    publisher: Arc<Publisher<T>>,
    scope: Scope,
    id: u64,
    storage: Arc<dyn Storage<T>>,
    /// Shared by the informer's sources, so that thousands of them do not each take a thread.
    threads: Arc<Semaphore>,
    /// Keys are added and taken under `Publisher::writing`, so that they agree with the state.
    unsaved: Mutex<Changes>,
    /// False until a commit has shown that the source's objects come from this storage's `ListWatch`.
    /// Just after a replacement, the published status is still that of the former one.
    may_save: AtomicBool,
    has_work: Notify,
    /// Held during each call of the storage, and taken before any other lock.
    calling: Mutex<()>,
}

/// What has changed since the storage last loaded or saved.
#[derive(Default)]
struct Changes {
    /// `None` if the storage has no state that the changes could be added to.
    keys: Option<HashSet<Key>>,
    /// The last change, if a watch delivered it. After a list it is the newest object.
    last: Option<Header>,
}

/// What the saver needs to know of the events of one commit.
pub(super) struct Batch<T> {
    changed: Vec<(Key, Option<Object<T>>)>,
    last: Option<Header>,
}

impl<T> Batch<T> {
    pub(super) fn of(events: &[Event<T>]) -> Self {
        let changes = || events.iter().filter(|event| event.store_change().is_some());
        let changed = changes().filter_map(|event| {
            let object = event.object()?;
            let is_deleted = matches!(event, Event::Deleted { .. });
            Some((object.key().clone(), is_deleted.then(|| object.clone())))
        });
        let last = changes().next_back().filter(|event| event.cause() == Some(Cause::Watch));
        let last = last.and_then(Event::object).map(|object| object.header().clone());
        Self { changed: changed.collect(), last }
    }
}

/// Makes the last call of the storage when it is dropped. That also happens when the runtime shuts
/// down, as it does when `main` returns.
struct Finish<T: Send + Sync + 'static>(Option<Arc<Saver<T>>>);

impl<T: Send + Sync + 'static> Drop for Finish<T> {
    fn drop(&mut self) {
        self.0.take().inspect(|saver| saver.finish());
    }
}

impl<T: Send + Sync + 'static> Saver<T> {
    pub(super) fn new(
        publisher: Arc<Publisher<T>>,
        (scope, id): (Scope, u64),
        storage: Arc<dyn Storage<T>>,
        threads: Arc<Semaphore>,
    ) -> Arc<Self> {
        let (unsaved, may_save, has_work, calling) = Default::default();
        Arc::new(Self {
            publisher,
            scope,
            id,
            storage,
            threads,
            unsaved,
            may_save,
            has_work,
            calling,
        })
    }

    /// Reads and decodes the saved state. It is `None` if there is none that can be used.
    pub(super) async fn load(self: Arc<Self>) -> Option<Loaded<T>> {
        self.on_thread(|this| {
            let _calling = this.calling.lock();
            let source = this.publisher.state.load().sources.get(&this.scope, this.id)?.clone();
            let loaded = this.call("load", |storage| {
                let max_age = storage.max_age().unwrap_or(Duration::MAX);
                let saved = storage.load()?.filter(|saved| saved.age() <= max_age);
                saved.map(|saved| saved.decode(&source)).transpose()
            })??;
            let last = loaded.checkpoint.resume().map(|(_, last_change)| last_change.clone());
            *this.unsaved.lock() = Changes { keys: Some(HashSet::new()), last };
            Some(loaded)
        })
        .await?
    }

    /// Notes a commit that leads to `state`, in which the source's status goes from `before` to
    /// `after`. It runs under `Publisher::writing`.
    pub(super) fn note(
        &self,
        batch: &Batch<T>,
        [before, after]: [&SourceStatus; 2],
        state: &mut State<T>,
    ) {
        let is_the_load = before.saved_at.is_none() && after.saved_at.is_some();
        if !batch.changed.is_empty() && !is_the_load {
            let mut unsaved = self.unsaved.lock();
            let keys = batch.changed.iter().map(|(key, _)| key.clone());
            if let Some(known) = &mut unsaved.keys {
                known.extend(keys);
            }
            unsaved.last.clone_from(&batch.last);
        }
        if before.saved_at.is_some() {
            let deleted = batch.changed.iter().filter_map(|(_, deleted)| deleted.clone());
            state.deleted_while_down.entry(self.scope.clone()).or_default().extend(deleted);
        }
        let has_begun = !can_save(before) || after.synced != before.synced;
        self.may_save.store(can_save(after), Relaxed);
        if can_save(after) && (has_begun || !batch.changed.is_empty()) {
            self.has_work.notify_one();
        }
    }

    /// Saves until `end` closes, and then makes the last save. A message on `end` says that another
    /// saver has taken over, so that there is nothing left to do.
    pub(super) fn run(self: Arc<Self>, end: oneshot::Receiver<()>) -> impl Future<Output = ()> {
        let mut finish = Finish(Some(self.clone()));
        async move {
            tokio::select! {
                biased;
                replaced = end => drop(finish.0.take_if(|_| replaced.is_ok())),
                _ = async { tokio::join!(self.save_changes(), self.forget_deleted()) } => {}
            }
            self.on_thread(|_| drop(finish)).await;
        }
    }

    async fn save_changes(self: &Arc<Self>) {
        let times = || (self.storage.interval(), self.storage.max_age());
        let Ok((interval, max_age)) = catch_unwind(AssertUnwindSafe(times)) else { return };
        let (interval, renewal) = (as_period(interval), max_age.and_then(|age| as_period(age / 2)));
        // A loaded state may be nearly too old already, so the first renewal comes with the sync.
        let mut is_renewal_due = renewal.is_some();
        loop {
            tokio::select! {
                biased;
                () = self.has_work.notified() => {}
                () = sleep(renewal.unwrap_or_default()), if renewal.is_some() => is_renewal_due = true,
            }
            let mut pause = interval.unwrap_or_default();
            match self.on_thread(move |this| this.save(is_renewal_due)).await {
                Some(Outcome::NothingToSave) => continue,
                Some(Outcome::Saved) => is_renewal_due = false,
                Some(Outcome::Failed) | None => {
                    self.has_work.notify_one();
                    pause = pause.max(SHORTEST_RETRY);
                }
            }
            sleep(pause).await;
        }
    }

    async fn forget_deleted(&self) {
        let is_synced = || {
            let state = self.publisher.state.load();
            state.sources.get(&self.scope, self.id).filter(|source| source.synced).map(drop)
        };
        self.publisher.until([Topic::Source(self.scope.clone())], is_synced).await;
        if self.publisher.state.load().deleted_while_down.contains_key(&self.scope) {
            sleep(KEEP_DELETED_FOR).await;
            if let Some(mut change) = self.publisher.change() {
                change.state.deleted_while_down.remove(&self.scope);
                change.publish(&[], &[]);
            }
        }
        pending().await
    }

    async fn on_thread<R: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> R + Send + 'static,
    ) -> Option<R> {
        let (_permit, this) = (self.threads.acquire().await, self.clone());
        let log = tracing::dispatcher::get_default(Clone::clone);
        spawn_blocking(move || tracing::dispatcher::with_default(&log, || work(&this))).await.ok()
    }

    fn finish(&self) {
        let writing = self.publisher.writing.lock();
        let is_removed = writing.closed
            || self.publisher.state.load().sources.get(&self.scope, self.id).is_none();
        drop(writing);
        match is_removed {
            true => {
                let _calling = self.calling.lock();
                self.call("remove", |storage| storage.remove());
            }
            false => _ = self.save(true),
        }
    }

    /// Saves the changes. With `renew`, it saves a new checkpoint even if there are none.
    fn save(&self, renew: bool) -> Outcome {
        let _calling = self.calling.lock();
        let writing = self.publisher.writing.lock();
        let (state, mut unsaved) = (self.publisher.state.load_full(), self.unsaved.lock());
        let source =
            state.sources.get(&self.scope, self.id).filter(|_| self.may_save.load(Relaxed));
        let has_changes = |source: &SourceStatus| match &unsaved.keys {
            Some(keys) => !keys.is_empty() || renew && source.synced,
            None => source.synced,
        };
        let Some(source) = source.filter(|it| !writing.closed && has_changes(it)) else {
            return Outcome::NothingToSave;
        };
        let (keys, last) = (unsaved.keys.replace(HashSet::new()), unsaved.last.clone());
        drop((unsaved, writing));

        let mut to_save = self.unsaved_state(&state, checkpoint(&state, source, last));
        if let Some(keys) = &keys {
            to_save = to_save.with_changed_keys(keys);
        }
        if self.call("write", |storage| storage.save(&to_save)).is_some() {
            self.set_error(None);
            return Outcome::Saved;
        }
        let mut unsaved = self.unsaved.lock();
        unsaved.keys = keys.zip(unsaved.keys.take()).map(|(old, new)| &old | &new);
        Outcome::Failed
    }

    fn unsaved_state(&self, state: &Arc<State<T>>, checkpoint: Checkpoint) -> StateToSave<T> {
        let (for_keys, for_get, scope) = (state.clone(), state.clone(), self.scope.clone());
        StateToSave {
            keys: Arc::new(move || {
                let mut keys: Vec<Key> = for_keys.within(scope.clone()).map(Key::from).collect();
                keys.sort();
                keys
            }),
            changed: None,
            get: Arc::new(move |key| for_get.objects.get(key).cloned()),
            checkpoint,
        }
    }

    /// Calls the storage. An error or a panic is reported, and gives `None`.
    fn call<R>(
        &self,
        verb: &'static str,
        call: impl FnOnce(&dyn Storage<T>) -> Result<R, Error>,
    ) -> Option<R> {
        let result = catch_unwind(AssertUnwindSafe(|| call(&*self.storage)));
        let result = result.unwrap_or_else(|panic| Err(Error::from_panic("the storage", &*panic)));
        let report = |error: Error| {
            let state = self.publisher.state.load_full();
            let source = state.sources.get(&self.scope, self.id);
            let name = source.map_or(&self.publisher.meters.name, |source| &source.name);
            let error = error.during(verb, format!("the saved cache of {name}"));
            let last = source.and_then(|source| source.storage_error.as_ref());
            if last.is_none_or(|last| last.to_string() != error.to_string()) {
                let then = if verb == "load" { "; starting without it" } else { "" };
                tracing::warn!("{error}{then}");
                self.set_error(Some(error));
            }
        };
        result.map_err(report).ok()
    }

    /// This works after a stop too, so that the status shows whether the last save failed.
    fn set_error(&self, storage_error: Option<Error>) {
        let mut change = self.publisher.lock();
        let Some(source) = change.state.sources.get(&self.scope, self.id) else { return };
        if source.storage_error.is_some() || storage_error.is_some() {
            let status = SourceStatus { storage_error, ..SourceStatus::clone(source) };
            change.state.sources.set(&self.scope, Some(status));
            change.publish_silently();
            self.publisher.waits.wake(Topic::overlapping(Topic::Status, &self.scope));
        }
    }
}

enum Outcome {
    NothingToSave,
    Saved,
    Failed,
}

/// False while the source's objects are still the saved ones, or those of a former `ListWatch`.
fn can_save(source: &SourceStatus) -> bool {
    source.saved_at.is_none() && !source.is_replaced
}

fn checkpoint<T>(state: &State<T>, source: &SourceStatus, last: Option<Header>) -> Checkpoint {
    let now = SystemTime::now();
    let time = now.checked_sub(source.stale_for().unwrap_or_default()).unwrap_or(now);
    let newest = || {
        let headers = state.within(source.scope.clone()).map(Object::header);
        let is_before = |a: &&Header, b: &&Header| {
            let [a, b] = [a, b].map(|header| header.resource_version().unwrap_or(""));
            compare_versions(a, b).unwrap_or(std::cmp::Ordering::Equal)
        };
        headers.max_by(is_before).cloned()
    };
    // An undecodable object is not saved, so only a list would find it again.
    let is_whole = source.synced && state.undecodable_within(&source.scope).next().is_none();
    let version = source.resource_version().filter(|_| is_whole);
    match version.and_then(|version| Some((version, last.or_else(newest)?))) {
        Some((version, last)) => Checkpoint::new(time).with_resume(version, last),
        None => Checkpoint::new(time),
    }
}
