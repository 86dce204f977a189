//! The set of objects that a list or watch request selects.

use std::fmt;

use crate::api_version::{api_path, qualified, split_api_version};

pub(crate) const JSON: &str = "application/json";

/// What one request reads: a resource in one namespace or all, narrowed by selectors.
///
/// It appears in a fake cluster's request log. Every part is plain, unescaped text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    api_version: String,
    /// The plural, or for kcp `plural:identityHash`.
    resource: String,
    logical_cluster: Option<String>,
    namespace: Option<String>,
    label_selector: String,
    field_selector: String,
    metadata_only: bool,
}

#[doc(hidden)]
impl Collection {
    /// All objects of a resource, such as `("apps/v1", "deployments")`, in full.
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            resource: plural.to_owned(),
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
}

impl Collection {
    /// The group and version, such as `apps/v1`, or `v1` for the core group.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The group, empty for the core group.
    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }

    /// The version within the group.
    pub fn version(&self) -> &str {
        split_api_version(&self.api_version).1
    }

    /// The resource's name in URLs, such as `deployments`.
    pub fn plural(&self) -> &str {
        self.resource.split_once(':').map_or(&self.resource, |(plural, _)| plural)
    }

    /// The identity of the kcp APIExport that the type comes from, if one was given.
    pub(crate) fn identity_hash(&self) -> Option<&str> {
        Some(self.resource.split_once(':')?.1)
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

    /// The segments of its path on a server, unescaped.
    pub(crate) fn segments(&self) -> Vec<&str> {
        let mut path = Vec::new();
        path.extend(self.logical_cluster().into_iter().flat_map(|name| ["clusters", name]));
        path.extend(api_path(&self.api_version));
        path.extend(self.namespace().into_iter().flat_map(|name| ["namespaces", name]));
        // Within one logical cluster a plural is unambiguous, so the identity hash is left out.
        let is_one_cluster = self.logical_cluster().is_some_and(|name| name != "*");
        path.push(if is_one_cluster { self.plural() } else { &self.resource });
        path
    }

    /// The entries of an `Accept` header that ask for its objects in these media types, best first.
    /// `kind_suffix` is `List` for a list of them.
    pub(crate) fn accept(&self, media_types: &[&str], kind_suffix: &str) -> Vec<String> {
        if !self.metadata_only {
            return media_types.iter().map(|media_type| (*media_type).to_owned()).collect();
        }
        let metadata = |media_type| {
            format!("{media_type};as=PartialObjectMetadata{kind_suffix};g=meta.k8s.io;v=v1")
        };
        // Some aggregated servers cannot return metadata alone. The last entry lets them send whole
        // objects instead.
        media_types.iter().map(metadata).chain([JSON.to_owned()]).collect()
    }

    /// Whether a server may send its objects as protobuf that this build can read.
    pub(crate) fn has_protobuf(&self) -> bool {
        self.metadata_only || informer_protobuf::has_api_version(&self.api_version)
    }

    /// Whether a server with default settings keeps it in a watch cache. Events have none, and
    /// nothing is assumed of kcp.
    pub(crate) fn has_watch_cache(&self) -> bool {
        let is_event = matches!(self.group(), "" | "events.k8s.io") && self.plural() == "events";
        !is_event && self.logical_cluster.is_none()
    }

    pub(crate) fn without_selectors(self) -> Self {
        Self { label_selector: String::new(), field_selector: String::new(), ..self }
    }

    /// The resource as kubectl names it in full: `pods`, `deployments.apps`.
    pub(crate) fn resource_name(&self) -> String {
        qualified(self.plural(), self.group())
    }

    /// A hash of [`resource_name`](Self::resource_name), which each object's header keeps.
    pub(crate) fn resource_hash(&self) -> u32 {
        xxhash_rust::xxh3::xxh3_64(self.resource_name().as_bytes()) as u32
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
