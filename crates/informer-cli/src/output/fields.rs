//! Which fields differ between two states of an object.

use std::collections::BTreeSet;

use serde_json::Value;

/// One field that was set, changed or removed.
pub(super) struct Field<'a> {
    /// Such as `spec.containers[web].image`. Not yet safe to print.
    pub(super) path: String,
    pub(super) old: Option<&'a Value>,
    pub(super) new: Option<&'a Value>,
}

impl Field<'_> {
    /// In a Secret, tools copy the content into annotations too.
    pub(super) fn may_hold_a_secret(&self) -> bool {
        !self.path.starts_with("metadata.")
            && !["type", "kind", "apiVersion", "immutable"].contains(&&*self.path)
            || self.path.starts_with("metadata.annotations")
    }
}

/// The leaves that differ: what was asked for first, then the status, then the metadata. The
/// version is left out, as it always differs.
pub(super) fn changed<'a>(old: Option<&'a Value>, new: Option<&'a Value>) -> Vec<Field<'a>> {
    let mut fields = Vec::new();
    walk(String::new(), old, new, &mut fields);
    fields.retain(|field| field.path != "metadata.resourceVersion");
    fields.sort_by_key(|field| {
        ["status", "metadata"].iter().position(|top| field.path.starts_with(top))
    });
    fields
}

fn walk<'a>(
    path: String,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
    fields: &mut Vec<Field<'a>>,
) {
    if old == new {
        return;
    }
    let before = fields.len();
    if let Some([old, new]) = both(old, new, Value::as_object) {
        let names: BTreeSet<&String> =
            old.into_iter().chain(new).flat_map(|map| map.keys()).collect();
        for name in names {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            walk(
                path,
                old.and_then(|map| map.get(name)),
                new.and_then(|map| map.get(name)),
                fields,
            );
        }
    } else if let Some(lists) = both(old, new, Value::as_array) {
        for (label, old, new) in pair_up(lists.map(|list| list.map_or(&[][..], Vec::as_slice))) {
            walk(format!("{path}[{label}]"), old, new, fields);
        }
    }
    // A scalar, an empty container, or a list that only changed its order.
    if fields.len() == before {
        fields.push(Field { path, old, new });
    }
}

/// Both sides as containers of one sort, where a missing side counts as one.
fn both<'a, C>(
    old: Option<&'a Value>,
    new: Option<&'a Value>,
    container: fn(&'a Value) -> Option<&'a C>,
) -> Option<[Option<&'a C>; 2]> {
    let side =
        |value: Option<&'a Value>| value.map_or(Some(None), |value| container(value).map(Some));
    Some([side(old)?, side(new)?])
}

/// Matches entries by their `name` or `type` where that tells them apart, so that an insertion
/// is not reported as a change to everything after it.
fn pair_up(lists: [&[Value]; 2]) -> Vec<(String, Option<&Value>, Option<&Value>)> {
    let [old, new] = lists;
    for member in ["name", "type"] {
        let labelled = lists.map(|list| {
            let entries =
                list.iter().filter_map(|entry| Some((entry.get(member)?.as_str()?, entry)));
            entries.collect::<std::collections::BTreeMap<_, _>>()
        });
        if labelled[0].len() == old.len() && labelled[1].len() == new.len() {
            let labels: BTreeSet<&str> =
                labelled.iter().flat_map(|entries| entries.keys().copied()).collect();
            let entry = |side: usize, label| labelled[side].get(label).copied();
            return labels
                .into_iter()
                .map(|label| (label.to_owned(), entry(0, label), entry(1, label)))
                .collect();
        }
    }
    (0..old.len().max(new.len())).map(|at| (at.to_string(), old.get(at), new.get(at))).collect()
}
