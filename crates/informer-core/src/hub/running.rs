//! Joins the parts of a running informer, and stops them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use super::AnyHub;
use super::publisher::Publisher;
use super::sources::SourceSet;
use crate::mailbox::{AfterUnlock, Mailbox};
use crate::{Scope, Settings};

/// The parts of one informer. Holding this does not keep the informer running.
pub(crate) struct Hub<T> {
    pub(crate) name: Arc<str>,
    pub(crate) runtime: Handle,
    /// The default backlog limit of its subscribers.
    pub(crate) backlog_limit: usize,
    pub(crate) publisher: Arc<Publisher<T>>,
    pub(crate) sources: SourceSet<T>,
    /// The collections that are derived from it, which a fake cluster's `settle()` waits for.
    pub(super) derived: Mutex<Vec<Weak<dyn AnyHub>>>,
    /// The period of resyncs from the cache, and the task that does them.
    resync_timer: Mutex<Option<(Duration, AbortHandle)>>,
}

/// Stops the informer when it is dropped. Everything that needs the informer shares one of these.
pub(crate) struct KeepRunning<T>(pub(crate) Arc<Hub<T>>);

impl<T> Drop for KeepRunning<T> {
    fn drop(&mut self) {
        self.0.stop_with(Mailbox::discard);
    }
}

impl<T> Hub<T> {
    pub(crate) fn new(name: Arc<str>, settings: Settings, runtime: Handle) -> Self {
        let publisher = Arc::new(Publisher::new(name.clone()));
        let (backlog_limit, resync_timer) = (settings.backlog_limit, Mutex::new(None));
        let sources = SourceSet::new(publisher.clone(), settings);
        Self {
            name,
            runtime,
            backlog_limit,
            publisher,
            sources,
            derived: Mutex::default(),
            resync_timer,
        }
    }

    pub(crate) fn add_derived(&self, derived: Weak<dyn AnyHub>) {
        let mut all = self.derived.lock();
        // Removing those that are gone only before the vector grows keeps each addition cheap.
        if all.len() == all.capacity() {
            all.retain(|other| other.strong_count() > 0);
        }
        all.push(derived);
    }

    /// Reports every object as deleted and stops. Subscribers still get their queued events.
    pub(crate) fn stop_and_clear(&self) {
        if let Some(mut change) = self.publisher.change() {
            let events = change.state.clear(&Scope::all());
            change.writing.closed = true;
            change.publish(&[], &events);
        }
        self.stop_after_backlog();
    }

    /// Stops, and lets subscribers get their queued events.
    pub(crate) fn stop_after_backlog(&self) {
        self.stop_with(Mailbox::close);
    }

    /// Stops every part. `close` decides whether subscribers still get their queued events.
    pub(super) fn stop_with(&self, close: fn(&Mailbox<T>, &mut AfterUnlock<T>)) {
        self.publisher.stop(close);
        self.sources.stop();
        self.resync_timer.lock().take().inspect(|(_, task)| task.abort());
    }
}

impl<T: Send + Sync + 'static> Hub<T> {
    /// Shortens the period of resyncs from the cache.
    pub(crate) fn replay_every(&self, period: Duration) {
        let mut timer = self.resync_timer.lock();
        if self.publisher.is_stopped() || timer.as_ref().is_some_and(|timer| timer.0 <= period) {
            return;
        }
        let (publisher, mut due) = (Arc::downgrade(&self.publisher), Instant::now() + period);
        let task = self.runtime.spawn(async move {
            loop {
                sleep_until(due).await;
                let Some(publisher) = publisher.upgrade() else { return };
                publisher.replay(&Scope::all(), |subscribers| {
                    let all = subscribers.overlapping(&Scope::all()).into_iter();
                    all.filter(|mailbox| !mailbox.options.has_own_period).collect()
                });
                due = Instant::now() + period;
            }
        });
        timer.replace((period, task.abort_handle())).inspect(|(_, slower)| slower.abort());
    }
}
