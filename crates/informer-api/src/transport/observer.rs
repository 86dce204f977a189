//! Lets a fake server learn when its clients have nothing left to do.

use std::sync::Weak;
use std::time::Duration;

use informer_core::internal::Monitor;

use crate::Collection;

/// Is notified of every informer and controller that runs on a [`Transport`](crate::Transport). The
/// handles that it gets do not keep them alive. `informer-fake` builds its `settle()` on this.
pub trait Observer: Send + Sync + 'static {
    /// An informer has started, or has moved to another version. Each of its sources reads
    /// `collection`, in the namespace of the source's scope. This must not call the factory.
    fn informer_started(&self, informer: Monitor, collection: &Collection);

    /// An activity has been passed to [`Factory::track`](crate::Factory::track).
    fn work_started(&self, work: Weak<dyn Activity>);
}

/// Work that continues after an event has been handled, such as a controller's reconciles.
pub trait Activity: Send + Sync + 'static {
    /// Describes the work that is running or due, for diagnostics, or returns `None` when idle.
    /// Work that an event causes must show here before the subscriber that took the event asks for
    /// the next one.
    fn pending(&self) -> Option<String>;

    /// A count that grows with each piece of work done. It distinguishes a hot loop from a long
    /// wait.
    fn progress(&self) -> u64;

    /// How many pieces of failed work are waiting for a retry that `settle()` should wait for.
    /// That wait has no time limit, so work that keeps failing must soon drop out of the count.
    ///
    /// `since_fault` is the time since the fake cluster last failed a write with a fault that is
    /// injected a limited number of times, or since the cluster was healed. Count each attempt that
    /// began at least that long ago: the fault may have caused its failure, so its retry may
    /// succeed.
    #[doc(hidden)]
    fn pending_retries(&self, since_fault: Option<Duration>) -> usize {
        let _ = since_fault;
        0
    }
}
