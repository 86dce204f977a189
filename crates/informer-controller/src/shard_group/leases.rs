//! The Leases of a shard group: one for each member, and one that holds the table of slots.

use std::collections::BTreeMap;
use std::time::Duration;

use informer_core::internal::{SLOTS, Slots};
use informer_core::{Error, ErrorKind, Object};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::election::lease_time;

/// Its value is the group's name.
pub(super) const GROUP_LABEL: &str = "informer-shard-group";
/// An annotation with the settings that all members must share.
const SETTINGS: &str = "informer-shard-settings";
/// An annotation of the table's Lease: a JSON map from each holder to its slots, in hexadecimal.
const TABLE: &str = "informer-shard-slots";

/// The group's Leases as of one moment on the server.
#[derive(Clone, Debug, Default)]
pub(super) struct View {
    pub(super) table: Option<Table>,
    pub(super) members: BTreeMap<String, MemberLease>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    /// `None` in a table that is yet to be created.
    pub(super) version: Option<String>,
    pub(super) settings: String,
    /// No slot is in two entries.
    pub(super) holders: BTreeMap<String, Slots>,
}

#[derive(Clone, Debug)]
pub(super) struct MemberLease {
    pub(super) version: String,
    pub(super) settings: String,
    pub(super) duration: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Lease {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    lease_duration_seconds: u32,
}

pub(super) fn table_name(group: &str) -> String {
    format!("{group}-slots")
}

pub(super) fn settings_text(shard_by: &str) -> String {
    format!("{SLOTS} slots by {shard_by}")
}

impl View {
    /// It fails if the table has been edited into something that cannot be trusted.
    pub(super) fn read(group: &str, leases: &[Object<Lease>]) -> Result<Self, Error> {
        let (mut view, table_name) = (Self::default(), table_name(group));
        for lease in leases {
            let annotation =
                |name| lease.metadata.annotations.get(name).cloned().unwrap_or_default();
            let (name, settings) = (lease.key().name(), annotation(SETTINGS));
            let version = lease.header().resource_version().unwrap_or_default().to_owned();
            if name == table_name {
                let holders = read_holders(&annotation(TABLE)).ok_or_else(|| {
                    let why = format!("its annotation {TABLE} is damaged; delete that Lease");
                    Error::new(ErrorKind::Invalid, why)
                        .during("read", format!("the lease {}", lease.key()))
                })?;
                view.table = Some(Table { version: Some(version), settings, holders });
            } else {
                let duration = Duration::from_secs(lease.spec.lease_duration_seconds.into());
                view.members.insert(name.to_owned(), MemberLease { version, settings, duration });
            }
        }
        Ok(view)
    }
}

fn read_holders(text: &str) -> Option<BTreeMap<String, Slots>> {
    let (entries, mut all) = (serde_json::from_str::<BTreeMap<String, String>>(text).ok()?, 0);
    let read = |(holder, slots): (String, String)| {
        let slots = Slots::from_str_radix(&slots, 16).ok().filter(|slots| slots & all == 0)?;
        all |= slots;
        Some((holder, slots))
    };
    entries.into_iter().map(read).collect()
}

impl Table {
    /// The body that creates it, or with a version the conditional patch that writes it.
    pub(super) fn to_json(&self, group: &str) -> Value {
        let holders: Value =
            self.holders.iter().map(|(name, it)| (name, format!("{it:x}"))).collect();
        let annotations = json!({SETTINGS: self.settings, TABLE: holders.to_string()});
        json!({"metadata": {
            "resourceVersion": self.version, "labels": {GROUP_LABEL: group}, "annotations": annotations,
        }})
    }
}

pub(super) fn new_member(group: &str, identity: &str, settings: &str, duration: Duration) -> Value {
    let mut lease = renewal();
    lease["metadata"] =
        json!({"labels": {GROUP_LABEL: group}, "annotations": {SETTINGS: settings}});
    lease["spec"]["holderIdentity"] = identity.into();
    lease["spec"]["leaseDurationSeconds"] = (duration.as_secs_f64().ceil() as i32).into();
    lease
}

pub(super) fn renewal() -> Value {
    json!({"spec": {"renewTime": lease_time(Timestamp::now())}})
}
