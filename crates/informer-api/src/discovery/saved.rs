//! Keeps a server's catalog between runs, so that names can be resolved while the server is down.

use std::sync::Arc;
use std::time::SystemTime;

use informer_core::{Checkpoint, Error, ErrorKind, Header, Object, Saved, StateToSave, Storage};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::catalog::{Catalog, GroupVersion};
use super::documents::resource_list;
use super::resource::{ApiResource, ResourceScope};
use crate::decode::Compressed;

/// The catalog is saved as one object: a JSON array with an `APIResourceList` for each group version,
/// in order of priority.
pub(super) struct SavedCatalog {
    storage: Box<dyn Storage<Compressed>>,
    /// The JSON that the storage has, if any. The outer `None` means that it has not been read yet.
    json: Mutex<Option<Option<String>>>,
}

impl SavedCatalog {
    pub(super) fn new(storage: Box<dyn Storage<Compressed>>) -> Arc<Self> {
        Arc::new(Self { storage, json: Mutex::default() })
    }

    pub(super) async fn load(self: Arc<Self>) -> Option<Catalog> {
        let load =
            move || from_json(self.json.lock().get_or_insert_with(|| self.read()).as_ref()?).ok();
        spawn_blocking(load).await.ok()?
    }

    /// Saves the catalog in the background, unless the storage has the same one.
    pub(super) fn save(self: Arc<Self>, catalog: Catalog) {
        spawn_blocking(move || {
            let (new, mut known) = (to_json(&catalog), self.json.lock());
            if known.get_or_insert_with(|| self.read()).as_ref() != Some(&new) {
                let object = Object::new(Header::new("catalog"), Compressed::from_json(&new));
                match self
                    .storage
                    .save(&StateToSave::new([object], Checkpoint::new(SystemTime::now())))
                {
                    Ok(()) => *known = Some(Some(new)),
                    Err(error) => {
                        tracing::warn!("{}", error.during("write", "the saved discovery"))
                    }
                }
            }
        });
    }

    fn read(&self) -> Option<String> {
        let read = || {
            let item = self.storage.load()?.map(Saved::into_parts).and_then(|mut it| it.0.pop());
            let json = item.map(|item| item.into_value()?.json()).transpose()?;
            json.as_deref().map(from_json).transpose().map(|_| json)
        };
        let warn = |error: Error| {
            tracing::warn!("{}; starting without it", error.during("load", "the saved discovery"));
        };
        read().map_err(warn).ok()?
    }
}

fn to_json(catalog: &Catalog) -> String {
    let resource = |it: &ApiResource| {
        json!({
            "name": it.plural(), "singularName": it.singular(), "kind": it.kind(),
            "namespaced": it.scope() == ResourceScope::Namespaced,
            "shortNames": it.short_names(), "categories": it.categories(), "verbs": it.verbs(),
        })
    };
    let list = |version: &GroupVersion| {
        let resources: Value = version.resources().iter().map(resource).collect();
        json!({"kind": "APIResourceList", "groupVersion": version.api_version(), "resources": resources})
    };
    catalog.versions().map(list).collect::<Value>().to_string()
}

fn from_json(json: &str) -> Result<Catalog, Error> {
    let lists: Vec<Value> =
        serde_json::from_str(json).map_err(|it| Error::caused_by(ErrorKind::Undecodable, it))?;
    let version = |list: &Value| {
        let api_version = list["groupVersion"].as_str().unwrap_or_default();
        let resources = resource_list(api_version, list.to_string().as_bytes())?;
        Ok(GroupVersion::new(api_version.to_owned(), Ok(resources)))
    };
    lists.iter().map(version).collect::<Result<_, Error>>().map(Catalog::from_versions)
}
