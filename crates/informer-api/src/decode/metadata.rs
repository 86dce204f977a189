//! The parts of an object's metadata that the informer itself needs, whatever the wire format.

use std::borrow::Cow;
use std::collections::BTreeMap;

use informer_core::{Error, ErrorKind, Header, Key, Owner, WatchEvent};
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The fields of a [`Header`], and those that its key is made of.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct HeaderFields<'a> {
    pub(super) name: Text<'a>,
    pub(super) generate_name: Text<'a>,
    pub(super) namespace: Text<'a>,
    pub(super) uid: Text<'a>,
    pub(super) resource_version: Text<'a>,
    pub(super) generation: Option<i64>,
    pub(super) labels: BTreeMap<Text<'a>, Text<'a>>,
    pub(super) owner_references: Vec<OwnerReference<'a>>,
    pub(super) finalizers: Vec<Text<'a>>,
    pub(super) deletion_timestamp: Option<IgnoredAny>,
}

/// A string that is borrowed unless it has escapes.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct OwnerReference<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    controller: Option<bool>,
}

impl HeaderFields<'_> {
    pub(super) fn header(&self, key: Key, fingerprint: u64) -> Header {
        let owners = self.owner_references.iter().map(|reference| {
            let OwnerReference { api_version, kind, name, uid, controller } = reference;
            let owner = Owner::new(&api_version.0, &kind.0, &name.0, &uid.0);
            if *controller == Some(true) { owner.controlling() } else { owner }
        });
        let mut header = Header::new(key)
            .with_uid(&self.uid.0)
            .with_resource_version(&self.resource_version.0)
            .with_fingerprint(fingerprint)
            .with_labels(self.labels.iter().map(|(name, value)| (&name.0, &value.0)))
            .with_owners(owners)
            .with_finalizers(self.finalizers.iter().map(|name| &name.0));
        if let Some(generation) = self.generation {
            header = header.with_generation(generation);
        }
        if self.deletion_timestamp.is_some() { header.with_deletion_mark() } else { header }
    }
}

pub(super) fn key(namespace: &str, name: &str) -> Result<Key, Error> {
    if name.is_empty() {
        return Err(Error::new(ErrorKind::Undecodable, "an object has no metadata.name"));
    }
    Ok(Key::namespaced(namespace, name))
}

/// The annotations that mean something to an informer.
#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "k8s.io/initial-events-end")]
    initial_events_end: Option<String>,
    #[serde(rename = "kcp.io/cluster")]
    logical_cluster: Option<String>,
}

impl Annotations {
    /// Puts the key in the logical cluster that kcp's annotation names.
    pub(super) fn in_logical_cluster(self, key: Key) -> Result<Key, Error> {
        let missing = || Error::new(ErrorKind::Undecodable, "it has no kcp.io/cluster annotation");
        let cluster = self.logical_cluster.filter(|name| !name.is_empty());
        let cluster = cluster.ok_or_else(|| missing().with_key(&key))?;
        Ok(key.in_cluster(&cluster))
    }

    /// The event for a bookmark with these annotations. Its object is empty but for its metadata
    /// and may not fit the user's type, so it is never decoded as `T`.
    pub(super) fn bookmark<T>(self, resource_version: String) -> WatchEvent<T> {
        match self.initial_events_end.as_deref() {
            Some("true") => WatchEvent::ListEnd(resource_version),
            _ => WatchEvent::Bookmark(resource_version),
        }
    }
}

/// Identifies an object that was made from a template, such as a ReplicaSet's pod.
#[derive(Clone, Copy)]
pub(crate) struct TemplateInstance {
    /// A hash of the namespace and `generateName`, which the objects of one template share.
    pub(crate) template: u64,
    /// A hash of the object's name.
    pub(crate) object: u64,
}

impl TemplateInstance {
    pub(super) fn new(namespace: &[u8], generate_name: &[u8], name: &[u8]) -> Option<Self> {
        (!generate_name.is_empty()).then(|| Self {
            template: xxh3_64_with_seed(generate_name, xxh3_64(namespace)),
            object: xxh3_64(name),
        })
    }
}
