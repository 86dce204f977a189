//! Events, their causes and errors.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Cause, Error, ErrorKind, Event, Key, Object};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Error")]
struct ErrorFields {
    kind: ErrorKind,
    message: String,
    key: Option<Key>,
    code: Option<u16>,
    /// The whole line, which also says what was being done.
    #[serde(default)]
    text: String,
}

/// As `kind`, `message`, `key`, `code`, and the line that it prints as `text`.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, key, code) = (self.kind(), self.key().cloned(), self.code());
        let (message, text) = (self.message().to_owned(), self.to_string());
        ErrorFields { kind, message, key, code, text }.serialize(serializer)
    }
}

/// The result has the kind, the message, the key and the code.
impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ErrorFields { kind, message, key, code, .. } = ErrorFields::deserialize(deserializer)?;
        let error = key.into_iter().fold(Self::new(kind, message), Self::with_key);
        Ok(code.into_iter().fold(error, Self::with_code))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Event", tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum EventFields<T> {
    Added { object: Object<T>, cause: Cause },
    Modified { old: Object<T>, new: Object<T>, cause: Cause },
    Deleted { last: Object<T>, cause: Cause },
    Synced,
    Bookmark { resource_version: String },
    Error { error: Error },
    Merging,
}

/// As the variant's fields, and its name in lower case as `type`.
impl<T: Serialize> Serialize for Event<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = match self.clone() {
            Self::Added { object, cause } => EventFields::Added { object, cause },
            Self::Modified { old, new, cause } => EventFields::Modified { old, new, cause },
            Self::Deleted { last, cause } => EventFields::Deleted { last, cause },
            Self::Synced => EventFields::Synced,
            Self::Bookmark { resource_version } => {
                EventFields::Bookmark { resource_version: resource_version.to_string() }
            }
            Self::Error(error) => EventFields::Error { error },
            Self::Merging => EventFields::Merging,
        };
        fields.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Event<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match EventFields::deserialize(deserializer)? {
            EventFields::Added { object, cause } => Self::Added { object, cause },
            EventFields::Modified { old, new, cause } => Self::Modified { old, new, cause },
            EventFields::Deleted { last, cause } => Self::Deleted { last, cause },
            EventFields::Synced => Self::Synced,
            EventFields::Bookmark { resource_version } => {
                Self::Bookmark { resource_version: resource_version.into() }
            }
            EventFields::Error { error } => Self::Error(error),
            EventFields::Merging => Self::Merging,
        })
    }
}
