//! Server-side apply.
//!
//! A manager owns a field for as long as it holds the value that the manager applied, so other
//! writes need no bookkeeping. A field that no applier owns is some other writer's.

use std::collections::{BTreeMap, HashMap};

use informer_api::{OnConflict, WriteRequest};
use informer_core::{Error, Key};
use serde_json::{Value, json};

use super::super::State;
use super::super::registry::Type;
use super::super::storage::remove;
use super::super::wire::{list, text};
use super::conflict;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Field(String),
    /// The item of a list whose member (or with none, which itself) is this text.
    Item(Option<&'static str>, String),
}

type Fields = BTreeMap<Vec<Step>, Value>;

/// By uid, then by field manager. `None` stands for whoever wrote without applying.
#[derive(Default)]
pub(super) struct Ledger(HashMap<String, BTreeMap<Option<Manager>, Fields>>);

/// A name, and whether it applied to the status.
type Manager = (String, bool);

impl State {
    pub(super) fn apply(
        &mut self,
        of: &Type,
        key: &Key,
        write: &WriteRequest,
        body: &Value,
        on_conflict: OnConflict,
    ) -> Result<Value, Error> {
        let is_status = write.subresource().is_some();
        let us = Some((write.field_manager().to_owned(), is_status));
        let wanted = wanted_fields(of, body, is_status);
        let old = match self.storage.get(of, key) {
            Ok(old) => old,
            Err(error) if is_status => return Err(error),
            Err(_) if body["metadata"]["uid"].is_string() => {
                return Err(conflict(of, key, "a uid was given, but there is no such object"));
            }
            Err(_) => {
                let made = self.create(of, key, without_nulls(body))?;
                let uid = text(&made["metadata"]["uid"]).to_owned();
                self.writes.ledger.0.insert(uid, [(us, wanted)].into());
                return Ok(made);
            }
        };
        let (mut new, uid) = (old.json.clone(), text(&old.json["metadata"]["uid"]));
        let mut owners = self.writes.ledger.0.get(uid).cloned().unwrap_or_default();
        for fields in owners.values_mut() {
            fields.retain(|path, value| find(&old.json, path) == Some(value));
        }
        let ours = owners.remove(&us).unwrap_or_default();
        for (path, value) in &wanted {
            let is_shared = owners.values().any(|fields| fields.contains_key(path));
            match find(&old.json, path) {
                Some(_) if *value == json!({}) => continue,
                Some(held) if held == value && !is_shared && !ours.contains_key(path) => {
                    owners.entry(None).or_default().insert(path.clone(), value.clone());
                }
                Some(held)
                    if held != value
                        && (is_shared || !ours.contains_key(path))
                        && on_conflict == OnConflict::Fail =>
                {
                    return Err(conflict(of, key, &format!("{} has another manager", show(path))));
                }
                _ => {}
            }
            *reach(&mut new, path) = value.clone();
        }
        let mut dropped: Vec<_> = ours.keys().filter(|path| !wanted.contains_key(*path)).collect();
        dropped.retain(|path| owners.values().all(|fields| !fields.contains_key(*path)));
        // An item cannot be found once the member that names it has gone.
        dropped.sort_by_key(|path| (names_an_item(path), std::cmp::Reverse(path.len())));
        dropped.into_iter().for_each(|path| _ = prune(&mut new, path));
        for field in ["uid", "resourceVersion"] {
            if let Some(precondition) = body["metadata"].get(field) {
                new["metadata"][field] = precondition.clone();
            }
        }
        let stored = self.update(of, key, write, new)?;
        owners.insert(us, wanted);
        self.writes.ledger.0.insert(uid.to_owned(), owners);
        Ok(stored)
    }
}

fn without_nulls(value: &Value) -> Value {
    let mut copy = json!({});
    json_patch::merge(&mut copy, value);
    copy
}

