//! The options of a deletion.

use std::time::Duration;

use serde_json::{Value, json};

/// The options of a [`delete`](crate::Writer::delete). A precondition that does not hold fails it
/// with [`Conflict`](informer_core::ErrorKind::Conflict).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeleteOptions {
    pub(super) uid: Option<String>,
    resource_version: Option<String>,
    propagation: Option<Propagation>,
    grace_period: Option<Duration>,
}

/// What happens to the objects that a deleted object owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted after it.
    Background,
    /// They are deleted before it.
    Foreground,
    /// They stay.
    Orphan,
}

impl DeleteOptions {
    /// No preconditions, and the server's defaults for the rest.
    pub fn new() -> Self {
        Self::default()
    }

    /// Deletes only the object with this uid, and so never a later one of the same name.
    pub fn if_uid(self, uid: &str) -> Self {
        Self { uid: Some(uid.to_owned()), ..self }
    }

    /// Deletes the object only if it is still at this version.
    pub fn if_resource_version(self, version: &str) -> Self {
        Self { resource_version: Some(version.to_owned()), ..self }
    }

    /// Sets what happens to the objects that it owns.
    pub fn propagation(self, propagation: Propagation) -> Self {
        Self { propagation: Some(propagation), ..self }
    }

    /// Sets how long a pod gets to terminate, rounded up to whole seconds.
    pub fn grace_period(self, period: Duration) -> Self {
        Self { grace_period: Some(period), ..self }
    }

    /// A server ignores the query of a deletion that has a body, so a dry run is named here.
    pub(super) fn body(&self, is_dry_run: bool) -> Value {
        let mut body = json!({
            "preconditions": {"uid": self.uid, "resourceVersion": self.resource_version},
            "propagationPolicy": self.propagation.map(|propagation| match propagation {
                Propagation::Background => "Background",
                Propagation::Foreground => "Foreground",
                Propagation::Orphan => "Orphan",
            }),
            "gracePeriodSeconds": self.grace_period.map(|period| period.as_secs_f64().ceil() as i64),
        });
        if is_dry_run {
            body["dryRun"] = json!(["All"]);
        }
        body
    }
}
