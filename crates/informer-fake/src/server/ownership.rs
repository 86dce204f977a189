//! Which field manager owns which field of an object, and server-side apply.
//!
//! This is what a server keeps in `metadata.managedFields`. An apply owns the fields in its body,
//! and any other write owns the fields that it changes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::json::{fields, list};
use super::schema::Schema;
use super::status::Cause;

/// The fields of `metadata` that have an owner. The others identify the object or are the server's.
const OWNED_METADATA: [&str; 5] =
    ["labels", "annotations", "finalizers", "ownerReferences", "generateName"];

/// The part of an object that a write may change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Whole,
    /// The type has a status subresource, and the write is to the object itself.
    AllButStatus,
    Status,
}

/// A field manager, with the part of the object that it writes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Manager {
    pub(crate) name: String,
    pub(crate) part: Part,
    /// A manager's applies and its other writes own their fields separately, and can conflict.
    pub(crate) applies: bool,
}

/// One step of a path, with its text as a server prints it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// A field of a struct. It is not removed while any field inside it has an owner.
    Field(String),
    /// A key of a map or an item of a list, which has owners of its own.
    Entry(String),
}

type Path = Vec<Step>;
type Paths = BTreeSet<Path>;

impl Step {
    fn of_field(schema: Schema<'_>, name: &str) -> Self {
        let text = format!(".{name}");
        if schema.declares(name) { Self::Field(text) } else { Self::Entry(text) }
    }

    fn text(&self) -> &str {
        let (Self::Field(text) | Self::Entry(text)) = self;
        text
    }
}

impl Manager {
    /// A manager that stands for writes that were not made through a request.
    pub(crate) fn unknown() -> Self {
        Self { name: "unknown".to_owned(), part: Part::Whole, applies: false }
    }

    fn can_own(&self, path: &Path) -> bool {
        let name = |index: usize| path.get(index).map_or("", |step| &step.text()[1..]);
        match (name(0), self.part) {
            ("status", part) => part != Part::AllButStatus,
            // A write to the status changes no metadata, but a server still records its manager as
            // an owner of the metadata that it sends.
            ("metadata", _) => OWNED_METADATA.contains(&name(1)),
            (_, Part::Status) | ("" | "apiVersion" | "kind", _) => false,
            _ => true,
        }
    }
}

/// The fields that each manager owns in one object.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Owners(BTreeMap<Manager, Paths>);

impl Owners {
    /// Whether no field has an owner. A server then tracks no write until the next apply.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records a write other than an apply, which takes over each field that it changes.
    pub(crate) fn update(&mut self, by: &Manager, schema: Schema<'_>, old: &Value, new: &Value) {
        let (changed, removed) = compare(by, schema, old, new);
        self.release(|_, path| changed.contains(path) || removed.contains(path));
        if !changed.is_empty() {
            self.0.entry(by.clone()).or_default().extend(changed);
        }
    }

    /// Merges `body` into `old`, and removes the fields that only this manager owned and that it no
    /// longer sets. Unless it is forced, it fails if that changes a field of another manager.
    pub(crate) fn apply(
        &mut self,
        by: &Manager,
        schema: Schema<'_>,
        old: &Value,
        body: &Value,
        force: bool,
    ) -> Result<Value, Vec<Cause>> {
        let mut new = merge(schema, old, body);
        let mut applied = fields_set_by(schema, body);
        applied.retain(|path| by.can_own(path));
        let before = self.0.insert(by.clone(), applied).unwrap_or_default();
        let (owned, present) = (self.0.values().flatten(), fields_set_by(schema, &new));
        let (owned, present) = (with_structs(owned), with_structs(&present));
        let mut dropped = with_structs(&before);
        dropped.retain(|path| by.can_own(path) && present.contains(path) && !owned.contains(path));
        remove(schema, &mut new, &mut Vec::new(), &dropped);

        let (changed, removed) = compare(by, schema, old, &new);
        let mut conflicts = Vec::new();
        for (other, paths) in self.0.iter().filter(|(other, _)| *other != by && !force) {
            conflicts.extend(paths.intersection(&changed).map(|path| Cause {
                reason: "FieldManagerConflict".to_owned(),
                field: path.iter().map(Step::text).collect(),
                message: format!("conflict with {:?}", other.name),
            }));
        }
        self.release(|other, path| {
            other != by && (changed.contains(path) || removed.contains(path))
        });
        if conflicts.is_empty() { Ok(new) } else { Err(conflicts) }
    }

    fn release(&mut self, loses: impl Fn(&Manager, &Path) -> bool) {
        self.0.retain(|manager, paths| {
            paths.retain(|path| !loses(manager, path));
            !paths.is_empty()
        });
    }
}

/// One value in an object.
struct Node<'a> {
    value: &'a Value,
    is_atomic: bool,
    has_children: bool,
}

