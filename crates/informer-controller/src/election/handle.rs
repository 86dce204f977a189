//! What the clones of an `Election` and its `Term`s share.

use std::fmt;

use tokio::sync::watch;

use super::machine::Machine;

pub(super) struct Handle {
    pub(super) identity: String,
    pub(super) machine: watch::Receiver<Machine>,
    /// Set to true by the first wait for a term, which starts the driver. When this is dropped,
    /// the driver releases the Lease and ends.
    pub(super) wanted: watch::Sender<bool>,
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holder = self.machine.borrow().holder().map(str::to_owned);
        write!(f, "identity: {:?}, holder: {holder:?}", self.identity)
    }
}
