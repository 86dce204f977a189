//! Whether a store shows a write that this program has made, and waiting until it does.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::wait::{HIDDEN_AFTER, topics};
use super::{Lookup, Snapshot, Store, Unknown};
use crate::hub::AnyHub;
use crate::list_watch::CollectionId;
use crate::{Header, Key, Shard, compare_versions};

/// A server may still be working on a request whose client has given up. So it is asked about such
/// a write only after this long.
const IN_PROGRESS_FOR: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for a watch that lags before the source has to prove that it is current, which
/// may cost a list. A working watch gets a bookmark each minute.
const LAG_LIMIT: Duration = Duration::from_secs(90);

/// A write that has been sent, and what is known of its result.
#[derive(Debug)]
pub struct OwnWrite {
    /// The server and the resource.
    pub collection: CollectionId,
    /// The object's key. Its name is empty if the server was to generate one and has not answered.
    pub key: Key,
    /// What came of it.
    pub outcome: WriteOutcome,
    /// When the request ended.
    pub ended: Instant,
}

/// What came of a write.
#[derive(Debug)]
pub enum WriteOutcome {
    /// The object is stored with this header.
    Stored(Header),
    /// The object is gone. This is its uid, if that is known.
    Removed(Option<String>),
    /// The server may or may not have made the write.
    Unknown,
}

/// An input of a derived collection, which shows a write once its inputs do and it has taken their
/// changes.
#[async_trait]
pub(crate) trait Upstream: Send + Sync {
    /// See [`OwnWrite::key_in`].
    fn key_of(&self, write: &OwnWrite, other_cluster: Option<&str>) -> Option<Key>;
    /// See [`OwnWrite::until_shown_by`]. It returns at once if the input cannot hold the object.
    async fn until_shown(&self, write: &OwnWrite, other_cluster: Option<&str>);
}

pub(crate) type Upstreams = [Arc<dyn Upstream>];

fn upstream<T>(store: &Store<T>) -> Option<Arc<Upstreams>> {
    store.upstream.as_ref()?.upgrade()
}

impl WriteOutcome {
    fn is_outside(&self, shard: &Shard, key: &Key) -> bool {
        match self {
            Self::Stored(header) => !shard.contains(header),
            Self::Removed(_) | Self::Unknown => shard.has_key(key) == Some(false),
        }
    }

    /// Whether the object of `key` belongs to another shard than the one that `store` holds.
    pub fn is_other_shards<T>(&self, store: &Store<T>, key: &Key) -> bool {
        let (snapshot, key) = (store.snapshot(), store.view.qualify(key.clone()));
        let shard = snapshot.state.sources.for_key(&key).and_then(|source| source.shard.as_ref());
        shard.is_some_and(|shard| self.is_outside(shard, &key))
    }
}

