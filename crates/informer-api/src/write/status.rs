//! Writing a status that was computed from a cached object.

use informer_core::{Error, ErrorKind, Object};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::finalizer::ATTEMPTS;
use super::request::Operation;
use super::writer::{STATUS, Writer};
use super::written::Written;
use crate::failure::invalid;

impl<T: Serialize + Send + Sync + 'static> Writer<T> {
    /// Changes the status of `object`, which is your copy from a store, to `status`. Give the
    /// status itself, with no `status` wrapper. If nothing differs, this makes no request and
    /// returns `None`.
    ///
    /// Only the fields that differ are sent, so those that your type does not know are kept. A list
    /// is one field. The write never lands on another object of the same name, which is
    /// [`ErrorKind::NotFound`], or on a status that has changed since your copy, which is
    /// [`ErrorKind::Conflict`].
    ///
    /// It needs the right to patch the status. With the right to get the object too, it succeeds
    /// when only other parts of the object have changed. Without it, any change is a conflict.
    ///
    /// If this is cancelled, the server may still act on it.
    pub async fn set_status(
        &self,
        object: &Object<T>,
        status: &impl Serialize,
    ) -> Result<Option<Written<T>>, Error> {
        let (key, uid) = (object.key(), object.header().uid());
        let describe = |error| self.describe(error, Operation::MergePatch, STATUS, key);
        let (old, new) = (status_of(object).map_err(describe)?, to_json(status).map_err(describe)?);
        let is_wrapped =
            |it: &Map<_, _>| it.len() == 1 && it.get("status").is_some_and(Value::is_object);
        if new.as_object().is_some_and(is_wrapped) && old.get("status").is_none() {
            return Err(describe(invalid("give the status itself, with no `status` wrapper")));
        }
        let Some(changes) = merge_patch_between(&old, &new) else { return Ok(None) };
        let (mut header, mut attempts) = (object.header().clone(), 0);
        loop {
            // A custom resource's status ignores the uid, so the version is what guards the write.
            let version = header.resource_version();
            let version = version.ok_or_else(|| describe(invalid("the object has no version")))?;
            let patch = json!({"metadata": {"resourceVersion": version}, "status": changes});
            attempts += 1;
            let conflict = match self.merge_patch_status(key, &patch).await {
                Err(error) if error.kind() == ErrorKind::Conflict && attempts < ATTEMPTS => error,
                answer => return answer.map(Some),
            };
            let Ok(current) = self.get(key).await else { return Err(conflict) };
            if current.header().uid() != uid {
                let message = "another object has taken its name";
                return Err(describe(Error::new(ErrorKind::NotFound, message)));
            }
            if status_of(&current).map_err(describe)? != old {
                return Err(conflict);
            }
            header = current.header().clone();
        }
    }
}

fn to_json(value: &impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(value).map_err(|error| invalid(format!("it is not JSON: {error}")))
}

fn status_of<T: Serialize>(object: &Object<T>) -> Result<Value, Error> {
    Ok(to_json(&**object)?.get_mut("status").map(Value::take).unwrap_or_default())
}

/// The merge patch that turns `old` into `new`, or `None` if there is nothing to change. A missing
/// value counts as the same as `null`, an empty list and an empty map, because a server does not
/// keep those in a built-in type.
fn merge_patch_between(old: &Value, new: &Value) -> Option<Value> {
    let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
    if !new.is_object() || !(old.is_object() || old.is_null()) {
        return (without_empty(old) != without_empty(new)).then(|| new.clone());
    }
    let (old, new) = (fields(old), fields(new));
    let change = |name: &String| {
        let [before, after] = [&old, &new].map(|it| it.get(name).unwrap_or(&Value::Null));
        Some((name.clone(), merge_patch_between(before, after)?))
    };
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    let changes: Map<_, _> = new.keys().chain(removed).filter_map(change).collect();
    (!changes.is_empty()).then(|| changes.into())
}

/// The value with its empty members removed, or `None` if it is empty itself.
fn without_empty(value: &Value) -> Option<Value> {
    let value: Value = match value {
        Value::Array(items) => items.iter().map(without_empty).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(name, it)| Some((name, without_empty(it)?))).collect()
        }
        other => other.clone(),
    };
    (![json!(null), json!([]), json!({})].contains(&value)).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_has_only_the_differences_and_empty_counts_as_missing() {
        let same = [
            (json!(null), json!({})),
            (json!({"a": 1}), json!({"a": 1, "b": null, "c": [], "d": {"e": null}})),
            (json!({"a": [{"b": 1}]}), json!({"a": [{"b": 1, "c": null}]})),
        ];
        for (old, new) in same {
            assert_eq!(merge_patch_between(&old, &new), None, "{new}");
            assert_eq!(merge_patch_between(&new, &old), None, "{new}");
        }
        let old = json!({"gone": 1, "kept": 2, "list": [1], "map": {"a": 1, "b": 2}, "text": "x"});
        let new = json!({"kept": 2, "list": [], "map": {"a": 1}, "text": {"a": false}, "zero": 0});
        assert_eq!(
            merge_patch_between(&old, &new).unwrap(),
            json!({"gone": null, "list": [], "map": {"b": null}, "text": {"a": false}, "zero": 0}),
        );
    }
}
