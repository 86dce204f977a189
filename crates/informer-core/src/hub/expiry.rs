//! Keeping deleted objects, and dropping each when its time is up.

use std::sync::{Arc, Weak};

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::publisher::Publisher;
use super::running::Hub;
use crate::settings::Retention;

impl<T: Send + Sync + 'static> Hub<T> {
    /// Keeps deleted objects for at least this long, and at least this many.
    pub(crate) fn keep_deleted(&self, asked: Retention) {
        // Each request for a shared informer asks again, and should not wait for the lock.
        if self.publisher.state.load().deleted.retention().is_some_and(|it| it.max(asked) == it) {
            return;
        }
        let mut change = self.publisher.lock();
        let before = change.state.deleted.retention();
        let retention = before.map_or(asked, |before| before.max(asked));
        change.state.deleted.set_retention(retention, &change.state.objects);
        change.publish_silently();
        if before.is_none() {
            let first_deleted = self.publisher.first_deleted.subscribe();
            self.runtime.spawn(expire(Arc::downgrade(&self.publisher), first_deleted));
        }
    }
}

/// Runs until the publisher is dropped, since a stopped informer's store can still be read.
async fn expire<T>(publisher: Weak<Publisher<T>>, mut first_deleted: watch::Receiver<()>) {
    while let Some(due) = publisher.upgrade().map(|publisher| publisher.drop_expired()) {
        match due {
            Some(due) => _ = timeout_at(due, first_deleted.changed()).await,
            None => _ = first_deleted.changed().await,
        }
    }
}

impl<T> Publisher<T> {
    /// Returns when the next object is due.
    fn drop_expired(&self) -> Option<Instant> {
        let mut change = self.lock();
        change.state.drop_expired(Instant::now());
        change.publish_silently().deleted.next_expiry()
    }
}
