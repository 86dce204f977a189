//! An API server in memory.
//!
//! All of it is one [`State`] behind one lock. Each file adds one part of the server to `State`,
//! and the calls with which a test steers that part to [`FakeCluster`].

mod builtins;
mod definitions;
mod discovery;
mod faults;
mod filter;
mod history;
mod json;
mod objects;
mod ownership;
mod reads;
mod registry;
mod schema;
mod settle;
mod status;
mod storage;
mod validation;
mod watches;
mod wire;
mod writes;

use std::fmt;
use std::sync::Arc;

use informer_api::for_fake::{COMPLETE_STREAM_HEADER, Observer};
use informer_api::{Factory, RawRequest, RawResponse, Transport};
use informer_core::{Error, Settings, async_trait};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::faults::Fault;
use self::faults::Faults;
pub use self::history::Backup;
use self::history::History;
use self::registry::Registry;
use self::settle::Clients;
use self::storage::Storage;
use self::watches::Watches;
use self::writes::Writes;
use crate::parse::parse;
use crate::{Request, Verb};

/// A Kubernetes API server in memory, on tokio's clock.
///
/// Code under test gets a [`factory`](Self::factory). The test writes objects and causes faults
/// with plain calls, which no fault affects and no log records, and then awaits
/// [`settle`](Self::settle). A call that makes no sense panics and says why.
///
/// A resource is named by its plural: `pods`, `deployments`, or where that is ambiguous
/// `deployments.apps`. The common built-in types are there from the start.
///
/// It is a cheap clone. The server lives for as long as a clone, a factory or an informer does.
#[derive(Clone, Default)]
pub struct FakeCluster(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    registry: Registry,
    storage: Storage,
    history: History,
    watches: Watches,
    writes: Writes,
    faults: Faults,
    clients: Clients,
    log: Vec<Request>,
    /// Counts requests and changes, and `stirred` announces each.
    activity: u64,
    stirred: Arc<Notify>,
}

impl State {
    fn stir(&mut self) {
        self.activity += 1;
        self.stirred.notify_waiters();
    }
}

impl FakeCluster {
    /// A cluster with the common built-in types and no objects.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new factory on this cluster, as a program of its own would have. Its jitter is seeded.
    pub fn factory(&self) -> Factory {
        Factory::from_transport(self.clone()).settings(Settings::default().seed(0))
    }

    /// Every request so far, oldest first, failed ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.0.lock().log.clone()
    }

    /// Like [`requests`](Self::requests), and empties the log.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.0.lock().log)
    }
}

/// Lets a test put a transport of its own in front of the cluster. [`settle`](Self::settle) knows
/// nothing of the informers that run on such a transport.
#[async_trait]
impl Transport for FakeCluster {
    async fn send(&self, raw: RawRequest) -> Result<RawResponse, Error> {
        // An informer asks this before a relist in pages. It is not logged and no fault hits it.
        if raw.path() == ["version"] && raw.accept() == "application/json" {
            return Ok(RawResponse::new(200, r#"{"gitVersion":"v1.34.0"}"#));
        }
        let request = parse(&raw);
        let whole = |body| RawResponse::new(200, body);
        let answer = match (request.write.clone(), request.collection.clone()) {
            (Some(write), _) => self.write(request, &write).await.map(whole),
            (None, Some(of)) => {
                self.read(request, &of).await.map(|body| RawResponse::from_stream(200, body))
            }
            _ if request.verb == Verb::Discover => self.discover(request).await.map(whole),
            _ => self.raw(request, &raw).await.map(whole),
        };
        let response = answer.or_else(status::failure_response)?;
        Ok(response
            .with_header("content-type", "application/json")
            .with_header(COMPLETE_STREAM_HEADER, "true"))
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

impl fmt::Debug for FakeCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeCluster").finish_non_exhaustive()
    }
}

/// Ends the test on a mistake in its setup.
#[track_caller]
fn or_panic<T>(result: Result<T, informer_core::Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("fake cluster: {}", error.message()),
    }
}
