//! The stored objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use imbl::OrdMap;
use informer_core::{Error, Key};
use serde_json::Value;

use super::json::{fields, remove, text};
use super::ownership::Owners;
use super::status::{failure, not_found};
use super::types::Type;

/// A longer `generateName` is cut, so that the name has at most 63 characters.
const MAX_PREFIX_LENGTH: usize = 58;

/// The objects of one resource. Their keys include the logical cluster.
pub(crate) type Table = OrdMap<Key, Arc<Stored>>;

pub(crate) struct Stored {
    pub(crate) json: Value,
    pub(crate) owners: Owners,
    /// True if it is served in a form that no informer can decode.
    pub(crate) is_corrupt: bool,
}

#[derive(Default)]
pub(crate) struct Storage {
    pub(crate) tables: BTreeMap<Arc<str>, Table>,
    /// The counter for uids and generated names. A restore does not reset it.
    pub(crate) serial: u64,
}

impl Storage {
    /// A copy of a resource's objects, which is cheap to make.
    pub(crate) fn table(&self, resource: &str) -> Table {
        self.tables.get(resource).cloned().unwrap_or_default()
    }

    pub(crate) fn get(&self, of: &Type, key: &Key) -> Result<Arc<Stored>, Error> {
        let found = self.tables.get(&of.name).and_then(|table| table.get(key)).cloned();
        found.ok_or_else(|| not_found(&of.api, key.name()))
    }

    pub(crate) fn generate_name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix:.MAX_PREFIX_LENGTH$}{:05}", self.serial)
    }

    /// Completes an object's name and namespace, and returns its key.
    pub(crate) fn complete_key(&mut self, of: &Type, object: &mut Value) -> Result<Key, Error> {
        let nameless = || failure(422, "metadata.name or metadata.generateName is required");
        let metadata = object.get_mut("metadata").filter(|metadata| metadata.is_object());
        let metadata = metadata.ok_or_else(nameless)?;
        if text(&metadata["name"]).is_empty() {
            let prefix = Some(text(&metadata["generateName"])).filter(|prefix| !prefix.is_empty());
            metadata["name"] = self.generate_name(prefix.ok_or_else(nameless)?).into();
        }
        if !of.is_namespaced() {
            remove(metadata, "namespace");
        } else if text(&metadata["namespace"]).is_empty() {
            metadata["namespace"] = "default".into();
        }
        let key = Key::namespaced(text(&metadata["namespace"]), text(&metadata["name"]));
        Ok(key.in_cluster(text(&metadata["annotations"]["kcp.io/cluster"])))
    }
}

/// Moves a Secret's `stringData`, which can only be written, into its `data`.
pub(crate) fn encode_string_data(of: &Type, object: &mut Value) {
    if &*of.name == "secrets" && (object["data"].is_object() || object["data"].is_null()) {
        for (key, value) in fields(&remove(object, "stringData")) {
            object["data"][key] = BASE64_STANDARD.encode(text(value)).into();
        }
    }
}
