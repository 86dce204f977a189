//! The task that writes Events to the server, one at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use informer_api::{Activity, Factory, Resource, Writer};
use informer_core::internal::RateLimiter;
use informer_core::{Error, ErrorKind, Key};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::backlog::{Added, Backlog, REMEMBERED_LIMIT, Waiting};
use crate::text::whole_seconds;
use crate::{Priority, QueueOptions, WorkQueue};

const TIMEOUT: Duration = Duration::from_secs(10);
/// After a timeout, a cluster's Events fail at once for this long, so that they do not hold up those
/// of the other clusters.
const SKIP_FOR: Duration = Duration::from_secs(60);
/// With the backoff below, an Event outlasts an outage of about four minutes.
const RETRIES: u32 = 8;

pub(crate) struct Sender {
    backlog: Mutex<Backlog>,
    /// The keys of the Events in the backlog.
    queue: WorkQueue<Key>,
    start: Instant,
}

#[derive(Deserialize)]
struct StoredEvent {
    count: Option<i32>,
}

impl Sender {
    pub(super) fn spawn(factory: &Factory, component: &str, plural: &str) -> Arc<Self> {
        let options = QueueOptions::default().name(format!("{component} events of {plural}"));
        let queue = WorkQueue::with_options(options.backoff(Duration::from_secs(1), Duration::MAX));
        let sender =
            Arc::new(Self { backlog: Mutex::new(Backlog::new()), queue, start: Instant::now() });
        let events = Resource::new("v1", "events").kind("Event").namespace_scoped();
        factory.track(&sender);
        tokio::spawn(sender.clone().run(factory.writer(events, component).timeout(TIMEOUT)));
        sender
    }

    pub(super) fn add(&self, key: Key, about: &Key, event: serde_json::Value) {
        let now = Timestamp::now();
        let new = Waiting { event, count: 1, first: now, last: now };
        let added = self.backlog.lock().add(key.clone(), about, new, self.start.elapsed());
        match added {
            Added::New(delay) => self.queue.add_after(key, Priority::Live, delay),
            Added::Repeat => {}
            Added::Dropped => tracing::debug!(?about, "an event is dropped: too many are waiting"),
        }
    }

    pub(crate) async fn flush(&self) {
        self.queue.idle().await;
    }

    pub(super) fn close(&self) {
        self.queue.close();
    }

    async fn run(self: Arc<Self>, events: Writer<StoredEvent>) {
        let (mut rate, mut counts) =
            (RateLimiter::new(Duration::from_millis(100), 100), HashMap::new());
        let mut unanswering: HashMap<String, (Instant, Error)> = HashMap::new();
        while let Some(work) = self.queue.recv().await {
            let wait = rate.take(self.start.elapsed());
            if !wait.is_zero() {
                sleep(wait).await;
            }
            let key = work.key().clone();
            let Some(waiting) = self.backlog.lock().take(&key) else {
                work.done();
                continue;
            };
            unanswering.retain(|_, (since, _)| since.elapsed() < SKIP_FOR);
            let result = match key.cluster().and_then(|cluster| unanswering.get(cluster)) {
                Some((_, error)) => Err(error.clone()),
                None => write(&events, &key, &waiting, counts.remove(&key)).await,
            };
            if let (Err(error), Some(cluster)) = (&result, key.cluster())
                && error.kind() == ErrorKind::TimedOut
            {
                unanswering.entry(cluster.to_owned()).or_insert((Instant::now(), error.clone()));
            }
            match result {
                Ok(count) => {
                    if counts.len() >= REMEMBERED_LIMIT {
                        counts.clear();
                    }
                    counts.insert(key, count);
                }
                Err(error) if may_pass(&error) && work.failures() < RETRIES => {
                    self.backlog.lock().put_back(key, waiting);
                    work.retry();
                    continue;
                }
                Err(error) => tracing::warn!("an event is dropped: {error}"),
            }
            work.done();
        }
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Transport | ErrorKind::TimedOut | ErrorKind::Throttled)
}

/// Adds the waiting occurrences to the server's Event, and returns its new count. `known` is the
/// count that it had after our last write.
async fn write(
    events: &Writer<StoredEvent>,
    key: &Key,
    waiting: &Waiting,
    known: Option<i32>,
) -> Result<i32, Error> {
    let last = whole_seconds(waiting.last);
    let add_to = async |earlier: i32| {
        let count = earlier.saturating_add(waiting.count);
        events
            .merge_patch(key, &json!({"count": count, "lastTimestamp": last}))
            .await
            .map(|_| count)
    };
    if let Some(earlier) = known {
        match add_to(earlier).await {
            // The server deletes an Event an hour after its last write.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => return result,
        }
    }
    let mut event = waiting.event.clone();
    event["count"] = waiting.count.into();
    event["firstTimestamp"] = whole_seconds(waiting.first).into();
    event["lastTimestamp"] = last.as_str().into();
    match events.create(key, &event).await {
        // An empty patch gives the count, with no need for the right to get.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            add_to(events.merge_patch(key, &json!({})).await?.object()?.count.unwrap_or(1)).await
        }
        result => result.map(|_| waiting.count),
    }
}

/// Makes a fake cluster's `settle()` wait for the Events that are due.
impl Activity for Sender {
    fn pending(&self) -> Option<String> {
        (!self.queue.status().is_idle()).then(|| "an event recorder is sending".to_owned())
    }

    fn pending_retries(&self, since_fault: Option<Duration>) -> usize {
        self.queue.pending_retries(Duration::ZERO, since_fault)
    }

    fn progress(&self) -> u64 {
        0
    }
}
