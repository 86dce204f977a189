//! Tests of the whole informer, on paused time and a mock `ListWatch`.

mod deleted;
mod handlers;
mod lifecycle;
mod ordered;
mod polling;
mod queries;
mod read_properties;
mod reentrancy;
mod resync;
mod server;
mod sources;
mod status;
mod storage;
mod subscribers;
mod telemetry;
mod threads;
mod waits;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use self::server::Server;
use crate::testing::*;
use crate::*;

/// On paused time, this returns once every other task has nothing left to do.
async fn settle() {
    sleep(MILLI).await;
}

/// Long enough for a few retries.
async fn recover() {
    sleep(10 * SECOND).await;
}

/// A server with these objects, and an informer that has synced and is watching.
async fn started(objects: &str) -> (Server, Informer<u32>) {
    let server = Server::new(objects);
    let informer = server.informer();
    settle().await;
    assert_eq!(server.requests(), "list, watch");
    (server, informer)
}

/// A stream that has been read up to now.
fn live(informer: &Informer<u32>) -> Events<u32> {
    let mut events = informer.events();
    events.drain();
    events
}

async fn heard(events: &mut Events<u32>) -> String {
    settle().await;
    joined(events.drain())
}

/// What handlers have noted.
#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    fn add(&self, note: impl ToString) {
        self.0.lock().push(note.to_string());
    }

    fn handler(&self) -> impl Fn(Event<u32>) + Clone + Send + use<> {
        let notes = self.clone();
        move |event| notes.add(event)
    }

    /// Registers a handler that takes a permit before it deals with each event.
    fn gated(&self, subscription: Subscription<u32>) -> (Handler, Arc<Semaphore>) {
        let (notes, gate) = (self.clone(), Arc::new(Semaphore::new(0)));
        let permits = gate.clone();
        let handler = subscription.on_event_async(move |event| {
            let (notes, gate) = (notes.clone(), gate.clone());
            async move {
                gate.acquire().await.unwrap().forget();
                notes.add(event);
            }
        });
        (handler, permits)
    }

    async fn take(&self) -> String {
        settle().await;
        joined(self.0.lock().drain(..))
    }
}
