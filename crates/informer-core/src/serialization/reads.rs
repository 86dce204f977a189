//! Pages, cursors and recent objects.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Cause, Cursor, Header, Key, Page, Recent};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Cursor", rename_all = "camelCase")]
struct CursorFields<K> {
    index_key: K,
    key: Key,
}

/// As `indexKey` and `key`.
impl<K: Serialize> Serialize for Cursor<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        CursorFields { index_key: self.index_key(), key: self.key().clone() }.serialize(serializer)
    }
}

impl<'de, K: Deserialize<'de>> Deserialize<'de> for Cursor<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        CursorFields::deserialize(deserializer).map(|it| Self::new(it.index_key, it.key))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Page")]
struct PageFields<O, C> {
    objects: O,
    next: C,
    total: usize,
}

/// As its fields.
impl<T: Serialize, K: Serialize> Serialize for Page<T, K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { objects, next, total } = self;
        PageFields { objects, next, total: *total }.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>, K: Deserialize<'de>> Deserialize<'de> for Page<T, K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let PageFields { objects, next, total } = PageFields::deserialize(deserializer)?;
        Ok(Self { objects, next, total })
    }
}

#[derive(Serialize)]
#[serde(rename = "Recent", rename_all = "camelCase")]
struct RecentFields<'a, T> {
    header: &'a Header,
    value: &'a T,
    deleted_at: Option<f64>,
    deletion_cause: Option<Cause>,
}

/// As an object, with `deletedAt` in seconds since 1970 and `deletionCause`.
impl<T: Serialize> Serialize for Recent<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let since_1970 = self.deleted_at().map(|at| at.duration_since(UNIX_EPOCH));
        let fields = RecentFields::<T> {
            header: self.header(),
            value: self.object(),
            deleted_at: since_1970.map(|since| since.unwrap_or_default().as_secs_f64()),
            deletion_cause: self.deletion_cause(),
        };
        fields.serialize(serializer)
    }
}
