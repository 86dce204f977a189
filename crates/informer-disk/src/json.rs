//! Saves the values of a user's own `ListWatch` as JSON.

use std::time::Duration;

use informer_api::for_disk::Compressed;
use informer_core::{Error, ErrorKind, Item, Saved, StateToSave, Storage};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::file::SavedFile;

pub(crate) struct AsJson(pub(crate) SavedFile);

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Storage<T> for AsJson {
    fn load(&self) -> Result<Option<Saved<T>>, Error> {
        let Some((items, checkpoint)) = self.0.load()?.map(Saved::into_parts) else {
            return Ok(None);
        };
        let items = items.into_iter().map(|item| {
            let (header, compressed) = item.into_parts();
            Item::lazy(header, || decode(&compressed()?.json()?))
        });
        Ok(Some(Saved::new(items, checkpoint)))
    }

    fn save(&self, state: &StateToSave<T>) -> Result<(), Error> {
        self.0.save_with(state, |object| {
            let json = serde_json::to_string(&**object)
                .map_err(|error| Error::caused_by(ErrorKind::Invalid, error).with_key(object))?;
            Ok(Compressed::from_json(&json))
        })
    }

    fn remove(&self) -> Result<(), Error> {
        self.0.remove()
    }

    fn interval(&self) -> Duration {
        self.0.interval()
    }

    fn max_age(&self) -> Option<Duration> {
        self.0.max_age()
    }
}

/// The value must have the fields that were saved. If its type has gained an optional field, the
/// value would decode, but would lack what the source has for that field.
fn decode<T: Serialize + DeserializeOwned>(json: &str) -> Result<T, Error> {
    let decode = || {
        let value: T = serde_json::from_str(json).ok()?;
        let again = serde_json::to_string(&value).ok()?;
        let parse = |json: &str| serde_json::from_str::<Value>(json).ok();
        (again == json || has_same_fields(&parse(json)?, &parse(&again)?)).then_some(value)
    };
    // serde's message could quote the value.
    let message = || format!("it does not fit {}", std::any::type_name::<T>());
    decode().ok_or_else(|| Error::new(ErrorKind::Undecodable, message()))
}

/// Only the names are compared, since a hash set writes its elements in any order.
fn has_same_fields(a: &Value, b: &Value) -> bool {
    fn paths(value: &Value, path: &str, found: &mut Vec<String>) {
        value.as_array().into_iter().flatten().for_each(|element| paths(element, path, found));
        for (name, member) in value.as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            paths(member, &path, found);
            found.push(path);
        }
    }
    let [a, b] = [a, b].map(|value| {
        let mut found = Vec::new();
        paths(value, "", &mut found);
        found.sort_unstable();
        found
    });
    a == b
}
