//! One informer that a derived collection reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::reader::{Reader, Tracked};
use crate::hub::{AnyHub, Topic};
use crate::store::{OwnWrite, Upstream};
use crate::{Cause, Error, Events, Informer, Key, Resync, Scope, Snapshot, SourceStatus};

const RETRY_RESYNC_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Input<T> {
    informer: Informer<T>,
    /// They say which keys have changed. The objects come from the snapshots.
    events: Events<T>,
    tracked: Arc<Mutex<Tracked<T>>>,
}

/// What has changed in an input since its last snapshot.
#[derive(Default)]
pub(super) struct Changes {
    /// The keys of its own objects.
    pub(super) keys: BTreeMap<Key, Cause>,
    /// The computations that have read something else from it than they would now.
    pub(super) affected: Vec<(Key, Cause)>,
    /// The scopes of the sources that have been removed with their objects.
    pub(super) unwatched: Vec<Scope>,
    /// True if a source has been added, has synced, has listed new slots, or has been removed before
    /// its sync.
    pub(super) has_progressed: bool,
}

/// How an input is doing, as of its snapshot.
pub(super) struct Health {
    pub(super) is_synced: bool,
    pub(super) is_stopped: bool,
    pub(super) stale_since: Option<Instant>,
    /// A source that is not live, and if possible one that has an error.
    pub(super) worst: Option<Arc<SourceStatus>>,
    pub(super) refusal: Option<Error>,
}

/// [`Input`] with the value type erased.
#[async_trait]
pub(super) trait AnyInput: Upstream {
    /// Tells the input of a collection that is derived from it.
    fn add_derived(&self, derived: Weak<dyn AnyHub>);
    /// Takes a new snapshot.
    fn advance(&self) -> Changes;
    fn health(&self) -> Health;
    /// See [`Tracked::end_computation`].
    fn end_computation(&self, computation: &Key) -> bool;
    /// Waits until [`advance`](Self::advance) has something to do.
    async fn changed(&self);
    /// Waits until the input has listed again, however often its server refuses.
    async fn resynced(&self);
    /// Waits until the input has every change that its server had made by the time of the call.
    async fn caught_up(&self);
}

impl<T: Send + Sync + 'static> Input<T> {
    pub(super) fn new(informer: &Informer<T>, derived: &str) -> Arc<Self> {
        let events = informer.subscribe().name(format!("derived {derived}")).events();
        // Nothing has been read yet, so the events so far affect nothing.
        let tracked = Arc::new(Mutex::new(Tracked::new(events.take_with_snapshot().1)));
        Arc::new(Self { informer: informer.clone(), events, tracked })
    }

    pub(super) fn reader(&self) -> Reader<T> {
        Reader(self.tracked.clone())
    }

    pub(super) fn snapshot(&self) -> Snapshot<T> {
        self.tracked.lock().snapshot.clone()
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> AnyInput for Input<T> {
    fn add_derived(&self, derived: Weak<dyn AnyHub>) {
        self.informer.store().hub().add_derived(derived);
    }

    fn advance(&self) -> Changes {
        let ((events, new), mut tracked) = (self.events.take_with_snapshot(), self.tracked.lock());
        // A stop has dropped the events that led to this snapshot, so its objects must not be used.
        if self.events.has_lost_events() {
            tracked.snapshot.stopped = true;
            return Changes::default();
        }
        let old = std::mem::replace(&mut tracked.snapshot, new.clone());
        let (before, after) = (&old.state.sources, &new.state.sources);
        let has_progressed = before.additions != after.additions
            || before.slot_changes != after.slot_changes
            || !before.unsynced.keys().eq(after.unsynced.keys());
        let mut changes = Changes { has_progressed, ..Changes::default() };
        let changed =
            events.iter().filter_map(|it| Some((it.store_change()?.0.clone(), it.cause()?)));
        changes.keys.extend(changed);
        for (key, cause) in &changes.keys {
            let affected = tracked.apply(old.state.objects.get(key), new.state.objects.get(key));
            changes.affected.extend(affected.into_iter().map(|computation| (computation, *cause)));
            if *cause == Cause::Unwatched && after.for_key(key).is_none() {
                changes.unwatched.extend(before.for_key(key).map(|source| source.scope.clone()));
            }
        }
        changes
    }

    fn health(&self) -> Health {
        let Snapshot { state, view, stopped } = self.snapshot();
        let stale = || view.select(&state.sources.stale).map(|(_, source)| source);
        let refusal = view.select(&state.sources.refused).find_map(|(_, it)| it.refusal.clone());
        Health {
            is_synced: state.is_synced(&view),
            is_stopped: stopped,
            stale_since: stale().filter_map(|source| source.stale_since).min(),
            worst: stale().max_by_key(|source| source.last_error.is_some()).cloned(),
            refusal: state.check_cluster(&view, self.informer.name()).err().or(refusal),
        }
    }

    fn end_computation(&self, computation: &Key) -> bool {
        self.tracked.lock().end_computation(computation)
    }

    async fn changed(&self) {
        let (seen, store) = (self.snapshot(), self.informer.store());
        let has_changed = || {
            let now = store.snapshot();
            let is_new = !Arc::ptr_eq(&now.state, &seen.state) || self.events.has_backlog();
            (is_new || now.stopped).then_some(())
        };
        store.hub().publisher.until(Topic::of_view(Topic::Status, &seen.view), has_changed).await;
    }

    async fn resynced(&self) {
        while self.informer.resync(Resync::FromServer).await.is_err() {
            sleep(RETRY_RESYNC_AFTER).await;
        }
    }

    async fn caught_up(&self) {
        let store = self.informer.store();
        let (ticket, publisher) = (store.hub().catch_up(&store.view), &store.hub().publisher);
        let is_current = || {
            let state = publisher.state.load();
            state.sources_of(&store.view).all(|source| !source.is_behind(ticket)).then_some(())
        };
        publisher.until(Topic::of_view(Topic::Progress, &store.view), is_current).await;
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> Upstream for Input<T> {
    fn key_of(&self, write: &OwnWrite, other_cluster: Option<&str>) -> Option<Key> {
        write.key_in(&self.informer.store(), other_cluster)
    }

    async fn until_shown(&self, write: &OwnWrite, other_cluster: Option<&str>) {
        if let Some(key) = self.key_of(write, other_cluster) {
            write.until_shown_by(&self.informer.store(), &key).await;
        }
    }
}
