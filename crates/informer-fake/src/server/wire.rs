//! JSON as an API server writes it.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use informer_core::Error;
use serde_json::{Value, json};

use super::json::remove;
use super::status::status;
use super::storage::Stored;
use super::types::Type;

/// The bytes of an answer.
pub(crate) type Body = BoxStream<'static, Result<Bytes, Error>>;

/// One line of a watch.
pub(crate) fn event(change: &str, object: &Value) -> Bytes {
    format!("{{\"type\":\"{change}\",\"object\":{object}}}\n").into()
}

pub(crate) fn too_old(version: u64, oldest: u64) -> Bytes {
    event("ERROR", &status(410, &format!("too old resource version: {version} ({oldest})")))
}

/// How a request wants its objects: at which API version, and whole or as metadata only.
#[derive(Clone, Copy)]
pub(crate) struct Form<'a> {
    pub(crate) of: &'a Type,
    pub(crate) metadata_only: bool,
}

impl Form<'_> {
    fn type_names(&self) -> (&str, &str) {
        match self.metadata_only {
            true => ("meta.k8s.io/v1", "PartialObjectMetadata"),
            false => (self.of.api.api_version(), self.of.api.kind()),
        }
    }

    fn typed(&self, mut object: Value) -> Value {
        let (api_version, kind) = self.type_names();
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        object
    }

    pub(crate) fn object(&self, stored: &Stored) -> Value {
        let mut object = self.typed(match self.metadata_only {
            true => json!({"metadata": stored.json["metadata"]}),
            false => stored.json.clone(),
        });
        if stored.is_corrupt {
            // Every informer reads the generation, whatever its type.
            object["metadata"]["generation"] = "corrupt".into();
        }
        object
    }

    pub(crate) fn bookmark(&self, version: u64) -> Bytes {
        let metadata = json!({"resourceVersion": version.to_string()});
        event("BOOKMARK", &self.typed(json!({"metadata": metadata})))
    }

    pub(crate) fn list_end(&self, version: u64) -> Bytes {
        let annotations = json!({"k8s.io/initial-events-end": "true"});
        let metadata = json!({"resourceVersion": version.to_string(), "annotations": annotations});
        event("BOOKMARK", &self.typed(json!({"metadata": metadata})))
    }

    pub(crate) fn page(&self, objects: &[&Stored], version: u64, next: Option<String>) -> Bytes {
        let (api_version, kind) = self.type_names();
        let (api_version, kind) = (json!(api_version), json!(format!("{kind}List")));
        let mut items: Vec<Value> = objects.iter().map(|stored| self.object(stored)).collect();
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if !self.of.is_builtin && !self.metadata_only {
            // A custom resource's list has sorted keys, so its version comes last.
            metadata["continue"] = next.unwrap_or_default().into();
            let front = format!(r#""apiVersion":{api_version},"items":{}"#, Value::from(items));
            return format!("{{{front},\"kind\":{kind},\"metadata\":{metadata}}}\n").into();
        }
        if let Some(next) = next {
            metadata["continue"] = next.into();
        }
        for item in items.iter_mut().filter(|_| !self.metadata_only) {
            remove(item, "apiVersion");
            remove(item, "kind");
        }
        let items = if self.metadata_only && items.is_empty() { Value::Null } else { items.into() };
        let front = format!(r#""kind":{kind},"apiVersion":{api_version},"metadata":{metadata}"#);
        format!("{{{front},\"items\":{items}}}\n").into()
    }
}
