//! Counts the users of a shared informer, to tell when it has had none for a while.

use std::time::Duration;

use informer_core::Informer;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// The users of one informer. Each request to the factory is one, for as long as anything that was
/// made from its handle exists.
#[derive(Clone)]
pub(super) struct Usage(watch::Sender<Users>);

#[derive(Clone, Copy)]
struct Users {
    count: usize,
    last_left_at: Instant,
    /// How long the informer may be idle. `None` means for ever, and users are then not counted.
    idle_time: Option<Duration>,
}

impl Users {
    fn stops_at(&self) -> Option<Instant> {
        self.last_left_at.checked_add(self.idle_time.filter(|_| self.count == 0)?)
    }
}

/// Is dropped with the last handle, store, index, stream or handler of one user.
struct User(Usage);

impl Drop for User {
    fn drop(&mut self) {
        self.0.0.send_modify(|users| {
            (users.count, users.last_left_at) = (users.count - 1, Instant::now());
        });
    }
}

impl Usage {
    pub(super) fn new(idle_time: Option<Duration>) -> Self {
        Self(watch::Sender::new(Users { count: 0, last_left_at: Instant::now(), idle_time }))
    }

    /// The handle for a new user, who lets the informer be idle for `idle_time`.
    pub(super) fn add_user<T: Send + Sync + 'static>(
        &self,
        informer: &Informer<T>,
        idle_time: Option<Duration>,
    ) -> Informer<T> {
        let mut is_counted = false;
        self.0.send_if_modified(|users| {
            users.idle_time = users.idle_time.zip(idle_time).map(|(ours, new)| ours.max(new));
            is_counted = users.idle_time.is_some();
            users.count += usize::from(is_counted);
            is_counted
        });
        if is_counted { informer.with_guard(User(self.clone())) } else { informer.clone() }
    }

    /// Whether the informer has had no user for as long as it may.
    pub(super) fn is_over(&self) -> bool {
        self.0.borrow().stops_at().is_some_and(|at| at <= Instant::now())
    }

    /// Calls `release` each time that [`is_over`](Self::is_over) may have become true. It never
    /// returns.
    pub(super) async fn when_over(&self, release: impl Fn()) {
        let mut users = self.0.subscribe();
        loop {
            let stops_at = users.borrow_and_update().stops_at();
            if let Some(at) = stops_at {
                if timeout_at(at, users.changed()).await.is_ok() {
                    continue;
                }
                release();
            }
            let _never_closed = users.changed().await;
        }
    }
}
