//! Whoever has to hear of the changes of a set: of namespaces, of clusters or of slots.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use derive_where::derive_where;

/// Weak references, keyed by address so that a follower is registered only once.
#[derive_where(Default)]
pub(crate) struct Followers<F: ?Sized>(HashMap<usize, Weak<F>>);

impl<F: ?Sized> Followers<F> {
    pub(crate) fn add(&mut self, follower: Weak<F>) {
        // Remove dead followers only when the map would grow, so that each addition takes amortized
        // constant time.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, other| other.strong_count() > 0);
        }
        self.0.insert(follower.as_ptr().addr(), follower);
    }

    /// Those that still exist. Call them only after the set's lock is released.
    pub(crate) fn alive(&self) -> Vec<Arc<F>> {
        self.0.values().filter_map(Weak::upgrade).collect()
    }
}
