//! The records, which are encoded with postcard. The order of the variants and of their fields is
//! the format.

use informer_api::for_disk::ProtobufType;
use informer_core::{Header, Key, Owner};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) enum Record<'a> {
    /// The first record: the server, the user and the collection that the state is of.
    Identity(&'a str),
    /// An LZ4 dictionary. Objects refer to dictionaries by their order in the file, from zero.
    Dictionary {
        template: Option<u64>,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
    /// An object, in place of any earlier one with its key.
    Object {
        header: SavedHeader<'a>,
        /// `None` for JSON.
        protobuf: Option<ProtobufType<'a>>,
        depth: u32,
        length: u32,
        dictionary: u32,
        #[serde(with = "serde_bytes")]
        block: &'a [u8],
    },
    Deleted(SavedKey<'a>),
    /// The last record of each save.
    Checkpoint {
        unix_milliseconds: u64,
        /// The version, and the header of the last change.
        resume: Option<(&'a str, SavedHeader<'a>)>,
    },
}

/// The cluster, the namespace and the name. A part that the key lacks is empty.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedKey<'a>(&'a str, &'a str, &'a str);

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct SavedHeader<'a> {
    key: SavedKey<'a>,
    uid: &'a str,
    resource_version: &'a str,
    generation: Option<i64>,
    fingerprint: Option<u64>,
    labels: Vec<(&'a str, &'a str)>,
    /// The `apiVersion`, kind, name and uid of each, and whether it is the controller.
    owners: Vec<([&'a str; 4], bool)>,
    finalizers: Vec<&'a str>,
    is_deleting: bool,
}

impl<'a> From<&'a Key> for SavedKey<'a> {
    fn from(key: &'a Key) -> Self {
        Self(key.cluster().unwrap_or(""), key.namespace().unwrap_or(""), key.name())
    }
}

impl From<SavedKey<'_>> for Key {
    fn from(SavedKey(cluster, namespace, name): SavedKey<'_>) -> Self {
        let key = Self::namespaced(namespace, name);
        if cluster.is_empty() { key } else { key.in_cluster(cluster) }
    }
}

impl<'a> From<&'a Header> for SavedHeader<'a> {
    fn from(header: &'a Header) -> Self {
        let owner = |it: &'a Owner| {
            ([it.api_version(), it.kind(), it.name(), it.uid()], it.is_controller())
        };
        Self {
            key: header.key().into(),
            uid: header.uid().unwrap_or(""),
            resource_version: header.resource_version().unwrap_or(""),
            generation: header.generation(),
            fingerprint: header.fingerprint(),
            labels: header.labels().collect(),
            owners: header.owners().map(owner).collect(),
            finalizers: header.finalizers().collect(),
            is_deleting: header.is_deleting(),
        }
    }
}

impl From<SavedHeader<'_>> for Header {
    fn from(saved: SavedHeader<'_>) -> Self {
        let owners = saved.owners.into_iter().map(|([api_version, kind, name, uid], controls)| {
            let owner = Owner::new(api_version, kind, name, uid);
            if controls { owner.controlling() } else { owner }
        });
        let header = Self::new(saved.key)
            .with_uid(saved.uid)
            .with_resource_version(saved.resource_version)
            .with_labels(saved.labels)
            .with_owners(owners)
            .with_finalizers(saved.finalizers);
        let header = saved.generation.into_iter().fold(header, Self::with_generation);
        let header = saved.fingerprint.into_iter().fold(header, Self::with_fingerprint);
        if saved.is_deleting { header.with_deletion_mark() } else { header }
    }
}
