//! One `ListWatch` and its place in an informer.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;

use crate::{
    Error, Item, Key, List, ListPart, ListRequest, ListWatch, Scope, Shard, Watch, WatchEvent,
    WatchRequest,
};

/// A [`ListWatch`] with a name and the keys that it answers for.
///
/// Any `ListWatch` converts into a source of every key. Build one by hand to name it, transform
/// its values, or make it one of several behind a store.
pub struct Source<T> {
    pub(crate) list_watch: Arc<dyn ListWatch<Value = T>>,
    pub(crate) profile: Profile,
}

/// What the machine needs to know about a source.
#[derive(Clone, Debug)]
pub(crate) struct Profile {
    pub(crate) name: Arc<str>,
    pub(crate) scope: Scope,
    pub(crate) shard: Option<Shard>,
    pub(crate) optional: bool,
}

impl<T: Send + Sync + 'static> Source<T> {
    /// A source of every key, named after its type.
    pub fn new<L: ListWatch<Value = T>>(list_watch: L) -> Self {
        let path = std::any::type_name::<L>().split('<').next().unwrap_or_default();
        let name = path.rsplit("::").next().unwrap_or_default().into();
        let profile = Profile { name, scope: Scope::all(), shard: None, optional: false };
        Self { list_watch: Arc::new(list_watch), profile }
    }

    /// Sets what errors, logs and the status call it, such as `pods in shop`.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.profile.name = name.into().into();
        self
    }

    /// Sets the keys that it answers for. An item outside them is reported and left out. If the
    /// scope has a cluster, keys that have none are put in it.
    #[must_use]
    pub fn scope(mut self, scope: Scope) -> Self {
        self.profile.scope = scope;
        self
    }

    /// Keeps only one shard's items. The others are never decoded, but still move the version.
    #[must_use]
    pub fn shard(mut self, shard: Shard) -> Self {
        self.profile.shard = Some(shard);
        self
    }

    /// Makes it count as synced and empty, with no error, for as long as its requests fail with
    /// [`ErrorKind::Absent`](crate::ErrorKind::Absent).
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.profile.optional = true;
        self
    }

    /// Caches what `transform` makes of each value. It runs on the way in and must be brief; a
    /// panic in it is that object's error.
    pub fn transform<U: Send + Sync + 'static>(
        self,
        transform: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Source<U> {
        let list_watch = Transformed { inner: self.list_watch, transform: Arc::new(transform) };
        Source { list_watch: Arc::new(list_watch), profile: self.profile }
    }
}

impl<L: ListWatch> From<L> for Source<L::Value> {
    fn from(list_watch: L) -> Self {
        Self::new(list_watch)
    }
}

impl<T> fmt::Debug for Source<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Profile { name, scope, .. } = &self.profile;
        f.debug_struct("Source").field("name", name).field("scope", scope).finish_non_exhaustive()
    }
}

struct Transformed<T, U> {
    inner: Arc<dyn ListWatch<Value = T>>,
    transform: Arc<dyn Fn(T) -> U + Send + Sync>,
}

impl<T: Send + 'static, U: Send + 'static> Transformed<T, U> {
    fn mapper(&self) -> impl Fn(Item<T>) -> Item<U> + Send + 'static {
        let transform = self.transform.clone();
        move |item| {
            let transform = transform.clone();
            item.map(move |value| transform(value))
        }
    }

    fn map_watch(&self, watch: Watch<T>) -> Watch<U> {
        let (map, timed) = (self.mapper(), watch.is_timed_by_server());
        let watch = Watch::new(watch.map_ok(move |event| match event {
            WatchEvent::Added(item) => WatchEvent::Added(map(item)),
            WatchEvent::Modified(item) => WatchEvent::Modified(map(item)),
            WatchEvent::Deleted(item) => WatchEvent::Deleted(map(item)),
            WatchEvent::Bookmark(version) => WatchEvent::Bookmark(version),
            WatchEvent::ListEnd(version) => WatchEvent::ListEnd(version),
        }));
        if timed { watch.timed_by_server() } else { watch }
    }
}

#[async_trait]
impl<T: Send + Sync + 'static, U: Send + Sync + 'static> ListWatch for Transformed<T, U> {
    type Value = U;

    async fn list(&self, request: ListRequest) -> Result<List<U>, Error> {
        let list = self.inner.list(request).await?;
        let map = self.mapper();
        Ok(List::from_stream(list.map_ok(move |part| match part {
            ListPart::Item(item) => ListPart::Item(map(item)),
            ListPart::Skipped(error) => ListPart::Skipped(error),
            ListPart::End { resource_version, next_page } => {
                ListPart::End { resource_version, next_page }
            }
        })))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<U>, Error> {
        Ok(self.map_watch(self.inner.watch(request).await?))
    }

    async fn stream_list(&self, request: WatchRequest) -> Result<Watch<U>, Error> {
        Ok(self.map_watch(self.inner.stream_list(request).await?))
    }

    async fn check_version(&self, resource_version: &str) -> Result<(), Error> {
        self.inner.check_version(resource_version).await
    }

    async fn contains(&self, key: &Key) -> Result<bool, Error> {
        self.inner.contains(key).await
    }
}
