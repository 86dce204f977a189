//! What the command knows about the objects of one informer.

use std::borrow::Cow;

use informer_http::{ApiResource, Packed};
use serde_json::Value;

use crate::json::Json;
use crate::printer_columns::PrinterColumn;

/// How the command holds an object.
pub(crate) type Held = Packed<Value>;

#[derive(Clone)]
pub(crate) struct Watched {
    pub(crate) api: ApiResource,
    /// `plural.group`, or the bare plural in the core group.
    pub(crate) resource: String,
    /// The one name that is selected, if any.
    pub(crate) name: Option<String>,
    pub(crate) is_from_category: bool,
    /// True if a line must say which resource it is about.
    pub(crate) is_one_of_many: bool,
    pub(crate) columns: Vec<PrinterColumn>,
}

impl Watched {
    pub(crate) fn new(api: ApiResource, is_one_of_many: bool) -> Self {
        let (resource, columns) = (api.to_string(), Vec::new());
        Self { api, resource, name: None, is_from_category: false, is_one_of_many, columns }
    }

    /// The JSON of an object with its `apiVersion` and `kind`, which the items of a list can lack.
    /// Metadata alone comes with a kind of its own, which is replaced.
    pub(crate) fn with_kind<'a>(&self, object: Json<'a>) -> Cow<'a, str> {
        if object.get("kind").is_some_and(|kind| kind.unquoted() == "PartialObjectMetadata") {
            let metadata = object.get("metadata").map_or("{}", |it| it.text());
            let json = format!(r#"{{"metadata":{metadata}}}"#);
            return self.with_kind(Json::new(&json)).into_owned().into();
        }
        let mut start = "{".to_owned();
        for (name, value) in [("apiVersion", self.api.api_version()), ("kind", self.api.kind())] {
            if object.get(name).is_none() {
                start += &format!(r#""{name}":{},"#, Value::from(value));
            }
        }
        match object.text().strip_prefix('{') {
            Some(members) if start.len() > 1 && object.members().next().is_some() => {
                (start + members).into()
            }
            _ => object.text().into(),
        }
    }
}
