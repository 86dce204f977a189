//! Namespaces and names across kcp's logical clusters.
//!
//! kcp stores an object under its cluster, then its namespace and name. Asked for one namespace or
//! name in all clusters, in the path or in a field selector, it looks for a cluster of that name
//! and answers with an empty list. So we ask for everything and sift it here.

use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use informer_core::{
    Error, Key, List, ListPart, ListRequest, ListWatch, Watch, WatchEvent, WatchRequest,
};

/// What each key must have.
#[derive(Clone, Default)]
pub(crate) struct Sieve {
    pub(crate) namespaces: Vec<String>,
    pub(crate) names: Vec<String>,
}

impl Sieve {
    fn passes(&self, key: &Key) -> bool {
        self.names.iter().all(|name| name == key.name())
            && self.namespaces.iter().all(|name| name == key.namespace().unwrap_or(""))
    }
}

pub(crate) struct Sifted<L> {
    pub(crate) inner: L,
    pub(crate) sieve: Arc<Sieve>,
}

impl<T: Send + Sync + 'static, L: ListWatch<Value = T>> Sifted<L> {
    fn sift(&self, watch: Watch<T>) -> Watch<T> {
        let sieve = self.sieve.clone();
        let events = watch.try_filter(move |event| {
            ready(match event {
                WatchEvent::Added(item)
                | WatchEvent::Modified(item)
                | WatchEvent::Deleted(item) => sieve.passes(item.header().key()),
                _ => true,
            })
        });
        Watch::new(events).timed_by_server()
    }
}

#[async_trait]
impl<T: Send + Sync + 'static, L: ListWatch<Value = T>> ListWatch for Sifted<L> {
    type Value = T;

    async fn list(&self, request: ListRequest) -> Result<List<T>, Error> {
        let (list, sieve) = (self.inner.list(request).await?, self.sieve.clone());
        Ok(List::from_stream(list.try_filter(move |part| {
            ready(!matches!(part, ListPart::Item(item) if !sieve.passes(item.header().key())))
        })))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        Ok(self.sift(self.inner.watch(request).await?))
    }

    async fn stream_list(&self, request: WatchRequest) -> Result<Watch<T>, Error> {
        Ok(self.sift(self.inner.stream_list(request).await?))
    }

    async fn current_version(&self) -> Result<String, Error> {
        self.inner.current_version().await
    }

    async fn contains(&self, key: &Key) -> Result<bool, Error> {
        Ok(self.sieve.passes(key) && self.inner.contains(key).await?)
    }
}
