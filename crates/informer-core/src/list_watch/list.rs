//! The request for a list and its answer.

use std::pin::Pin;
use std::task::{Context, Poll};

use derive_where::derive_where;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use crate::{Error, ErrorKind, Item};

/// Asks for a collection, or for one page of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListRequest {
    limit: Option<u32>,
    page_token: Option<String>,
    accepts_stale: bool,
    min_version: Option<String>,
}

impl ListRequest {
    /// Asks for the whole of the current state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for at most this many objects; 0 means all.
    #[must_use]
    pub fn with_limit(mut self, objects: u32) -> Self {
        self.limit = (objects > 0).then_some(objects);
        self
    }

    /// Asks for the page that an earlier one pointed to.
    #[must_use]
    pub fn with_page_token(mut self, token: impl Into<String>) -> Self {
        self.page_token = Some(token.into());
        self
    }

    /// Allows an answer from a cache that may be behind.
    #[must_use]
    pub fn accepting_stale(mut self) -> Self {
        self.accepts_stale = true;
        self
    }

    /// Allows an answer from a cache that has reached `version`. See
    /// [`min_version`](Self::min_version).
    #[must_use]
    pub fn with_min_version(mut self, version: impl Into<String>) -> Self {
        self.min_version = Some(version.into());
        self
    }

    /// The most objects wanted in this page. A source may ignore it and send all.
    pub fn limit(&self) -> Option<u32> {
        self.limit
    }

    /// The token with which the previous page ended.
    pub fn page_token(&self) -> Option<&str> {
        self.page_token.as_deref()
    }

    /// Whether an answer from a cache that may be behind will do.
    pub fn accepts_stale(&self) -> bool {
        self.accepts_stale
    }

    /// The version that a cache must have reached to answer this list, if a cache may. Empty
    /// stands for the collection's current version. The informer sets it on the first try of a
    /// relist. A source may ignore it, since the current state is always a right answer.
    pub fn min_version(&self) -> Option<&str> {
        self.min_version.as_deref()
    }
}

/// One piece of a [`List`].
#[derive(Debug)]
#[non_exhaustive]
pub enum ListPart<T> {
    /// An object.
    Item(Item<T>),
    /// A malformed entry that has no key. It is reported and the list goes on.
    Skipped(Error),
    /// The last piece. A list that ends without it is incomplete, and changes nothing.
    /// [`ListPart::end`] makes one.
    #[non_exhaustive]
    End {
        /// The version to watch from. If it is empty, no watch can be resumed and each is
        /// followed by a new list.
        resource_version: String,
        /// The token of the next page, if there is one. Empty means none.
        next_page: Option<String>,
    },
}

impl<T> ListPart<T> {
    /// The last piece of a list, or of one page if `next_page` is set.
    pub fn end(resource_version: impl Into<String>, next_page: Option<String>) -> Self {
        Self::End { resource_version: resource_version.into(), next_page }
    }
}

/// A collection or a page of it: a stream of items that ends with the version.
///
/// Dropping it cancels the request.
#[must_use]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct List<T>(BoxStream<'static, Result<ListPart<T>, Error>>);

impl<T: 'static> List<T> {
    /// A whole collection as of `resource_version`.
    pub fn new(
        items: impl IntoIterator<Item = Item<T>>,
        resource_version: impl Into<String>,
    ) -> Self {
        Self::page(items, resource_version, None)
    }

    /// One page. Every page of a list must show the same version.
    pub fn page(
        items: impl IntoIterator<Item = Item<T>>,
        resource_version: impl Into<String>,
        next_page: Option<String>,
    ) -> Self {
        let end = ListPart::end(resource_version, next_page);
        let parts: Vec<_> = items.into_iter().map(ListPart::Item).chain([end]).map(Ok).collect();
        Self::from_stream(stream::iter(parts))
    }

    /// A list whose items arrive one at a time, so that it is never in memory as a whole.
    pub fn from_stream(
        parts: impl Stream<Item = Result<ListPart<T>, Error>> + Send + 'static,
    ) -> Self {
        Self(parts.boxed())
    }
}

impl<T> Stream for List<T> {
    type Item = Result<ListPart<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

/// The error for a list whose stream has ended with no end marker.
pub fn cut_short() -> Error {
    Error::new(ErrorKind::Transport, "the answer ended before the list did")
}
