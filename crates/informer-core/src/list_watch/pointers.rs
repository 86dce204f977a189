//! Implements `ListWatch` for an `Arc` or a `Box` of one.

use std::sync::Arc;

use async_trait::async_trait;

use super::CollectionId;
use crate::{Error, Key, List, ListRequest, ListWatch, Watch, WatchRequest, WireFormat};

macro_rules! forward {
    ($pointer:ident) => {
        #[async_trait]
        impl<L: ListWatch + ?Sized> ListWatch for $pointer<L> {
            type Value = L::Value;

            async fn list(&self, request: ListRequest) -> Result<List<L::Value>, Error> {
                L::list(self, request).await
            }

            async fn watch(&self, request: WatchRequest) -> Result<Watch<L::Value>, Error> {
                L::watch(self, request).await
            }

            async fn stream_list(&self, request: WatchRequest) -> Result<Watch<L::Value>, Error> {
                L::stream_list(self, request).await
            }

            async fn current_version(&self) -> Result<String, Error> {
                L::current_version(self).await
            }

            async fn check_version(&self, resource_version: &str) -> Result<(), Error> {
                L::check_version(self, resource_version).await
            }

            async fn contains(&self, key: &Key) -> Result<bool, Error> {
                L::contains(self, key).await
            }

            async fn version_of(&self, key: &Key) -> Result<Option<String>, Error> {
                L::version_of(self, key).await
            }

            fn collection_id(&self) -> Option<&CollectionId> {
                L::collection_id(self)
            }

            fn wire_format(&self) -> Option<(WireFormat, Arc<str>)> {
                L::wire_format(self)
            }
        }
    };
}

forward!(Arc);
forward!(Box);
