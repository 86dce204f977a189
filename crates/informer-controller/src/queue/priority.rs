//! The two priorities of a work queue.

/// Why a key is queued, which decides how soon it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Something changed just now.
    Live,
    /// An initial list, a resync or a timer.
    Background,
}

impl Priority {
    pub(super) fn higher(self, other: Self) -> Self {
        if self == Self::Live { self } else { other }
    }
}
