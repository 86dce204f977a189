//! What discovery says about one resource.

use std::fmt;
use std::sync::Arc;

use crate::api_version::{join_api_version, qualified, split_api_version};

const USUAL_VERBS: [&str; 8] =
    ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

/// Where the objects of a resource live. It will never have a third variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResourceScope {
    /// Each in a namespace.
    Namespaced,
    /// In no namespace.
    Cluster,
}

/// One resource at one version: its names, scope and verbs. A cheap clone.
///
/// It prints as `plural.group`, or as the bare plural in the core group.
///
/// ```
/// use informer_api::{ApiResource, ResourceScope};
///
/// let resource = ApiResource::new("apps/v1", "deployments", "Deployment", ResourceScope::Namespaced)
///     .with_short_names(["deploy"]);
/// assert_eq!(resource.to_string(), "deployments.apps");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ApiResource(Arc<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Details {
    api_version: String,
    plural: String,
    singular: String,
    kind: String,
    scope: ResourceScope,
    short_names: Vec<String>,
    categories: Vec<String>,
    verbs: Vec<String>,
}

impl ApiResource {
    /// A resource of `api_version` (`v1`, `apps/v1`) with no short name, the kind in lower case
    /// as its singular, and all the verbs that a custom resource has.
    pub fn new(api_version: &str, plural: &str, kind: &str, scope: ResourceScope) -> Self {
        let (group, version) = split_api_version(api_version);
        Self(Arc::new(Details {
            api_version: join_api_version(group, version),
            plural: plural.to_owned(),
            singular: kind.to_ascii_lowercase(),
            kind: kind.to_owned(),
            scope,
            short_names: Vec::new(),
            categories: Vec::new(),
            verbs: USUAL_VERBS.map(str::to_owned).into(),
        }))
    }

    /// Sets the singular. An empty one, which old servers send, changes nothing.
    #[must_use]
    pub fn with_singular(mut self, singular: &str) -> Self {
        if !singular.is_empty() {
            singular.clone_into(&mut Arc::make_mut(&mut self.0).singular);
        }
        self
    }

    /// Sets the short names.
    #[must_use]
    pub fn with_short_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.0).short_names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the categories.
    #[must_use]
    pub fn with_categories(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.0).categories = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the verbs.
    #[must_use]
    pub fn with_verbs(mut self, verbs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        // A server's order differs between its documents, and must not look like a change.
        let mut verbs: Vec<String> = verbs.into_iter().map(Into::into).collect();
        verbs.sort();
        verbs.dedup();
        Arc::make_mut(&mut self.0).verbs = verbs;
        self
    }

    /// The group and version as objects carry them: `v1`, `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.0.api_version
    }

    /// The group, empty for the core group.
    pub fn group(&self) -> &str {
        split_api_version(&self.0.api_version).0
    }

    /// The version.
    pub fn version(&self) -> &str {
        split_api_version(&self.0.api_version).1
    }

    /// The name in URLs, such as `deployments`.
    pub fn plural(&self) -> &str {
        &self.0.plural
    }

    /// The singular, such as `deployment`.
    pub fn singular(&self) -> &str {
        &self.0.singular
    }

    /// The kind, such as `Deployment`.
    pub fn kind(&self) -> &str {
        &self.0.kind
    }

    /// Whether its objects live in namespaces.
    pub fn scope(&self) -> ResourceScope {
        self.0.scope
    }

    /// The short names, such as `deploy`.
    pub fn short_names(&self) -> &[String] {
        &self.0.short_names
    }

    /// The categories that it belongs to, such as `all`.
    pub fn categories(&self) -> &[String] {
        &self.0.categories
    }

    /// The verbs that the server offers, sorted. They say nothing about the caller's permissions.
    pub fn verbs(&self) -> &[String] {
        &self.0.verbs
    }

    /// Whether the server offers `verb`, such as `watch`.
    pub fn supports(&self, verb: &str) -> bool {
        self.0.verbs.iter().any(|offered| offered == verb)
    }
}

impl fmt::Display for ApiResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&qualified(self.plural(), self.group()))
    }
}
