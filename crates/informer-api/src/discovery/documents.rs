//! Reads discovery documents, aggregated and legacy.

use informer_core::{Error, ErrorKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::catalog::GroupVersion;
use super::resource::{ApiResource, ResourceScope};
use crate::api_version::join_api_version;

/// A group version as `/api` or `/apis` lists it.
pub(super) enum Listed {
    /// From the aggregated form.
    Whole(GroupVersion),
    /// From the legacy form: its resources take another request.
    Named(String),
}

impl Listed {
    pub(super) fn api_version(&self) -> &str {
        match self {
            Self::Whole(version) => version.api_version(),
            Self::Named(api_version) => api_version,
        }
    }
}

/// Go writes an empty list as `null`, or leaves it out.
type List<T> = Option<Vec<T>>;

#[derive(Deserialize)]
struct Root {
    kind: Option<String>,
    items: List<Group>,
    groups: List<Group>,
    versions: List<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    metadata: Option<Metadata>,
    name: Option<String>,
    versions: List<Version>,
    preferred_version: Option<Version>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Version {
    #[serde(default)]
    version: String,
    freshness: Option<String>,
    resources: List<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceList {
    kind: Option<String>,
    group_version: Option<String>,
    resources: List<Entry>,
}

/// A resource in either form.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(alias = "name")]
    resource: String,
    #[serde(alias = "singularName")]
    singular_resource: Option<String>,
    kind: Option<String>,
    response_kind: Option<ResponseKind>,
    namespaced: Option<bool>,
    scope: Option<String>,
    short_names: List<String>,
    verbs: List<String>,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: Option<String>,
}

/// Reads the answer of `/api` or `/apis`, keeping its order of priority.
pub(super) fn root(body: &[u8]) -> Result<Vec<Listed>, Error> {
    let root: Root = decode(body)?;
    let mut listed = Vec::new();
    match root.kind.as_deref() {
        Some("APIGroupDiscoveryList") => {
            for group in root.items.unwrap_or_default() {
                let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
                let versions = group.versions.into_iter().flatten();
                listed.extend(versions.map(|version| Listed::Whole(aggregated(&name, version))));
            }
        }
        Some("APIGroupList") => {
            for group in root.groups.unwrap_or_default() {
                let name = group.name.unwrap_or_default();
                let preferred = group.preferred_version.map(|preferred| preferred.version);
                let mut versions = group.versions.unwrap_or_default();
                versions.sort_by_key(|version| Some(&version.version) != preferred.as_ref());
                let versions = versions.iter().map(|each| join_api_version(&name, &each.version));
                listed.extend(versions.map(Listed::Named));
            }
        }
        Some("APIVersions") => {
            listed.extend(root.versions.into_iter().flatten().map(Listed::Named))
        }
        other => return Err(wrong_kind(other)),
    }
    Ok(listed)
}

/// Reads the answer for one group version.
pub(super) fn resource_list(api_version: &str, body: &[u8]) -> Result<Vec<ApiResource>, Error> {
    let list: ResourceList = decode(body)?;
    // Some extension servers leave out one of the two. Without both, `{}` would read as "empty".
    if list.kind.as_deref() != Some("APIResourceList")
        && list.group_version.as_deref() != Some(api_version)
    {
        return Err(wrong_kind(list.kind.as_deref()));
    }
    Ok(resources(api_version, list.resources))
}

fn aggregated(group: &str, version: Version) -> GroupVersion {
    let api_version = join_api_version(group, &version.version);
    let error = (version.freshness.as_deref() == Some("Stale")).then(|| {
        let message = "the server marks it as stale, so its API service may be down";
        Error::new(ErrorKind::Transport, message).during("discover", &api_version)
    });
    GroupVersion { resources: resources(&api_version, version.resources), api_version, error }
}

fn resources(api_version: &str, entries: List<Entry>) -> Vec<ApiResource> {
    let read = |entry: Entry| {
        // An entry with no kind only holds subresources; a name with a slash is one.
        let kind = entry.response_kind.and_then(|response| response.kind).or(entry.kind);
        let kind = kind.filter(|kind| !kind.is_empty() && !entry.resource.contains('/'))?;
        let scope = match (entry.scope.as_deref(), entry.namespaced) {
            (Some("Namespaced"), _) | (_, Some(true)) => ResourceScope::Namespaced,
            _ => ResourceScope::Cluster,
        };
        let resource = ApiResource::new(api_version, &entry.resource, &kind, scope)
            .with_singular(&entry.singular_resource.unwrap_or_default())
            .with_short_names(entry.short_names.unwrap_or_default())
            .with_verbs(entry.verbs.unwrap_or_default());
        Some(resource)
    };
    let mut resources: Vec<_> = entries.into_iter().flatten().filter_map(read).collect();
    // The legacy form lists custom resources in no fixed order.
    resources.sort_by(|a, b| a.plural().cmp(b.plural()));
    resources
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| {
        let message = format!("the answer is not a discovery document: {error}");
        Error::new(ErrorKind::Undecodable, message).with_source(error)
    })
}

fn wrong_kind(kind: Option<&str>) -> Error {
    let kind = kind.map_or("missing".to_owned(), |kind| format!("{kind:?}"));
    let message = format!("the answer is not a discovery document: its kind is {kind}");
    Error::new(ErrorKind::Undecodable, message)
}
