//! Keys, headers and objects.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Header, Key, Object, Owner};

type Text<'a> = Cow<'a, str>;

/// As its text.
impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Owner", rename_all = "camelCase")]
struct OwnerFields<'a> {
    api_version: Text<'a>,
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    #[serde(default)]
    controller: bool,
}

/// As an owner reference of Kubernetes.
impl Serialize for Owner {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [api_version, kind, name, uid] =
            [self.api_version(), self.kind(), self.name(), self.uid()].map(Text::from);
        let controller = self.is_controller();
        OwnerFields { api_version, kind, name, uid, controller }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Owner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = OwnerFields::deserialize(deserializer)?;
        let owner = Self::new(&fields.api_version, &fields.kind, &fields.name, &fields.uid);
        Ok(if fields.controller { owner.controlling() } else { owner })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Header", rename_all = "camelCase")]
struct HeaderFields<'a> {
    key: Key,
    cluster: Option<Text<'a>>,
    namespace: Option<Text<'a>>,
    name: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    resource_version: Option<Text<'a>>,
    generation: Option<i64>,
    #[serde(default)]
    labels: BTreeMap<Text<'a>, Text<'a>>,
    #[serde(default)]
    owners: Vec<Cow<'a, Owner>>,
    #[serde(default)]
    finalizers: Vec<Text<'a>>,
    #[serde(default)]
    deleting: bool,
    fingerprint: Option<String>,
}

/// With the key both as text and in its parts. The fingerprint is a string of hexadecimal digits, since
/// JavaScript would round a number.
impl Serialize for Header {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = HeaderFields {
            key: self.key().clone(),
            cluster: self.key().cluster().map(Text::from),
            namespace: self.key().namespace().map(Text::from),
            name: Some(self.key().name().into()),
            uid: self.uid().map(Text::from),
            resource_version: self.resource_version().map(Text::from),
            generation: self.generation(),
            labels: self.labels().map(|(name, value)| (name.into(), value.into())).collect(),
            owners: self.owners().map(Cow::Borrowed).collect(),
            finalizers: self.finalizers().map(Text::from).collect(),
            deleting: self.is_deleting(),
            fingerprint: self.fingerprint().map(|hash| format!("{hash:016x}")),
        };
        fields.serialize(serializer)
    }
}

/// Only `key` is required.
impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = HeaderFields::deserialize(deserializer)?;
        // Only the parts say how to split a key whose name holds a separator.
        let [cluster, namespace, name] =
            [fields.cluster, fields.namespace, fields.name].map(Option::unwrap_or_default);
        let from_parts = Key::namespaced(&namespace, &name).in_cluster(&cluster);
        let header = Self::new(if from_parts == fields.key { from_parts } else { fields.key })
            .with_uid(fields.uid.unwrap_or_default())
            .with_resource_version(fields.resource_version.unwrap_or_default())
            .with_labels(fields.labels)
            .with_owners(fields.owners.into_iter().map(Cow::into_owned))
            .with_finalizers(fields.finalizers);
        let header = fields.generation.into_iter().fold(header, Self::with_generation);
        let fingerprint = fields.fingerprint.map(|text| u64::from_str_radix(&text, 16));
        let fingerprint = fingerprint.transpose().map_err(D::Error::custom)?;
        let header = fingerprint.into_iter().fold(header, Self::with_fingerprint);
        Ok(if fields.deleting { header.with_deletion_mark() } else { header })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Object")]
struct ObjectFields<H, T> {
    header: H,
    value: T,
}

/// As `header` and `value`, since the value need not have a name. Unlike `Debug`, this shows the
/// value, which may be a secret. For the value alone, as a server wants it, serialize `*object`.
impl<T: Serialize> Serialize for Object<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ObjectFields { header: self.header(), value: &**self }.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ObjectFields::deserialize(deserializer).map(|it| Self::new(it.header, it.value))
    }
}
