//! Lets a fake server learn when its clients have nothing left to do.

use std::sync::Weak;
use std::time::Duration;

use informer_core::internal::Monitor;

use crate::Collection;

/// Hears of everything that runs on a [`Transport`](crate::Transport), through
/// handles that keep nothing alive. `informer-fake` builds its `settle()` on this.
pub trait Observer: Send + Sync + 'static {
    /// An informer has started, or has moved to another version. Each of its sources reads
    /// `collection`, in the namespace of the source's scope. This must not call the factory.
    fn informer_started(&self, informer: Monitor, collection: &Collection);

    /// Something has been given to [`Factory::track`](crate::Factory::track).
    fn work_started(&self, work: Weak<dyn Activity>);
}

/// What goes on after an event has been handled, such as a controller's reconciles.
pub trait Activity: Send + Sync + 'static {
    /// What is running or due, in words for a diagnosis, or `None` when idle. Work that an event
    /// causes must show here before the subscriber that took the event asks for the next.
    fn pending(&self) -> Option<String>;

    /// A count that grows with each piece of work done. It tells a hot loop from a long wait.
    fn progress(&self) -> u64;

    /// How many pieces of failed work are waiting for a retry that `settle()` should wait for.
    /// That wait has no time limit, so work that keeps failing must soon drop out of the count.
    ///
    /// `since_fault` is the time since a counted fault last hit a write, or since the cluster was
    /// healed. Count each attempt that began at least that long ago, since its retry may succeed.
    fn pending_retries(&self, since_fault: Option<Duration>) -> usize {
        let _ = since_fault;
        0
    }
}
