//! The mock's objects and history, and the honest replies that follow from them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Asked, Reply, Then, Verb};
use crate::rig::unique;

/// A clone is a backup.
#[derive(Clone, Default)]
pub(in crate::faults) struct Collection {
    pub(in crate::faults) version: u64,
    pub(super) objects: BTreeMap<String, Value>,
    history: Vec<(u64, Vec<u8>)>,
}

fn event(change: &str, object: &Value) -> Vec<u8> {
    format!("{}\n", json!({"type": change, "object": object})).into_bytes()
}

impl Collection {
    pub(super) fn put(&mut self, name: &str, value: Value) {
        let (change, mut object) = match self.objects.remove(name) {
            Some(object) => ("MODIFIED", object),
            None => ("ADDED", json!({"metadata": {"name": name, "uid": unique("uid")}})),
        };
        object["data"] = json!({"k": value});
        self.record(change, &mut object);
        self.objects.insert(name.to_owned(), object);
    }

    pub(super) fn delete(&mut self, name: &str) {
        let mut object = self.objects.remove(name).unwrap();
        self.record("DELETED", &mut object);
    }

    fn record(&mut self, change: &str, object: &mut Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        self.history.push((self.version, event(change, object)));
    }

    /// The events after `version`, which is moved past them. As on a real server, a version from
    /// the future gives none and no error.
    pub(super) fn events_after(&self, version: &mut u64) -> Vec<Vec<u8>> {
        let since = std::mem::replace(version, self.version.max(*version));
        self.history.iter().filter(|(at, _)| *at > since).map(|(_, line)| line.clone()).collect()
    }

    /// Each event is one chunk, and so is a page.
    pub(in crate::faults) fn reply(&self, asked: &Asked) -> Reply {
        let version = self.version.to_string();
        match asked.verb {
            Verb::Discover => Reply::json(&json!({
                "kind": "APIResourceList", "groupVersion": "v1",
                "resources": [{"name": "things", "kind": "Thing", "namespaced": false, "verbs": ["list", "watch"]}],
            })),
            Verb::Release => Reply::json(&json!({"gitVersion": "v1.34.3"})),
            Verb::List | Verb::Check => {
                let limit =
                    asked.query.get("limit").map_or(usize::MAX, |text| text.parse().unwrap());
                let from = asked.query.get("continue");
                let mut rest = self.objects.iter().filter(|(name, _)| Some(*name) >= from);
                let items: Vec<_> = rest.by_ref().take(limit).map(|(_, object)| object).collect();
                // As for a custom resource, the last page has an empty token.
                let next = rest.next().map_or("", |(name, _)| name);
                let metadata = json!({"resourceVersion": version, "continue": next});
                Reply::json(&json!({"kind": "ThingList", "items": items, "metadata": metadata}))
            }
            Verb::Stream => {
                let annotations = json!({"k8s.io/initial-events-end": "true"});
                let end =
                    json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
                let objects = self.objects.values().map(|object| event("ADDED", object));
                Reply::ok(objects.chain([event("BOOKMARK", &end)])).then(Then::Follow(self.version))
            }
            Verb::Watch => {
                let mut from = asked.from().unwrap().parse().unwrap();
                Reply::ok(self.events_after(&mut from)).then(Then::Follow(from))
            }
        }
    }
}
