//! An informer's status, and the waits for a sync, a resync and a stop.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, join_all};

use super::running::Hub;
use super::waits::Topic;
use crate::mailbox::Mailbox;
use crate::state::{SourceTable, State};
use crate::status::stopped;
use crate::{Error, ErrorKind, Phase, Resync, Scope, SourceStatus, Status};

/// What can be asked of an informer without knowing its value type. The methods of `Informer`,
/// `AnyInformer` and `Monitor` that have these names call them with their view.
#[async_trait]
pub(crate) trait AnyHub: Send + Sync {
    fn name(&self) -> &str;
    fn status(&self, view: &Scope) -> Status;
    /// The result of a wait for sync, or `None` if it must keep waiting.
    fn sync_outcome(&self, view: &Scope) -> Option<Result<(), Error>>;
    async fn synced(&self, view: &Scope) -> Result<(), Error>;
    async fn synced_within(&self, view: &Scope, limit: Duration) -> Result<(), Error>;
    async fn readable(&self, view: &Scope) -> Result<(), Error>;
    /// Starts a resync at once. The future only reports the result, and need not be polled.
    fn resync(&self, view: &Scope, mode: Resync) -> BoxFuture<'static, Result<(), Error>>;
    /// Starts a catch-up, and returns its ticket.
    fn catch_up(&self, view: &Scope) -> u64;
    fn source_table(&self) -> SourceTable;
    async fn flush(&self, view: &Scope);
    fn derived(&self) -> Vec<Weak<dyn AnyHub>>;
    fn stop(&self);
    fn is_stopped(&self) -> bool;
    async fn stopped(&self);
}

impl<T> Hub<T> {
    /// The result of a wait until every source is done, or `None` if it must keep waiting.
    fn outcome(
        &self,
        view: &Scope,
        all_are_done: fn(&State<T>, &Scope) -> bool,
        is_done: fn(&SourceStatus) -> bool,
    ) -> Option<Result<(), Error>> {
        let (is_stopped, state) = (self.publisher.is_stopped(), self.publisher.state.load());
        if all_are_done(&state, view) {
            return Some(Ok(()));
        }
        let refused = view.select(&state.sources.refused).find(|(_, source)| !is_done(source));
        let failure = is_stopped.then(|| stopped(&self.name));
        let failure = failure.or_else(|| state.check_cluster(view, &self.name).err());
        failure.or_else(|| refused?.1.refusal.clone()).map(Err)
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> AnyHub for Hub<T> {
    fn name(&self) -> &str {
        &self.name
    }

    fn status(&self, view: &Scope) -> Status {
        // While this lock is held, all events that led to the current state have been queued.
        let locked = self.publisher.subscribers.lock();
        let (state, stopped) = (self.publisher.state.load_full(), self.is_stopped());
        let subscribers = locked.overlapping(view).iter().map(|each| each.status()).collect();
        drop(locked);
        let mut sources: Vec<SourceStatus> = state.sources_of(view).cloned().collect();
        for source in sources.iter_mut().filter(|_| stopped) {
            (source.phase, source.retry_at) = (Phase::Stopped, None);
            source.stale_since = source.stale_since.or(source.heard_at);
        }
        Status {
            name: self.name.clone(),
            stopped,
            missing_cluster: state.check_cluster(view, &self.name).err(),
            objects: state.len(view),
            undecodable: state.undecodable_within(view).cloned().collect(),
            sources,
            subscribers,
        }
    }

    fn sync_outcome(&self, view: &Scope) -> Option<Result<(), Error>> {
        self.outcome(view, State::is_synced, SourceStatus::is_synced)
    }

    async fn readable(&self, view: &Scope) -> Result<(), Error> {
        let outcome = || self.outcome(view, State::is_readable, SourceStatus::is_readable);
        self.publisher.until(Topic::of_view(Topic::Progress, view), outcome).await
    }

    async fn synced(&self, view: &Scope) -> Result<(), Error> {
        let topics = Topic::of_view(Topic::Progress, view);
        self.publisher.until(topics, || self.sync_outcome(view)).await
    }

    async fn synced_within(&self, view: &Scope, limit: Duration) -> Result<(), Error> {
        tokio::time::timeout(limit, self.synced(view)).await.unwrap_or_else(|_| {
            let state = self.publisher.state.load();
            let unsynced = view.select(&state.sources.unsynced).map(|(_, source)| source);
            unsynced.max_by_key(|source| source.last_error.is_some()).map_or(Ok(()), |source| {
                let error = source.explain(&format!("did not sync within {limit:?}"));
                Err(error.with_kind(ErrorKind::TimedOut))
            })
        })
    }

    fn resync(&self, view: &Scope, mode: Resync) -> BoxFuture<'static, Result<(), Error>> {
        let (publisher, name, view) = (self.publisher.clone(), self.name.clone(), view.clone());
        let exists = publisher.state.load().check_cluster(&view, &name);
        let (ticket, mut pending) = match mode {
            Resync::FromServer if exists.is_ok() => self.sources.resync(&view),
            _ => (0, Vec::new()),
        };
        if mode == Resync::FromCache {
            publisher.replay(&view, |subscribers| subscribers.overlapping(&view));
        }
        let was_stopped = self.is_stopped();
        Box::pin(async move {
            exists?;
            let outcome = || {
                let (is_stopped, state) = (publisher.is_stopped(), publisher.state.load());
                // Ids and tickets come from one counter, so a source that was added after the
                // request has an id above the ticket, and is not waited for.
                let is_due = |s: &&Arc<SourceStatus>| s.id < ticket && s.resyncs_served < ticket;
                // A source that has listed or been removed is not checked again.
                let is_done =
                    |(scope, id): &mut _| state.sources.get(scope, *id).filter(is_due).is_none();
                while pending.pop_if(is_done).is_some() {}
                let mut refused = view.select(&state.sources.refused).map(|(_, source)| source);
                match pending.last() {
                    None if !was_stopped => Some(Ok(())),
                    _ if is_stopped => Some(Err(stopped(&name))),
                    _ => refused.find(is_due)?.refusal.clone().map(Err),
                }
            };
            publisher.until(Topic::of_view(Topic::Progress, &view), outcome).await
        })
    }

    fn catch_up(&self, view: &Scope) -> u64 {
        self.sources.catch_up(view, None)
    }

    fn source_table(&self) -> SourceTable {
        self.publisher.state.load().sources.clone()
    }

    async fn flush(&self, view: &Scope) {
        join_all(self.sources.flush(view)).await;
    }

    fn derived(&self) -> Vec<Weak<dyn AnyHub>> {
        self.derived.lock().clone()
    }

    fn stop(&self) {
        self.stop_with(Mailbox::discard);
    }

    fn is_stopped(&self) -> bool {
        self.publisher.is_stopped()
    }

    async fn stopped(&self) {
        self.publisher.until([Topic::Stop], || self.is_stopped().then_some(())).await;
        self.sources.running.closed().await;
    }
}