/// Every value in an object, down to the atomic ones.
fn nodes<'a>(schema: Schema<'_>, object: &'a Value) -> BTreeMap<Path, Node<'a>> {
    let (mut found, mut unvisited) = (BTreeMap::new(), vec![(Path::new(), schema, object)]);
    while let Some((path, schema, value)) = unvisited.pop() {
        let (is_atomic, before) = (schema.is_atomic(value), unvisited.len());
        if !is_atomic {
            let to = |step| [&path[..], &[step]].concat();
            for (name, field) in fields(value) {
                unvisited.push((to(Step::of_field(schema, name)), schema.field(name), field));
            }
            for item in list(value) {
                unvisited.push((to(Step::Entry(schema.item_id(item))), schema.items(), item));
            }
        }
        found.insert(path, Node { value, is_atomic, has_children: unvisited.len() > before });
    }
    found
}

/// The fields that a manager owns by applying `object`.
fn fields_set_by(schema: Schema<'_>, object: &Value) -> Paths {
    let is_set = |(path, node): &(Path, Node<'_>)| {
        node.is_atomic || *node.value == json!({}) || matches!(path.last(), Some(Step::Entry(_)))
    };
    nodes(schema, object).into_iter().filter(is_set).map(|(path, _)| path).collect()
}

/// These paths, and the path of each struct field that they pass through.
fn with_structs<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Paths {
    let prefixes = |path: &'a Path| {
        let is_wanted = |end: &usize| *end == path.len() || matches!(path[end - 1], Step::Field(_));
        (1..=path.len()).filter(is_wanted).map(|end| path[..end].to_vec())
    };
    paths.into_iter().flat_map(prefixes).collect()
}

/// Returns the added or changed paths, and the removed paths. Only those that `by` can own count.
fn compare(by: &Manager, schema: Schema<'_>, old: &Value, new: &Value) -> (Paths, Paths) {
    let (old, new) = (nodes(schema, old), nodes(schema, new));
    // A map or a list that gains or loses children has not changed itself, even if it was null.
    let differ = |a: &Node<'_>, b: &Node<'_>| {
        let is_leaf = |node: &Node<'_>| node.is_atomic && !node.value.is_null();
        (is_leaf(a) || is_leaf(b) || !(a.has_children || b.has_children)) && a.value != b.value
    };
    let changed =
        new.iter().filter(|(path, new)| old.get(*path).is_none_or(|old| differ(old, new)));
    let changed = changed.map(|(path, _)| path).filter(|path| by.can_own(path));
    let removed = old.keys().filter(|path| !new.contains_key(*path) && by.can_own(path));
    (changed.cloned().collect(), removed.cloned().collect())
}

fn merge(schema: Schema<'_>, old: &Value, body: &Value) -> Value {
    let has_children = fields(old).next().is_some() || !list(old).is_empty();
    match (old, body) {
        _ if !has_children || schema.is_atomic(old) => body.clone(),
        (_, Value::Null) => old.clone(),
        (Value::Object(_), Value::Object(applied)) => {
            let mut new = old.clone();
            for (name, value) in applied {
                new[name] = merge(schema.field(name), &old[name], value);
            }
            new
        }
        (Value::Array(old), Value::Array(applied)) => merge_items(schema, old, applied).into(),
        _ => body.clone(),
    }
}

/// The applied items come in the order of the body, and the other items keep their places.
fn merge_items(schema: Schema<'_>, old: &[Value], applied: &[Value]) -> Vec<Value> {
    let old_by_id: BTreeMap<_, _> = old.iter().map(|item| (schema.item_id(item), item)).collect();
    let ids: Vec<String> = applied.iter().map(|item| schema.item_id(item)).collect();
    let merged = |index: usize| {
        let old = old_by_id.get(&ids[index]).copied().unwrap_or(&Value::Null);
        merge(schema.items(), old, &applied[index])
    };
    let (mut new, mut placed) = (Vec::new(), 0);
    for item in old {
        let id = schema.item_id(item);
        let next_shared = (placed..ids.len()).find(|index| old_by_id.contains_key(&ids[*index]));
        if !ids.contains(&id) {
            new.push(item.clone());
        } else if let Some(index) = next_shared.filter(|index| ids[*index] == id) {
            new.extend((placed..=index).map(merged));
            placed = index + 1;
        }
    }
    new.extend((placed..ids.len()).map(merged));
    new
}

/// Removes `dropped` from the value at `path`. As on a server, a map or list that this empties
/// becomes null.
fn remove(schema: Schema<'_>, value: &mut Value, path: &mut Path, dropped: &Paths) {
    if !dropped.range(path.clone()..).next().is_some_and(|next| next.starts_with(path)) {
        return;
    }
    let mut keep = |step, schema, child: &mut Value| {
        path.push(step);
        let is_kept = !dropped.contains(path);
        if is_kept {
            remove(schema, child, path, dropped);
        }
        path.pop();
        is_kept
    };
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| {
                keep(Step::of_field(schema, name), schema.field(name), field)
            });
        }
        Value::Array(items) => {
            items.retain_mut(|item| keep(Step::Entry(schema.item_id(item)), schema.items(), item));
        }
        _ => {}
    }
    if *value == json!({}) || *value == json!([]) {
        *value = Value::Null;
    }
}