/// The fields of `body` that its URL can set.
fn wanted_fields(of: &Type, body: &Value, is_status: bool) -> Fields {
    let mut fields = Fields::new();
    collect(&without_nulls(body), &mut Vec::new(), of.is_builtin, &mut fields);
    let is = |step: Option<&Step>, names: &[&str]| matches!(step, Some(Step::Field(name)) if names.contains(&name.as_str()));
    fields.retain(|path, _| match path.first() {
        first if is(first, &["status"]) => is_status || !of.has_status,
        _ if is_status => false,
        first if is(first, &["metadata"]) => {
            is(path.get(1), &["labels", "annotations", "finalizers", "ownerReferences"])
        }
        first => !is(first, &["apiVersion", "kind"]),
    });
    fields
}

/// The member that names the items of a list that merges. Any other list is one value.
fn merge_key(path: &[Step], is_builtin: bool) -> Option<Option<&'static str>> {
    let Some(Step::Field(name)) = path.last() else { return None };
    let in_metadata = path.len() == 2 && path[0] == Step::Field("metadata".to_owned());
    match name.as_str() {
        "finalizers" if in_metadata => Some(None),
        "ownerReferences" if in_metadata => Some(Some("uid")),
        "conditions" if is_builtin => Some(Some("type")),
        "containers" | "initContainers" | "env" | "volumes" if is_builtin => Some(Some("name")),
        _ => None,
    }
}

fn collect(value: &Value, path: &mut Vec<Step>, is_builtin: bool, fields: &mut Fields) {
    let parts: Vec<(Step, &Value)> = match (value, merge_key(path, is_builtin)) {
        (Value::Object(map), _) if !map.is_empty() => {
            map.iter().map(|(name, part)| (Step::Field(name.clone()), part)).collect()
        }
        (Value::Array(items), Some(key)) => {
            items.iter().map(|item| (Step::Item(key, name_of(item, key).into()), item)).collect()
        }
        _ => return drop(fields.insert(path.clone(), value.clone())),
    };
    for (step, part) in parts {
        path.push(step);
        collect(part, path, is_builtin, fields);
        path.pop();
    }
}

fn name_of<'a>(item: &'a Value, key: Option<&str>) -> &'a str {
    text(key.map_or(item, |key| &item[key]))
}

fn names_an_item(path: &[Step]) -> bool {
    matches!(path, [.., Step::Item(Some(key), _), Step::Field(name)] if key == name)
}

fn position(value: &Value, key: Option<&str>, name: &str) -> Option<usize> {
    list(value).iter().position(|item| name_of(item, key) == name)
}

fn find<'a>(value: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Field(name) => value.get(name),
        Step::Item(key, name) => value.get(position(value, *key, name)?),
    })
}

/// The place at `path`, made if need be.
fn reach<'a>(value: &'a mut Value, path: &[Step]) -> &'a mut Value {
    path.iter().fold(value, |value, step| match step {
        Step::Field(name) => {
            if !value.is_object() {
                *value = json!({});
            }
            &mut value[name]
        }
        Step::Item(key, name) => {
            let at = position(value, *key, name).unwrap_or_else(|| {
                let mut items = list(value).to_vec();
                items.push(key.map_or(json!(name), |key| json!({key: name})));
                *value = items.into();
                list(value).len() - 1
            });
            &mut value[at]
        }
    })
}

/// Removes what is at `path` and whatever that leaves empty. Returns whether `value` is empty.
fn prune(value: &mut Value, path: &[Step]) -> bool {
    match path {
        [] => return true,
        [Step::Field(name), rest @ ..] => {
            if value.get_mut(name).is_some_and(|part| prune(part, rest)) {
                remove(value, name);
            }
        }
        [Step::Item(key, name), rest @ ..] => {
            if let (Some(at), Value::Array(items)) = (position(value, *key, name), &mut *value) {
                let has_more = items[at].as_object().is_some_and(|item| item.len() > 1);
                if !(has_more && rest.len() == 1 && names_an_item(path))
                    && prune(&mut items[at], rest)
                {
                    items.remove(at);
                }
            }
        }
    }
    *value == json!({}) || *value == json!([])
}

fn show(path: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Field(name) => format!(".{name}"),
        Step::Item(_, name) => format!("[{name:?}]"),
    };
    path.iter().map(step).collect()
}
