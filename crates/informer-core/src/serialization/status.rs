//! The status. It is only written, since its times are relative to this process's clock.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::{Error, Key, Phase, SourceStatus, Status, SubscriberStatus, WireFormat};

fn seconds(time: Option<Duration>) -> Option<f64> {
    time.map(|time| time.as_secs_f64())
}

#[derive(Serialize)]
#[serde(rename = "Status", rename_all = "camelCase")]
struct StatusFields<'a> {
    name: &'a str,
    phase: Phase,
    synced: bool,
    resource_version: Option<&'a str>,
    since_heard_seconds: Option<f64>,
    stale_for_seconds: Option<f64>,
    readable: bool,
    saved_age_seconds: Option<f64>,
    storage_error: Option<&'a Error>,
    last_error: Option<&'a Error>,
    objects: usize,
    undecodable: &'a [Key],
    relists: u64,
    reconnects: u64,
    sources: &'a [SourceStatus],
    subscribers: &'a [SubscriberStatus],
}

/// As what its methods return, with times in seconds.
impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = StatusFields {
            name: self.name(),
            phase: self.phase(),
            synced: self.is_synced(),
            resource_version: self.resource_version(),
            since_heard_seconds: seconds(self.since_heard()),
            stale_for_seconds: seconds(self.stale_for()),
            readable: self.is_readable(),
            saved_age_seconds: seconds(self.saved_age()),
            storage_error: self.storage_error(),
            last_error: self.last_error(),
            objects: self.objects(),
            undecodable: self.undecodable(),
            relists: self.relists(),
            reconnects: self.reconnects(),
            sources: self.sources(),
            subscribers: self.subscribers(),
        };
        fields.serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(rename = "SourceStatus", rename_all = "camelCase")]
struct SourceFields<'a> {
    name: &'a str,
    cluster: Option<&'a str>,
    namespace: Option<&'a str>,
    phase: Phase,
    synced: bool,
    resource_version: Option<&'a str>,
    since_heard_seconds: Option<f64>,
    stale_for_seconds: Option<f64>,
    readable: bool,
    saved_age_seconds: Option<f64>,
    storage_error: Option<&'a Error>,
    retry_in_seconds: Option<f64>,
    last_error: Option<&'a Error>,
    refusal: Option<&'a Error>,
    listed: usize,
    relists: u64,
    reconnects: u64,
    format: Option<WireFormat>,
    format_reason: Option<&'a str>,
}

/// As what its methods return, with times in seconds.
impl Serialize for SourceStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = SourceFields {
            name: self.name(),
            cluster: self.scope().cluster(),
            namespace: self.scope().namespace(),
            phase: self.phase(),
            synced: self.is_synced(),
            resource_version: self.resource_version(),
            since_heard_seconds: seconds(self.since_heard()),
            stale_for_seconds: seconds(self.stale_for()),
            readable: self.is_readable(),
            saved_age_seconds: seconds(self.saved_age()),
            storage_error: self.storage_error(),
            retry_in_seconds: seconds(self.retry_in()),
            last_error: self.last_error(),
            refusal: self.refusal(),
            listed: self.listed(),
            relists: self.relists(),
            reconnects: self.reconnects(),
            format: self.format(),
            format_reason: self.format_reason(),
        };
        fields.serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(rename = "SubscriberStatus", rename_all = "camelCase")]
struct SubscriberFields<'a> {
    name: &'a str,
    backlog: usize,
    merging: bool,
    idle: bool,
    panics: u64,
    last_panic: Option<&'a Error>,
}

/// As what its methods return.
impl Serialize for SubscriberStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = SubscriberFields {
            name: self.name(),
            backlog: self.backlog(),
            merging: self.is_merging(),
            idle: self.is_idle(),
            panics: self.panics(),
            last_panic: self.last_panic(),
        };
        fields.serialize(serializer)
    }
}
