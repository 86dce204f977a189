//! The handle on a fake server, and its log of requests.

use std::sync::Arc;

use derive_where::derive_where;
use informer_core::Error;
use parking_lot::Mutex;

use crate::Request;
use crate::server::state::State;

/// A Kubernetes API server in memory, on tokio's clock.
///
/// Code under test gets a [`factory`](Self::factory). The test writes objects and causes faults
/// with direct calls, which are not logged or affected by faults, and then awaits
/// [`settle`](Self::settle). An invalid call panics and says why.
///
/// A resource is named by its plural: `pods`, `deployments`, or where that is ambiguous
/// `deployments.apps`. The common built-in types are there from the start.
///
/// It is a cheap clone. The server lives for as long as a clone, a factory or an informer does.
#[derive(Clone, Default)]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct FakeCluster(pub(super) Arc<Mutex<State>>);

impl FakeCluster {
    /// A cluster with the common built-in types and no objects.
    pub fn new() -> Self {
        Self::default()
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

/// Panics on an error, which means a mistake in the test's setup.
#[track_caller]
pub(super) fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("fake cluster: {}", error.message()),
    }
}
