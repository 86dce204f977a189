//! A `ListWatch` whose values pass through a closure.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;

use crate::{
    Error, Item, Key, List, ListPart, ListRequest, ListWatch, Watch, WatchEvent, WatchRequest,
};

pub(crate) struct Transformed<T, U> {
    pub(crate) inner: Arc<dyn ListWatch<Value = T>>,
    pub(crate) transform: Arc<dyn Fn(T) -> U + Send + Sync>,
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

    async fn current_version(&self) -> Result<String, Error> {
        self.inner.current_version().await
    }

    async fn check_version(&self, resource_version: &str) -> Result<(), Error> {
        self.inner.check_version(resource_version).await
    }

    async fn contains(&self, key: &Key) -> Result<bool, Error> {
        self.inner.contains(key).await
    }
}
