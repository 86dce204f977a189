//! All of the server's data, and the one path by which objects are stored and deleted.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use informer_api::RawRequest;
use informer_core::{Error, Key};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::clients::Clients;
use super::definitions::{self, DEFINITIONS};
use super::faults::Faults;
use super::history::{Change, History};
use super::json::{copy_field, list, remove};
use super::ownership::Owners;
use super::registry::Registry;
use super::storage::{Storage, Stored, Table};
use super::types::Type;
use super::watches::Watches;
use crate::Request;

/// Every timestamp, so that a test's objects are the same on each run.
const TIMESTAMP: &str = "2000-01-01T00:00:00Z";
/// The metadata fields that the server sets. A writer's values for them are ignored.
const SERVER_FIELDS: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

type RawAnswer = dyn Fn(&RawRequest) -> Result<Value, Error> + Send + Sync;

/// A random number that tells one cluster from all others, in other processes too.
pub(crate) struct ClusterId(pub(crate) u64);

impl Default for ClusterId {
    fn default() -> Self {
        Self(RandomState::new().hash_one(()))
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) id: ClusterId,
    pub(crate) registry: Registry,
    pub(crate) storage: Storage,
    pub(crate) history: History,
    pub(crate) watches: Watches,
    pub(crate) answer_raw: Option<Arc<RawAnswer>>,
    pub(crate) faults: Faults,
    pub(crate) clients: Clients,
    pub(crate) log: Vec<Request>,
    /// Set while a dry run is answered, so that nothing is saved or erased.
    pub(crate) is_dry_run: bool,
    /// The number of requests and changes so far. `activity_signal` is notified of each.
    pub(crate) activity: u64,
    pub(crate) activity_signal: Arc<Notify>,
}

impl State {
    pub(crate) fn note_activity(&mut self) {
        self.activity += 1;
        self.activity_signal.notify_waiters();
    }

    /// Creates or replaces an object, including its status, and returns it as stored.
    ///
    /// A write that changes neither a field nor its owners keeps the version and makes no event.
    /// One that removes the last finalizer from an object that is being deleted removes the object.
    pub(crate) fn store(
        &mut self,
        of: &Type,
        mut new: Value,
        owners: Owners,
    ) -> Result<Value, Error> {
        let key = self.storage.complete_key(of, &mut new)?;
        let old = self.storage.get(of, &key).ok();
        new["apiVersion"] = of.api.api_version().into();
        new["kind"] = of.api.kind().into();
        if &*of.name == DEFINITIONS {
            definitions::admit(&mut new)?;
        }
        let metadata = &mut new["metadata"];
        let old_metadata = old.as_ref().map_or(&Value::Null, |old| &old.json["metadata"]);
        for field in SERVER_FIELDS {
            copy_field(old_metadata, metadata, field);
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
            return Ok(self.save(of, &key, new, owners));
        };
        let is_finalized =
            metadata.get("deletionTimestamp").is_some() && list(&metadata["finalizers"]).is_empty();
        let ignored = ["apiVersion", "metadata", if of.has_status { "status" } else { "" }];
        if !equal_except(&old.json, &new, &ignored) {
            next_generation(of, &mut new);
        }
        if is_finalized {
            self.erase(of, &key);
            return Ok(new);
        }
        let is_same = old.owners == owners && equal_except(&old.json, &new, &["apiVersion"]);
        if is_same && !old.is_corrupt {
            return Ok(new);
        }
        Ok(self.save(of, &key, new, owners))
    }

    /// Deletes an object. If it has finalizers, it only gets a `deletionTimestamp` and is returned.
    pub(crate) fn delete(&mut self, of: &Type, key: &Key) -> Result<Option<Value>, Error> {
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
        Ok(Some(self.save(of, key, object, old.owners.clone())))
    }

    fn save(&mut self, of: &Type, key: &Key, mut json: Value, owners: Owners) -> Value {
        if self.is_dry_run {
            return json;
        }
        json["metadata"]["resourceVersion"] = (self.history.version + 1).to_string().into();
        self.commit(&of.name, key, Some(Stored { json: json.clone(), owners, is_corrupt: false }));
        if &*of.name == DEFINITIONS {
            self.serve_versions(key.name(), definitions::served(&json));
        }
        json
    }

    fn erase(&mut self, of: &Type, key: &Key) {
        if self.is_dry_run {
            return;
        }
        if &*of.name == DEFINITIONS {
            self.remove_resource(&key.name().into());
        }
        self.commit(&of.name, key, None);
    }

    /// Makes one change under the next version, and tells the history and the watches.
    pub(crate) fn commit(&mut self, resource: &Arc<str>, key: &Key, after: Option<Stored>) {
        let table = self.storage.tables.entry(resource.clone()).or_default();
        let after = after.map(Arc::new);
        let before = match &after {
            Some(after) => table.insert(key.clone(), after.clone()),
            None => table.remove(key),
        };
        let version = self.history.version + 1;
        let change =
            Change { version, resource: resource.clone(), key: key.clone(), before, after };
        self.watches.each(|watch| watch.announce(&change));
        self.history.record(change);
        self.note_activity();
    }

    /// Makes these the served versions of a resource, and closes its watches if that is a change.
    pub(crate) fn serve_versions(&mut self, name: &str, versions: Vec<Arc<Type>>) {
        if self.versions_of(name) == versions {
            return;
        }
        let types = &mut self.registry.0;
        let place = types.iter().position(|each| &*each.name == name).unwrap_or(types.len());
        types.retain(|each| &*each.name != name);
        types.splice(place..place, versions);
        self.watches.finish(name);
        self.faults.forget_outcomes();
        self.note_activity();
    }

    pub(crate) fn remove_resource(&mut self, name: &Arc<str>) {
        for key in self.storage.table(name).keys() {
            self.commit(name, key, None);
        }
        self.serve_versions(name, Vec::new());
    }

    pub(crate) fn versions_of(&self, name: &str) -> Vec<Arc<Type>> {
        self.registry.0.iter().filter(|each| &*each.name == name).cloned().collect()
    }

    /// A resource's objects as they were at a version that has not expired.
    pub(crate) fn table_at(&self, resource: &str, version: u64) -> Table {
        let mut table = self.storage.table(resource);
        let later = self.history.since(version).filter(|change| &*change.resource == resource);
        for change in later.rev() {
            match &change.before {
                Some(before) => table.insert(change.key.clone(), before.clone()),
                None => table.remove(&change.key),
            };
        }
        table
    }
}

fn next_generation(of: &Type, object: &mut Value) {
    if of.has_generation {
        let generation = &mut object["metadata"]["generation"];
        *generation = (generation.as_i64().unwrap_or(0) + 1).into();
    }
}

fn equal_except(a: &Value, b: &Value, ignored: &[&str]) -> bool {
    let mut names = [a, b].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    names.all(|name| ignored.contains(&name.as_str()) || a[name] == b[name])
}
