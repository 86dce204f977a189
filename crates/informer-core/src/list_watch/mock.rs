//! A mockall mock of the trait.
#![allow(missing_docs, reason = "mockall generates the items")]

use async_trait::async_trait;

use super::{List, ListRequest, ListWatch, Watch, WatchRequest};
use crate::Error;

mockall::mock! {
    /// A mockall mock of [`ListWatch`], with `expect_list` and `expect_watch`.
    ///
    /// The optional methods keep their defaults. The informer catches a panic, so an unexpected
    /// call shows as an error of kind [`Panicked`](crate::ErrorKind::Panicked).
    pub ListWatch<T: Send + Sync + 'static> {}

    #[async_trait]
    impl<T: Send + Sync + 'static> ListWatch for ListWatch<T> {
        type Value = T;

        async fn list(&self, request: ListRequest) -> Result<List<T>, Error>;
        async fn watch(&self, request: WatchRequest) -> Result<Watch<T>, Error>;
    }
}
