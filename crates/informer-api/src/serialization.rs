//! `Serialize` for this crate's values and statuses.

use std::collections::BTreeMap;

use informer_core::{Error, SourceStatus};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};

use crate::{ClusterStatus, Metadata, Packed};

#[derive(Serialize)]
#[serde(rename = "Metadata")]
struct WithMetadata<'a> {
    metadata: MetadataFields<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MetadataFields<'a> {
    annotations: Option<BTreeMap<&'a str, &'a str>>,
    generate_name: Option<&'a str>,
    creation_timestamp: Option<&'a str>,
    deletion_timestamp: Option<&'a str>,
}

/// As an object that has only `metadata`, which is how it is read. Unlike `Debug`, this shows the
/// values of annotations, where `kubectl apply` copies whole secrets.
impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let metadata = MetadataFields {
            annotations: self.annotations().next().map(|_| self.annotations().collect()),
            generate_name: self.generate_name(),
            creation_timestamp: self.creation_timestamp(),
            deletion_timestamp: self.deletion_timestamp(),
        };
        WithMetadata { metadata }.serialize(serializer)
    }
}

/// As the whole object, whatever `T` is. It fails for one that is nested over 128 levels deep.
impl<T> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = self.json().map_err(S::Error::custom)?;
        let value: serde_json::Value = serde_json::from_str(&json).map_err(S::Error::custom)?;
        value.serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(rename = "ClusterStatus", rename_all = "camelCase")]
struct ClusterFields<'a> {
    name: &'a str,
    synced: bool,
    stale_for_seconds: Option<f64>,
    config_error: Option<&'a Error>,
    last_error: Option<&'a Error>,
    sources: &'a [SourceStatus],
}

/// As what its methods return, with times in seconds.
impl Serialize for ClusterStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = ClusterFields {
            name: self.name(),
            synced: self.is_synced(),
            stale_for_seconds: self.stale_for().map(|time| time.as_secs_f64()),
            config_error: self.config_error(),
            last_error: self.last_error(),
            sources: self.sources(),
        };
        fields.serialize(serializer)
    }
}
