//! The backends of one API server, and what has been learnt about it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use informer_core::internal::outside_deadline;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::backend::{DiscoveryBackend, Observer, ReadBackend, WriteBackend};
use crate::{Discovery, Limits};

/// This many lists may start at once. Later ones start [`LIST_GAP`] apart.
const LIST_BURST: u32 = 20;
const LIST_GAP: Duration = Duration::from_millis(20);

/// One API server, as a [`Factory`](crate::Factory) needs it.
pub struct Connection {
    pub(crate) reads: Arc<dyn ReadBackend>,
    pub(crate) writes: Option<Arc<dyn WriteBackend>>,
    pub(crate) discovery: Discovery,
    pub(crate) limits: Limits,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    /// The server has refused a streaming list as such, so no informer need ask again.
    pub(crate) lacks_streaming: AtomicBool,
    /// When the lists started so far would be through, had they all kept the gap.
    lists_until: Mutex<Option<Instant>>,
}

impl Connection {
    /// Joins the backends of one server.
    pub fn new(reads: Arc<dyn ReadBackend>, discovery: Arc<dyn DiscoveryBackend>) -> Self {
        Self {
            reads,
            writes: None,
            discovery: Discovery::new(discovery),
            limits: Limits::default(),
            observer: None,
            lacks_streaming: AtomicBool::new(false),
            lists_until: Mutex::new(None),
        }
    }

    /// Sets how much the server may send. The backends read documents and error bodies
    /// themselves, so they must keep those two limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Tells `observer` of everything that runs on this connection.
    #[must_use]
    pub fn with_observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Adds the means to write. Without it, every write fails as unsupported.
    #[must_use]
    pub fn with_writes(self, writes: Arc<dyn WriteBackend>) -> Self {
        Self { writes: Some(writes), ..self }
    }

    /// Waits for a turn to start a list, so that hundreds of informers are not one burst.
    pub(crate) async fn pace_list(&self) {
        let now = Instant::now();
        let until = {
            let mut until = self.lists_until.lock();
            let from = until.map_or(now, |until| until.max(now));
            *until.insert(from + LIST_GAP)
        };
        if until > now + LIST_GAP * LIST_BURST {
            outside_deadline(sleep_until(until - LIST_GAP * LIST_BURST)).await;
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
