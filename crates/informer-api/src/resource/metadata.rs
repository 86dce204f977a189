//! The value of a metadata-only informer.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer};

/// The metadata that an object's [`Header`](informer_core::Header) does not hold already.
///
/// `Debug` leaves out the values of annotations, since `kubectl apply` copies whole secrets
/// into one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Metadata(Fields);

#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    annotations: Option<BTreeMap<Box<str>, Box<str>>>,
    generate_name: Option<Box<str>>,
    creation_timestamp: Option<Box<str>>,
    deletion_timestamp: Option<Box<str>>,
}

impl Metadata {
    /// The value of one annotation.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.0.annotations.as_ref()?.get(name).map(|value| &**value)
    }

    /// Every annotation, ordered by name.
    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> + Send {
        self.0.annotations.iter().flatten().map(|(name, value)| (&**name, &**value))
    }

    /// The prefix from which the server made the name.
    pub fn generate_name(&self) -> Option<&str> {
        self.0.generate_name.as_deref()
    }

    /// When the object was made, in RFC 3339.
    pub fn creation_timestamp(&self) -> Option<&str> {
        self.0.creation_timestamp.as_deref()
    }

    /// When the object is due to be removed, in RFC 3339, if its deletion has been requested.
    pub fn deletion_timestamp(&self) -> Option<&str> {
        self.0.deletion_timestamp.as_deref()
    }
}

/// Reads the `metadata` of any Kubernetes object.
impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Fields,
        }
        Object::deserialize(deserializer).map(|object| Self(object.metadata))
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata")
            .field("annotations", &self.annotations().map(|(name, _)| name).collect::<Vec<_>>())
            .field("creation_timestamp", &self.creation_timestamp())
            .field("deletion_timestamp", &self.deletion_timestamp())
            .finish_non_exhaustive()
    }
}
