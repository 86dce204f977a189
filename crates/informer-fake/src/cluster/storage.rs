//! The one path by which objects are stored and deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use imbl::OrdMap;
use informer_core::{Error, Key};
use serde_json::{Value, json};

use super::State;
use super::definitions::{self, DEFINITIONS};
use super::history::Change;
use super::json::{copy_field, fields, list, remove, text};
use super::ownership::Owners;
use super::registry::Type;
use super::status::{failure, not_found};

/// Every timestamp, so that a test's objects are the same on each run.
const TIMESTAMP: &str = "2000-01-01T00:00:00Z";
/// A longer `generateName` is cut, so that the name has at most 63 characters.
const MAX_PREFIX_LENGTH: usize = 58;
/// What the server sets, whatever a writer says.
const SERVER_FIELDS: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// The objects of one resource. Their keys have the logical cluster.
pub(super) type Table = OrdMap<Key, Arc<Stored>>;

pub(super) struct Stored {
    pub(super) json: Value,
    pub(super) owners: Owners,
    /// It is served in a form that no informer can read.
    pub(super) is_corrupt: bool,
}

#[derive(Default)]
pub(super) struct Storage {
    pub(super) tables: BTreeMap<Arc<str>, Table>,
    /// Numbers uids and generated names. A restore does not take it back.
    serial: u64,
}

impl Storage {
    /// A cheap copy.
    pub(super) fn table(&self, resource: &str) -> Table {
        self.tables.get(resource).cloned().unwrap_or_default()
    }

    pub(super) fn get(&self, of: &Type, key: &Key) -> Result<Arc<Stored>, Error> {
        let found = self.tables.get(&of.name).and_then(|table| table.get(key)).cloned();
        found.ok_or_else(|| not_found(&of.api, key.name()))
    }

    pub(super) fn generate_name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix:.MAX_PREFIX_LENGTH$}{:05}", self.serial)
    }

    /// Completes an object's name and namespace, and returns its key.
    pub(super) fn place(&mut self, of: &Type, object: &mut Value) -> Result<Key, Error> {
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

impl State {
    /// Creates or replaces an object, status and all, and returns it as stored.
    ///
    /// A write that changes neither a field nor its owners keeps the version and makes no event. One that takes the last
    /// finalizer from an object that is being deleted removes it.
    pub(super) fn store(
        &mut self,
        of: &Type,
        mut new: Value,
        owners: Owners,
    ) -> Result<Value, Error> {
        let key = self.storage.place(of, &mut new)?;
        let old = self.storage.get(of, &key).ok();
        new["apiVersion"] = of.api.api_version().into();
        new["kind"] = of.api.kind().into();
        if &*of.name == DEFINITIONS {
            definitions::admit(&mut new)?;
        }
        let metadata = &mut new["metadata"];
        for field in SERVER_FIELDS {
            copy_field(
                old.as_ref().map_or(&Value::Null, |old| &old.json["metadata"]),
                metadata,
                field,
            );
        }
        for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
            if [json!(null), json!({}), json!([])].contains(&metadata[field]) {
                remove(metadata, field);
            }
        }
        let Some(old) = old else {
            self.storage.serial += 1;
            metadata["uid"] = format!("00000000-0000-4000-8000-{:012}", self.storage.serial).into();
            metadata["creationTimestamp"] = TIMESTAMP.into();
            next_generation(of, &mut new);
            return Ok(self.keep(of, &key, new, owners));
        };
        let is_released =
            metadata.get("deletionTimestamp").is_some() && list(&metadata["finalizers"]).is_empty();
        let apart = ["apiVersion", "metadata", if of.has_status { "status" } else { "" }];
        if !equal_but_for(&old.json, &new, &apart) {
            next_generation(of, &mut new);
        }
        if is_released {
            self.erase(of, &key);
            return Ok(new);
        }
        if !old.is_corrupt
            && old.owners == owners
            && equal_but_for(&old.json, &new, &["apiVersion"])
        {
            return Ok(new);
        }
        Ok(self.keep(of, &key, new, owners))
    }

    /// Deletes an object. While finalizers hold it, it is only marked, and is returned.
    pub(super) fn delete(&mut self, of: &Type, key: &Key) -> Result<Option<Value>, Error> {
        let old = self.storage.get(of, key)?;
        let mut object = old.json.clone();
        let metadata = &mut object["metadata"];
        if list(&metadata["finalizers"]).is_empty() {
            self.erase(of, key);
            return Ok(None);
        }
        if metadata.get("deletionTimestamp").is_some() {
            return Ok(Some(object));
        }
        metadata["deletionTimestamp"] = TIMESTAMP.into();
        metadata["deletionGracePeriodSeconds"] = 0.into();
        next_generation(of, &mut object);
        Ok(Some(self.keep(of, key, object, old.owners.clone())))
    }

    fn keep(&mut self, of: &Type, key: &Key, mut json: Value, owners: Owners) -> Value {
        json["metadata"]["resourceVersion"] = (self.history.version + 1).to_string().into();
        self.commit(&of.name, key, Some(Stored { json: json.clone(), owners, is_corrupt: false }));
        if &*of.name == DEFINITIONS {
            self.serve_versions(key.name(), definitions::served(&json));
        }
        json
    }

    fn erase(&mut self, of: &Type, key: &Key) {
        if &*of.name == DEFINITIONS {
            self.remove_resource(&key.name().into());
        }
        self.commit(&of.name, key, None);
    }

    /// Makes one change under the next version, and tells the history and the watches.
    pub(super) fn commit(&mut self, resource: &Arc<str>, key: &Key, after: Option<Stored>) {
        let table = self.storage.tables.entry(resource.clone()).or_default();
        let after = after.map(Arc::new);
        let before = match &after {
            Some(after) => table.insert(key.clone(), after.clone()),
            None => table.remove(key),
        };
        let version = self.history.version + 1;
        let change =
            Change { version, resource: resource.clone(), key: key.clone(), before, after };
        self.watches.announce(&change);
        self.history.record(change);
        self.stir();
    }
}

fn next_generation(of: &Type, object: &mut Value) {
    if of.has_generation {
        let generation = &mut object["metadata"]["generation"];
        *generation = (generation.as_i64().unwrap_or(0) + 1).into();
    }
}

fn equal_but_for(a: &Value, b: &Value, apart: &[&str]) -> bool {
    let mut names = [a, b].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    names.all(|name| apart.contains(&name.as_str()) || a[name] == b[name])
}

/// Moves a Secret's `stringData`, which can only be written, into its `data`.
pub(super) fn encode_string_data(of: &Type, object: &mut Value) {
    if &*of.name == "secrets" && (object["data"].is_object() || object["data"].is_null()) {
        for (key, value) in fields(&remove(object, "stringData")) {
            object["data"][key] = BASE64_STANDARD.encode(text(value)).into();
        }
    }
}
