//! The `coordination.k8s.io/v1` Lease object.

use informer_api::Resource;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Lease {
    pub(super) metadata: Value,
    pub(super) spec: LeaseSpec,
}

/// The times are kept as text, because they are only ever compared for equality.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LeaseSpec {
    pub(super) holder_identity: Option<String>,
    pub(super) lease_duration_seconds: Option<i32>,
    pub(super) acquire_time: Option<String>,
    pub(super) renew_time: Option<String>,
    pub(super) lease_transitions: Option<i32>,
    /// Fields such as `preferredHolder`, which an update must not erase.
    #[serde(flatten)]
    pub(super) others: Map<String, Value>,
}

impl Lease {
    /// The holder's identity. A Lease that has been released has none.
    pub(super) fn holder(&self) -> Option<&str> {
        self.spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }
}

pub(crate) fn lease_resource<T: DeserializeOwned + Send + Sync + 'static>() -> Resource<T> {
    Resource::new("coordination.k8s.io/v1", "leases").kind("Lease")
}

/// The server accepts only times with exactly six fractional digits.
pub(crate) fn lease_time(time: Timestamp) -> String {
    format!("{time:.6}")
}
