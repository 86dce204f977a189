//! How a test reads and writes objects.

use std::sync::Arc;

use informer_core::{Error, Key};
use serde::Serialize;
use serde_json::Value;

use super::handle::{FakeCluster, or_panic};
use crate::server::json::text;
use crate::server::ownership::{Manager, Owners};
use crate::server::state::State;
use crate::server::storage::{Stored, encode_string_data};
use crate::server::types::Type;

impl FakeCluster {
    /// Creates or replaces an object, including its status, and returns it as stored.
    ///
    /// It needs `apiVersion`, `kind` and a name, as every `k8s-openapi` type has. The namespace
    /// defaults to `default`, and a `kcp.io/cluster` annotation puts it in that logical cluster.
    /// The cluster sets the uid, version, generation and timestamps. A write that changes nothing
    /// makes no event.
    ///
    /// # Panics
    ///
    /// If the type is not installed, or the object is not a valid one.
    #[track_caller]
    pub fn put(&self, object: impl Serialize) -> Value {
        let object = serde_json::to_value(object).expect("fake cluster: the object is not JSON");
        let mut state = self.0.lock();
        let of =
            or_panic(state.registry.of_kind(text(&object["apiVersion"]), text(&object["kind"])));
        or_panic(state.put(&of, object))
    }

    /// Changes an object that exists, and returns it as stored. `key` is `name`,
    /// `namespace/name` or `cluster|namespace/name`.
    ///
    /// # Panics
    ///
    /// If there is no such resource or object.
    #[track_caller]
    pub fn edit(
        &self,
        resource: &str,
        key: impl Into<Key>,
        edit: impl FnOnce(&mut Value),
    ) -> Value {
        let key = key.into();
        let (of, stored) = self.0.lock().existing(resource, &key);
        let mut object = stored.json.clone();
        edit(&mut object);
        let mut state = self.0.lock();
        let edited = or_panic(state.storage.complete_key(&of, &mut object));
        assert!(edited == key, "fake cluster: an edit cannot move {key} to {edited}");
        or_panic(state.put(&of, object))
    }

    /// Deletes an object that exists. If it has finalizers it only gets a `deletionTimestamp`, and
    /// is removed when the last finalizer is.
    ///
    /// # Panics
    ///
    /// If there is no such resource or object.
    #[track_caller]
    pub fn delete(&self, resource: &str, key: impl Into<Key>) {
        let (mut state, key) = (self.0.lock(), key.into());
        let (of, _) = state.existing(resource, &key);
        or_panic(state.delete(&of, &key));
    }

    /// Gives an object a new version that no informer can decode, until it is next written.
    ///
    /// # Panics
    ///
    /// If there is no such resource or object.
    #[track_caller]
    pub fn corrupt(&self, resource: &str, key: impl Into<Key>) {
        let (mut state, key) = (self.0.lock(), key.into());
        let (of, stored) = state.existing(resource, &key);
        let mut json = stored.json.clone();
        json["metadata"]["resourceVersion"] = (state.history.version + 1).to_string().into();
        state.commit(
            &of.name,
            &key,
            Some(Stored { json, owners: stored.owners.clone(), is_corrupt: true }),
        );
    }

    /// An object as it is stored now.
    ///
    /// # Panics
    ///
    /// If there is no such resource.
    #[track_caller]
    pub fn get(&self, resource: &str, key: impl Into<Key>) -> Option<Value> {
        let state = self.0.lock();
        let of = or_panic(state.registry.named(resource));
        state.storage.get(&of, &key.into()).ok().map(|stored| stored.json.clone())
    }

    /// The keys of a resource's objects, in order, in every namespace and logical cluster.
    ///
    /// # Panics
    ///
    /// If there is no such resource.
    #[track_caller]
    pub fn keys(&self, resource: &str) -> Vec<Key> {
        let state = self.0.lock();
        let of = or_panic(state.registry.named(resource));
        state.storage.table(&of.name).keys().cloned().collect()
    }

    /// The Kubernetes Events in the cluster, oldest first. Each is a line such as
    /// `Warning Failed Website shop/web: no such image (x2)`, with a count only after a repeat.
    pub fn recorded_events(&self) -> Vec<String> {
        let table = self.0.lock().storage.table("events");
        let mut events: Vec<&Value> = table.values().map(|stored| &stored.json).collect();
        // The uids are numbered in the order of creation.
        events.sort_by_key(|event| text(&event["metadata"]["uid"]));
        let line = |event: &Value| {
            let [level, reason, message] = ["type", "reason", "message"].map(|it| text(&event[it]));
            let [kind, namespace, name] =
                ["kind", "namespace", "name"].map(|it| text(&event["involvedObject"][it]));
            let count = event["count"].as_u64().filter(|count| *count > 1);
            let count = count.map(|count| format!(" (x{count})")).unwrap_or_default();
            format!(
                "{level} {reason} {kind} {}: {message}{count}",
                Key::namespaced(namespace, name)
            )
        };
        events.into_iter().map(line).collect()
    }
}

impl State {
    /// Stores an object without validating it. The fields that it changes pass to the field manager
    /// `unknown`.
    fn put(&mut self, of: &Type, mut object: Value) -> Result<Value, Error> {
        let key = self.storage.complete_key(of, &mut object)?;
        encode_string_data(of, &mut object);
        let mut owners = Owners::default();
        if let Some(old) = self.storage.get(of, &key).ok().filter(|old| !old.owners.is_empty()) {
            owners = old.owners.clone();
            owners.update(&Manager::unknown(), of.schema(), &old.json, &object);
        }
        self.store(of, object, owners)
    }

    #[track_caller]
    fn existing(&self, resource: &str, key: &Key) -> (Arc<Type>, Arc<Stored>) {
        let of = or_panic(self.registry.named(resource));
        let Ok(stored) = self.storage.get(&of, key) else {
            let table = self.storage.table(&of.name);
            let some: Vec<_> = table.keys().take(10).map(Key::as_str).collect();
            panic!("fake cluster: {} has no object {:?}; it has {some:?}", of.name, key.as_str());
        };
        (of, stored)
    }
}
