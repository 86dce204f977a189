//! The trait that a collection implements, and what passes through it.

mod item;
mod list;
#[cfg(any(test, feature = "mockall"))]
mod mock;
mod pointers;
mod transformed;
mod watch;

use std::cmp::Ordering;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::item::Item;
pub use self::list::{List, ListPart, ListRequest, cut_short};
#[cfg(any(test, feature = "mockall"))]
pub use self::mock::MockListWatch;
pub(crate) use self::transformed::Transformed;
pub use self::watch::{Watch, WatchEvent, WatchRequest};
use crate::version::went_back;
use crate::{Error, ErrorKind, Key, WireFormat, compare_versions};

/// A collection that can be listed, and watched from the version of a list.
///
/// Implement [`list`](Self::list) and [`watch`](Self::watch) with
/// [`#[async_trait]`](crate::async_trait); the rest is optional. Do not retry or sleep in them:
/// the informer sets deadlines, backs off, resumes and lists again, led by each error's
/// [`ErrorKind`]. It cancels a request by dropping its future or stream.
#[async_trait]
pub trait ListWatch: Send + Sync + 'static {
    /// What the store holds for each object.
    type Value: Send + Sync + 'static;

    /// Returns the objects, or a page of them, and the version of the collection that they show.
    async fn list(&self, request: ListRequest) -> Result<List<Self::Value>, Error>;

    /// Returns every change after the request's version, in order.
    ///
    /// If the history no longer reaches back that far, fail with [`ErrorKind::Expired`], here or
    /// in the stream.
    async fn watch(&self, request: WatchRequest) -> Result<Watch<Self::Value>, Error>;

    /// A list and a watch in one stream: each current object as [`WatchEvent::Added`], then
    /// [`WatchEvent::ListEnd`], then the changes. The request has no version.
    ///
    /// After [`ErrorKind::Unsupported`], which is the default, the informer lists in pages and
    /// never asks again. After [`ErrorKind::Invalid`] it does so for this one list. Neither is
    /// reported as an error.
    async fn stream_list(&self, _request: WatchRequest) -> Result<Watch<Self::Value>, Error> {
        Err(Error::new(ErrorKind::Unsupported, "no streaming lists"))
    }

    /// The version that a list would have now. It should be much cheaper than a list.
    ///
    /// The informer asks for it while a watch goes unanswered, or a streaming list may have lost
    /// its end marker, to learn which fault it has met. It also asks when a controller has to know
    /// that the store is current. The default fails with [`ErrorKind::Unsupported`], and the
    /// informer then relies on its deadlines and on lists.
    async fn current_version(&self) -> Result<String, Error> {
        Err(Error::new(ErrorKind::Unsupported, "no cheap way to learn the current version"))
    }

    /// Fails with [`ErrorKind::VersionTooNew`] if the collection has not reached this version, as
    /// after a restore from a backup. It is asked before a broken watch is resumed, and should be
    /// cheap. The default compares with [`current_version`](Self::current_version), and trusts
    /// every version if that is unsupported.
    async fn check_version(&self, resource_version: &str) -> Result<(), Error> {
        let (ours, theirs) = match self.current_version().await {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
            current => (resource_version, current?),
        };
        if compare_versions(ours, &theirs) == Some(Ordering::Greater) {
            return Err(went_back(ours, &theirs));
        }
        Ok(())
    }

    /// Whether the collection holds this key right now. It lets
    /// [`Store::wait_for_version`](crate::Store::wait_for_version) answer promptly for a write
    /// that a selector hides. The default fails with [`ErrorKind::Unsupported`].
    async fn contains(&self, _key: &Key) -> Result<bool, Error> {
        Err(Error::new(ErrorKind::Unsupported, "no lookup by key"))
    }

    /// The version that this key has in the collection right now, or `None` if it is not there.
    #[doc(hidden)]
    async fn version_of(&self, _key: &Key) -> Result<Option<String>, Error> {
        Err(Error::new(ErrorKind::Unsupported, "no lookup by key"))
    }

    /// Which writes can show in this collection.
    #[doc(hidden)]
    fn collection_id(&self) -> Option<&CollectionId> {
        None
    }

    /// The format in use and the reason for it, for the source's status.
    #[doc(hidden)]
    fn wire_format(&self) -> Option<(WireFormat, Arc<str>)> {
        None
    }
}

/// A resource on one server. A write and a source that have the same one are about the same objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CollectionId {
    /// Tells apart the connections that exist at one time.
    pub connection: usize,
    /// Whether it is reached through kcp's logical clusters.
    pub has_logical_clusters: bool,
    /// Such as `deployments.apps`.
    pub resource: String,
}

/// An [extension](Error::with_extension) of the error of a list or a watch. It says that the
/// `ListWatch` has changed how it reads, so the request is to be made again at once and the error
/// is not to be reported. A `ListWatch` may do this only a few times in its life.
#[derive(Debug)]
pub struct RetryAtOnce;
