//! The events that a subscriber to a discovering factory receives.

use std::fmt;

use derive_where::derive_where;
use informer_core::{Error, Event};

use crate::ApiResource;

/// An event from a [`DiscoveringFactory`](crate::DiscoveringFactory), which covers every type.
#[non_exhaustive]
#[derive_where(Clone)]
pub enum ResourceEvent<T> {
    /// An event of one type's informer, that informer's own `Synced` included.
    #[non_exhaustive]
    Of {
        /// The resource, at the version that is watched when the event is taken.
        resource: ApiResource,
        /// The event.
        event: Event<T>,
    },
    /// Every source is ready, and every initial object of every type has been delivered. It comes
    /// once.
    Synced,
    /// A source of resources, or one API group, cannot be read. The resources that were known from
    /// it are still watched. The same error is reported only once while it lasts.
    Error(Error),
    /// This subscriber is so far behind that the events of some types were dropped. Those types
    /// were added and removed before it read any of their events.
    Merging,
}

/// One short line, such as `deployments.apps: Added shop/web (watch)`.
impl<T> fmt::Display for ResourceEvent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of { resource, event } => {
                write!(f, "{}: {event}", resource.to_string().escape_debug())
            }
            Self::Synced => f.write_str("Synced"),
            Self::Error(error) => write!(f, "Error: {error}"),
            Self::Merging => f.write_str("Merging"),
        }
    }
}

impl<T> fmt::Debug for ResourceEvent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
