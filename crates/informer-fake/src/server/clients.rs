//! The informers and the tracked work that `settle()` waits for.

use std::collections::HashSet;
use std::sync::Weak;

use informer_api::{Activity, Collection};
use informer_core::internal::Monitor;

#[derive(Clone, Default)]
pub(crate) struct Clients {
    pub(crate) informers: Vec<(Monitor, Collection)>,
    pub(crate) work: Vec<Weak<dyn Activity>>,
    prune_at: usize,
}

impl Clients {
    /// Drops the clients that are gone, and all but the latest entry of each informer.
    pub(crate) fn prune(&mut self) {
        let mut seen = HashSet::new();
        self.informers.reverse();
        self.informers.retain(|(informer, _)| !informer.is_gone() && seen.insert(informer.clone()));
        self.informers.reverse();
        self.work.retain(|work| work.strong_count() > 0);
        self.prune_at = 2 * (self.informers.len() + self.work.len());
    }

    /// Prunes each time that the lists have doubled, so that adding a client takes constant time.
    pub(crate) fn prune_if_due(&mut self) {
        if self.informers.len() + self.work.len() >= self.prune_at {
            self.prune();
        }
    }
}
