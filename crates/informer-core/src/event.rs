//! The events that subscribers receive.

use std::fmt;
use std::sync::Arc;

use derive_where::derive_where;

use crate::{Error, Key, Object, Scope};

/// An event that a subscriber receives.
///
/// For each key the order is `Added`, any number of `Modified`, then `Deleted`, and this can
/// repeat. Those three variants will gain no field, so a test of a handler can build them.
#[non_exhaustive]
#[derive_where(Clone)]
pub enum Event<T> {
    /// An object appeared, or entered a selector or filter.
    Added {
        /// The object.
        object: Object<T>,
        /// How the informer learned of the change.
        cause: Cause,
    },
    /// An object changed, or is replayed by a resync.
    Modified {
        /// The state that this subscriber last saw.
        old: Object<T>,
        /// The state now.
        new: Object<T>,
        /// How the informer learned of the change.
        cause: Cause,
    },
    /// An object was deleted. One that leaves a selector or filter looks exactly the same.
    Deleted {
        /// The last known state.
        last: Object<T>,
        /// How the informer learned of the change.
        cause: Cause,
    },
    /// Every initial object has been delivered. It comes once.
    Synced,
    /// A source is up to date as of this version, with no change to report.
    #[non_exhaustive]
    Bookmark {
        /// The version of the collection.
        resource_version: Arc<str>,
    },
    /// A request failed and will be retried, or one object could not be read.
    Error(Error),
    /// This subscriber's backlog passed its limit. Until it has caught up, the changes to each
    /// key are merged and only the latest bookmark and error are kept.
    Merging,
}

/// How the informer learned of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Cause {
    /// A source's first list or its saved objects, or the replay to a late subscriber.
    Initial,
    /// A watch delivered the change.
    Watch,
    /// A later list, or the first after a start from saved objects, differed from the store, so a deleted object's `last` may be stale.
    Relist,
    /// Nothing changed: the object is replayed.
    Resync,
    /// The informer stopped watching the object, which may still exist.
    Unwatched,
}

impl Cause {
    /// The cause as one lower-case word.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Initial => "initial",
            Self::Watch => "watch",
            Self::Relist => "relist",
            Self::Resync => "resync",
            Self::Unwatched => "unwatched",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl<T> Event<T> {
    /// The newest state of the object, if this is a change.
    pub fn object(&self) -> Option<&Object<T>> {
        self.change().map(|(object, _)| object)
    }

    /// The cause, if this is a change.
    pub fn cause(&self) -> Option<Cause> {
        self.change().map(|(_, cause)| cause)
    }

    /// The key of the object that changed, or that an error is about.
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Error(error) => error.key(),
            _ => self.object().map(Object::key),
        }
    }

    fn change(&self) -> Option<(&Object<T>, Cause)> {
        match self {
            Self::Added { object, cause }
            | Self::Modified { new: object, cause, .. }
            | Self::Deleted { last: object, cause } => Some((object, *cause)),
            Self::Synced | Self::Bookmark { .. } | Self::Error(_) | Self::Merging => None,
        }
    }

    /// The key that this event changes in the store, and its new object or `None` for a deletion.
    /// A replayed object changes nothing.
    pub(crate) fn store_change(&self) -> Option<(&Key, Option<&Object<T>>)> {
        match self {
            Self::Modified { old, new, .. } if Object::ptr_eq(old, new) => None,
            Self::Deleted { last, .. } => Some((last.key(), None)),
            _ => self.object().map(|new| (new.key(), Some(new))),
        }
    }

    /// Groups events by the view that they are for. The first group is all of them, for the view of
    /// the whole informer. Then come runs of consecutive events, in order: a run in one cluster is
    /// for that cluster's view, and a run of events with no key has `None`.
    pub(crate) fn by_view(events: &[Self]) -> impl Iterator<Item = (Option<Scope>, &[Self])> {
        let runs = events.chunk_by(|a, b| a.key().map(Key::cluster) == b.key().map(Key::cluster));
        let runs = runs.filter_map(|run| match run[0].key() {
            Some(key) => Some((Some(Scope::all().in_cluster(key.cluster()?)), run)),
            None => Some((None, run)),
        });
        (!events.is_empty()).then(|| (Some(Scope::all()), events)).into_iter().chain(runs)
    }

    /// The event with which a resync replays an object.
    pub(crate) fn replay(object: &Object<T>) -> Self {
        Self::Modified { old: object.clone(), new: object.clone(), cause: Cause::Resync }
    }
}

/// One short line, such as `Deleted shop/web (relist)`, for logs and for assertions.
impl<T> fmt::Display for Event<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut change = |name: &str, object: &Object<T>, cause: &Cause| {
            write!(f, "{name} {} ({cause})", object.key().as_str().escape_debug())
        };
        match self {
            Self::Added { object, cause } => change("Added", object, cause),
            Self::Modified { new, cause, .. } => change("Modified", new, cause),
            Self::Deleted { last, cause } => change("Deleted", last, cause),
            Self::Synced => f.write_str("Synced"),
            Self::Bookmark { resource_version } => {
                write!(f, "Bookmark {}", resource_version.escape_debug())
            }
            Self::Error(error) => write!(f, "Error: {error}"),
            Self::Merging => f.write_str("Merging"),
        }
    }
}

/// Compares the printed line: `assert_eq!(events.drain(), ["Added a (watch)"])`.
impl<T> PartialEq<&str> for Event<T> {
    fn eq(&self, line: &&str) -> bool {
        self.to_string().as_str() == *line
    }
}

impl<T> fmt::Debug for Event<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
