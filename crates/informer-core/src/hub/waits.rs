//! Reading the hub's health, and waiting on it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::Hub;
use crate::status::{no_such_cluster, stopped};
use crate::{Error, ErrorKind, Phase, Resync, Scope, SourceStatus, Status};

impl<T> Hub<T> {
    /// Asks `check` now and after each change, until it has an answer.
    pub(crate) async fn until<R>(&self, check: impl FnMut() -> Option<R>) -> R {
        self.ask(&self.changed, check).await
    }

    /// Like `until`, for a `check` that only a sync, a refusal, a resync or a stop can answer.
    pub(crate) async fn until_milestone<R>(&self, check: impl FnMut() -> Option<R>) -> R {
        self.ask(&self.milestone, check).await
    }

    async fn ask<R>(&self, bell: &Notify, mut check: impl FnMut() -> Option<R>) -> R {
        loop {
            let changed = bell.notified();
            if let Some(answer) = check() {
                // A state is visible a moment before its events are queued, under this lock.
                drop(self.links.lock());
                return answer;
            }
            changed.await;
        }
    }

    pub(crate) fn status(&self, view: &Scope) -> Status {
        // Under the lock, a state is never seen without the events that it has queued.
        let links = self.links.lock();
        let (state, stopped) = (self.state.load_full(), self.is_stopped());
        let subscribers =
            links.subscribers.iter().filter(|mailbox| mailbox.terms.view.overlaps(view));
        let subscribers = subscribers.map(|mailbox| mailbox.status()).collect();
        drop(links);
        let mut sources: Vec<SourceStatus> = state.sources_of(view).cloned().collect();
        for source in sources.iter_mut().filter(|_| stopped) {
            (source.phase, source.retry_at) = (Phase::Stopped, None);
            source.stale_since = source.stale_since.or(source.heard_at);
        }
        Status {
            name: self.name.clone(),
            stopped,
            missing_cluster: self.missing_cluster(view),
            objects: state.len(view),
            undecodable: state
                .undecodable
                .keys()
                .filter(|key| view.contains(key))
                .cloned()
                .collect(),
            sources,
            subscribers,
        }
    }

    fn missing_cluster(&self, view: &Scope) -> Option<Error> {
        (!self.state.load().has_cluster_of(view)).then(|| no_such_cluster(&self.name, view))
    }

    /// How a wait for sync ends, or `None` while it goes on.
    pub(crate) fn sync_verdict(&self, view: &Scope) -> Option<Result<(), Error>> {
        let is_stopped = self.is_stopped();
        let state = self.state.load();
        if state.is_synced(view) {
            return Some(Ok(()));
        }
        if is_stopped {
            return Some(Err(stopped(&self.name)));
        }
        let mut unsynced = state.sources_of(view).filter(|source| !source.synced);
        unsynced.find_map(|source| source.refusal.clone()).or(self.missing_cluster(view)).map(Err)
    }

    pub(crate) async fn synced_within(&self, view: &Scope, limit: Duration) -> Result<(), Error> {
        let verdict =
            tokio::time::timeout(limit, self.until_milestone(|| self.sync_verdict(view))).await;
        verdict.unwrap_or_else(|_| {
            let state = self.state.load();
            let unsynced = state.sources_of(view).filter(|source| !source.synced);
            unsynced.max_by_key(|source| source.last_error.is_some()).map_or(Ok(()), |source| {
                let error = source.explain(&format!("did not sync within {limit:?}"));
                Err(error.with_kind(ErrorKind::TimedOut))
            })
        })
    }

    pub(crate) async fn ended(&self) {
        let ended = || self.is_stopped() && self.drivers.load(Ordering::SeqCst) == 0;
        self.until_milestone(|| ended().then_some(())).await;
    }
}

impl<T: Send + Sync + 'static> Hub<T> {
    /// Starts a resync now. The future only tells how it went.
    pub(crate) fn resync(
        self: &Arc<Self>,
        view: &Scope,
        mode: Resync,
    ) -> BoxFuture<'static, Result<(), Error>> {
        if let Some(error) = self.missing_cluster(view) {
            return Box::pin(std::future::ready(Err(error)));
        }
        let (ticket, asked) = match mode {
            Resync::FromServer => self.order_resync(view),
            Resync::FromCache => {
                self.replay(view, |_| true);
                (0, Vec::new())
            }
        };
        let (hub, too_late) = (self.clone(), self.is_stopped());
        Box::pin(async move {
            let verdict = || {
                let is_stopped = hub.is_stopped();
                let state = hub.state.load();
                let owing =
                    asked.iter().filter(|(scope, id)| is_stopped || hub.has_source(scope, *id));
                let owing = owing.filter_map(|(scope, _)| state.sources.get(scope));
                let mut owing = owing.filter(|source| source.resyncs_served < ticket).peekable();
                match owing.peek() {
                    None if !too_late => Some(Ok(())),
                    _ if is_stopped => Some(Err(stopped(&hub.name))),
                    _ => owing.find_map(|source| source.refusal.clone()).map(Err),
                }
            };
            hub.until_milestone(verdict).await
        })
    }
}
