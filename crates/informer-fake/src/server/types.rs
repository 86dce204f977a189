//! What the server knows about one resource type.

use std::sync::Arc;

use informer_api::{ApiResource, ResourceScope};
use serde_json::Value;

use super::schema::{Schema, with_metadata};

/// One resource at one version.
#[derive(Clone, PartialEq)]
pub(crate) struct Type {
    pub(crate) api: ApiResource,
    /// `plural.group`. All versions of a resource share it, and so their objects.
    pub(crate) name: Arc<str>,
    pub(crate) is_builtin: bool,
    /// True if it has a status subresource. A change of status then does not raise the generation.
    pub(crate) has_status: bool,
    pub(crate) has_generation: bool,
    /// If it has a scale subresource, the JSON pointers to the wanted and the actual replicas.
    pub(crate) scale: Option<[String; 2]>,
    /// What a field selector may name, beside the name and namespace.
    pub(crate) fields: Vec<String>,
    /// The OpenAPI schema of a whole object.
    pub(crate) schema: Value,
}

impl Type {
    pub(crate) fn custom(api: ApiResource) -> Self {
        let (name, fields) = (api.to_string().into(), Vec::new());
        let schema = with_metadata(Value::Null);
        Self {
            api,
            name,
            is_builtin: false,
            has_status: true,
            has_generation: true,
            scale: None,
            fields,
            schema,
        }
    }

    pub(crate) fn schema(&self) -> Schema<'_> {
        Schema::new(&self.schema)
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        self.api.scope() == ResourceScope::Namespaced
    }
}