impl OwnWrite {
    /// The key that the object has in `store`, or `None` if the store cannot hold it. A server can
    /// be in several factories under different names, so `other_cluster` is tried too.
    pub fn key_in<T: Send + Sync + 'static>(
        &self,
        store: &Store<T>,
        other_cluster: Option<&str>,
    ) -> Option<Key> {
        if let Some(inputs) = upstream(store) {
            let keys = inputs.iter().filter_map(|input| input.key_of(self, other_cluster));
            return keys.max_by_key(|key| key.cluster().is_some());
        }
        let clusters = [self.key.cluster(), None, other_cluster].into_iter();
        let mut keys = clusters.map(|name| self.key.clone().in_cluster(name.unwrap_or("")));
        keys.find_map(|key| {
            let key = Some(store.view.qualify(key)).filter(|key| store.view.contains(key))?;
            let list_watch = store.hub().sources.list_watch_for(&key)?;
            (list_watch.collection_id() == Some(&self.collection)).then_some(key)
        })
    }

    /// Whether `store` can be seen to show this write or something later, without asking the
    /// server. That includes a store that no longer covers `key`.
    pub fn is_shown_by<T>(&self, store: &Store<T>, key: &Key) -> bool {
        let snapshot = store.snapshot();
        if store.upstream.is_some() {
            return snapshot.stopped;
        }
        let source = snapshot.state.sources.for_key(key).filter(|_| !snapshot.stopped);
        let Some(source) = source else { return true };
        source.shard.as_ref().is_some_and(|shard| self.outcome.is_outside(shard, key))
            || match &self.outcome {
                WriteOutcome::Stored(header) => shows(&snapshot, key, header.resource_version()),
                WriteOutcome::Removed(uid) => {
                    let held = snapshot.get(key).filter(|_| uid.is_some());
                    lacks(&snapshot, key)
                        || held.is_some_and(|it| it.header().uid() != uid.as_deref())
                }
                WriteOutcome::Unknown => false,
            }
    }

    /// Waits until `store` shows this write or something later, or is known to be current. It never
    /// fails: while the source cannot be read, it goes on waiting.
    pub async fn until_shown_by<T: Send + Sync + 'static>(&self, store: &Store<T>, key: &Key) {
        if let Some(inputs) = upstream(store) {
            for input in &*inputs {
                input.until_shown(self, key.cluster()).await;
            }
            return store.hub().flush(&store.view).await;
        }
        let version = match &self.outcome {
            WriteOutcome::Stored(header) => header.resource_version(),
            _ => None,
        };
        let is_shown = || self.is_shown_by(store, key).then_some(());
        tokio::select! {
            biased;
            () = store.hub().publisher.until(topics(key, version), is_shown) => {}
            () = self.until_proved(store, key) => {}
        }
    }

    /// For a write whose event does not come. It may be hidden by a selector, or never have been
    /// made. The server's state of that one object usually settles it, and otherwise a catch-up.
    async fn until_proved<T: Send + Sync + 'static>(&self, store: &Store<T>, key: &Key) {
        let hub = store.hub();
        let is_unknown = matches!(self.outcome, WriteOutcome::Unknown);
        sleep_until(self.ended + if is_unknown { IN_PROGRESS_FOR } else { HIDDEN_AFTER }).await;
        let lookup = async {
            let list_watch = hub.sources.list_watch_for(key).filter(|_| !key.name().is_empty())?;
            timeout(LOOKUP_TIMEOUT, list_watch.version_of(key)).await.ok()?.ok()
        };
        // A store that has the object gets an event for any write to it, even one that hides it.
        if !is_unknown && !lacks(&store.snapshot(), key) {
            sleep(LAG_LIMIT).await;
        } else if let Some(version) = lookup.await {
            let agrees = || match &version {
                Some(version) => shows(&store.snapshot(), key, Some(version)).then_some(()),
                None => lacks(&store.snapshot(), key).then_some(()),
            };
            let agreed = hub.publisher.until(topics(key, version.as_deref()), agrees);
            if timeout(LAG_LIMIT, agreed).await.is_ok() {
                return;
            }
        }
        let ticket = hub.sources.catch_up(&store.view, Some(key));
        let is_current = || {
            let state = hub.publisher.state.load();
            let source = state.sources.for_key(key);
            source.is_none_or(|source| !source.is_behind(ticket)).then_some(())
        };
        hub.publisher.until(topics(key, None), is_current).await;
    }
}

/// Whether the object or its source is at `version` or later.
fn shows<T>(snapshot: &Snapshot<T>, key: &Key, version: Option<&str>) -> bool {
    let state = &snapshot.state;
    let of_source = state.sources.for_key(key).and_then(|source| source.resource_version());
    let of_object = state.objects.get(key).and_then(|object| object.header().resource_version());
    let order = |ours| compare_versions(ours, version?);
    of_source.into_iter().chain(of_object).filter_map(order).any(Ordering::is_ge)
}

/// Whether the store is synced and has no object of this key.
fn lacks<T>(snapshot: &Snapshot<T>, key: &Key) -> bool {
    matches!(snapshot.lookup(key), Lookup::Absent | Lookup::Unknown(Unknown::NotWatched))
}

/// The resource that `store` would read `key` from, such as `deployments.apps`, if it is known.
pub fn resource_of<T: Send + Sync + 'static>(store: &Store<T>, key: &Key) -> Option<String> {
    let list_watch = store.hub().sources.list_watch_for(&store.view.qualify(key.clone()))?;
    Some(list_watch.collection_id()?.resource.clone())
}

/// Whether what `store` has for `key` does not come from its present server. It is saved, or the
/// key's cluster has been replaced in a set of clusters and has not been listed since.
pub fn is_unconfirmed<T>(store: &Store<T>, key: &Key) -> bool {
    let (state, key) = (store.hub().publisher.state.load(), store.view.qualify(key.clone()));
    let is_replaced = || state.sources.for_key(&key).is_some_and(|source| source.is_replaced);
    state.is_saved(&key) || state.sources.has_changing_clusters && is_replaced()
}
