//! The request for a watch and its answer.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use derive_where::derive_where;
use futures_util::stream::{BoxStream, Stream, StreamExt};

use crate::{Error, Item};

/// Asks for the changes to a collection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchRequest {
    resource_version: String,
    timeout: Duration,
}

impl WatchRequest {
    /// Asks for the changes after `resource_version`, for as long as `timeout`.
    pub fn new(resource_version: impl Into<String>, timeout: Duration) -> Self {
        Self { resource_version: resource_version.into(), timeout }
    }

    /// The last version seen: that of the list, or of a later change or bookmark. It is empty
    /// for a streaming list, and where the list gave none.
    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// How long the watch is wanted, in whole seconds. The informer drops it after that, so a
    /// source may ignore this; see [`Watch::timed_by_server`].
    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

/// One message of a [`Watch`]. A change moves the informer to its item's version.
#[derive(Debug)]
#[non_exhaustive]
pub enum WatchEvent<T> {
    /// An object appeared. One that the store has already counts as modified.
    Added(Item<T>),
    /// An object changed. One that the store lacks counts as added.
    Modified(Item<T>),
    /// An object was deleted. The item's version is that of the deletion.
    Deleted(Item<T>),
    /// Nothing changed up to this version.
    Bookmark(String),
    /// In a streaming list: every current object has been sent, as of this version.
    ListEnd(String),
}

/// A stream of changes. After its end, or its first error, the informer resumes.
///
/// Dropping it cancels the request.
#[must_use]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Watch<T> {
    events: BoxStream<'static, Result<WatchEvent<T>, Error>>,
    timed_by_server: bool,
}

impl<T> Watch<T> {
    /// Wraps a stream of changes.
    pub fn new(events: impl Stream<Item = Result<WatchEvent<T>, Error>> + Send + 'static) -> Self {
        Self { events: events.boxed(), timed_by_server: false }
    }

    /// Declares that the other end closes the stream at the request's timeout. One that stays
    /// open well past it is then reported as a stall, instead of being renewed quietly.
    pub fn timed_by_server(mut self) -> Self {
        self.timed_by_server = true;
        self
    }

    /// Whether the other end closes the stream at the request's timeout.
    pub fn is_timed_by_server(&self) -> bool {
        self.timed_by_server
    }
}

impl<T> Stream for Watch<T> {
    type Item = Result<WatchEvent<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.events.poll_next_unpin(cx)
    }
}
