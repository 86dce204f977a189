//! Numbers that tell subscribers, indexes and waits apart.

use std::sync::atomic::{AtomicU64, Ordering};

/// A number that is higher than any given out before in this process.
pub(crate) fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
