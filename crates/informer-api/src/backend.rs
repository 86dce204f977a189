//! What reading needs from a transport.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use informer_core::{Error, ListRequest, WatchRequest};

/// The JSON of a successful answer, in chunks that may be split anywhere.
pub type Body = BoxStream<'static, Result<Bytes, Error>>;

/// Serves lists and watches as an API server writes them, from a server or a fake.
///
/// A backend neither retries nor sets deadlines; the caller cancels by dropping. It turns a
/// failure answer into an error with [`error_from_response`](crate::error_from_response).
#[async_trait]
pub trait ReadBackend: Send + Sync + 'static {
    /// One page of the collection.
    async fn list(&self, collection: &Collection, request: ListRequest) -> Result<Body, Error>;

    /// Watch events, with bookmarks, until the request's timeout.
    async fn watch(&self, collection: &Collection, request: WatchRequest) -> Result<Body, Error>;

    /// A watch that starts with the current objects and a bookmark that marks their end.
    async fn stream_list(
        &self,
        collection: &Collection,
        request: WatchRequest,
    ) -> Result<Body, Error>;

    /// A consistent list of at most one object, asked to learn the current version or whether an
    /// object is selected. It is apart from [`list`](Self::list) so that a log can tell them apart.
    async fn probe(&self, collection: &Collection) -> Result<Body, Error> {
        self.list(collection, ListRequest::new().with_limit(1)).await
    }
}

/// What one request reads: a resource in one namespace or all, narrowed by selectors.
///
/// Every part is plain text, which a backend must escape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    api_version: String,
    plural: String,
    logical_cluster: Option<String>,
    namespace: Option<String>,
    label_selector: String,
    field_selector: String,
    metadata_only: bool,
}

impl Collection {
    /// All whole objects of a resource, such as `("apps/v1", "deployments")`.
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            logical_cluster: None,
            namespace: None,
            label_selector: String::new(),
            field_selector: String::new(),
            metadata_only: false,
        }
    }

    /// Reads from one of kcp's logical clusters, or with `*` from all.
    #[must_use]
    pub fn with_logical_cluster(mut self, cluster: &str) -> Self {
        self.logical_cluster = Some(cluster.to_owned());
        self
    }

    pub(crate) fn with_api_version(self, api_version: &str) -> Self {
        Self { api_version: api_version.to_owned(), ..self }
    }

    /// Narrows it to one namespace.
    #[must_use]
    pub fn with_namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.to_owned());
        self
    }

    /// Narrows it by a label selector, on top of any earlier one.
    #[must_use]
    pub fn with_label_selector(mut self, selector: &str) -> Self {
        append(&mut self.label_selector, selector);
        self
    }

    /// Narrows it by a field selector, on top of any earlier one.
    #[must_use]
    pub fn with_field_selector(mut self, selector: &str) -> Self {
        append(&mut self.field_selector, selector);
        self
    }

    /// Asks for each object's metadata alone.
    #[must_use]
    pub fn with_metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// The group and version, such as `apps/v1`, or `v1` for the core group.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The group, empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The version within the group.
    pub fn version(&self) -> &str {
        self.api_version.split_once('/').map_or(&self.api_version, |(_, version)| version)
    }

    /// The resource's name in URLs, such as `deployments`.
    pub fn plural(&self) -> &str {
        &self.plural
    }

    /// The logical cluster, or `*` for all of them.
    pub fn logical_cluster(&self) -> Option<&str> {
        self.logical_cluster.as_deref()
    }

    /// The namespace, if it is narrowed to one.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The label selector, empty for none.
    pub fn label_selector(&self) -> &str {
        &self.label_selector
    }

    /// The field selector, empty for none.
    pub fn field_selector(&self) -> &str {
        &self.field_selector
    }

    /// Whether only metadata is asked for.
    pub fn is_metadata_only(&self) -> bool {
        self.metadata_only
    }

    pub(crate) fn without_selectors(self) -> Self {
        Self { label_selector: String::new(), field_selector: String::new(), ..self }
    }

    /// The resource as kubectl names it in full: `pods`, `deployments.apps`.
    pub(crate) fn resource_name(&self) -> String {
        match self.group() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }
}

/// Such as `deployments.apps in shop`.
impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource_name())?;
        self.namespace().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}

fn append(selector: &mut String, more: &str) {
    if !selector.is_empty() && !more.is_empty() {
        selector.push(',');
    }
    selector.push_str(more);
}
