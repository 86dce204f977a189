//! Reads discovery documents, aggregated and legacy.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use informer_core::{Error, ErrorKind};
use memchr::memchr_iter;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::catalog::GroupVersion;
use super::resource::{ApiResource, ResourceScope};
use crate::api_version::join_api_version;
use crate::limits::{Limits, exceeded};

/// No server accepts a group over 253 bytes or a version over 63. The length is checked because
/// each resource keeps a copy of the name.
const LONGEST_API_VERSION: usize = 317;
/// This is limited because each group version can cost a request, and store that request's error.
const MOST_GROUP_VERSIONS: usize = 20_000;

/// The memory that the documents of one catalog may still take once they are decoded.
///
/// An entry of a few bytes decodes to hundreds, so the size of a document is no bound on that.
pub(super) struct Budget {
    total: usize,
    spent: AtomicUsize,
}

impl Budget {
    pub(super) fn new(limits: &Limits) -> Self {
        let size = limits.document_size().max(Limits::default().document_size());
        Self { total: size.saturating_mul(2), spent: AtomicUsize::new(0) }
    }

    /// Charges an upper estimate of a document's decoded size. It counts braces and commas, which
    /// bound the number of objects and values.
    pub(super) fn spend(&self, body: &[u8]) -> Result<(), Error> {
        let [objects, values] = [b'{', b','].map(|byte| memchr_iter(byte, body).count());
        let cost = objects.saturating_mul(640).saturating_add(values.saturating_mul(64));
        let cost = cost.saturating_add(body.len());
        let add = |spent: usize| spent.checked_add(cost).filter(|sum| *sum <= self.total);
        self.spent.fetch_update(Relaxed, Relaxed, add).map(drop).map_err(|_| {
            let fault = format!("discovery would take more than {} bytes of memory", self.total);
            exceeded(fault, "document_size")
        })
    }
}

/// A group version as `/api` or `/apis` lists it.
pub(super) enum Listed {
    /// From the aggregated form.
    Whole(GroupVersion),
    /// From the legacy form: its resources take another request.
    Named(String),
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

#[derive(Default, Deserialize)]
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

#[derive(Default, Deserialize)]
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
    categories: List<String>,
    verbs: List<String>,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: Option<String>,
}

/// Reads the answer of `/api` or `/apis`, keeping its order of priority.
pub(super) fn root(body: &[u8]) -> Result<Vec<Listed>, Error> {
    let root: Root = decode(body)?;
    let is_aggregated = root.kind.as_deref() == Some("APIGroupDiscoveryList");
    let groups = match root.kind.as_deref() {
        _ if is_aggregated => root.items,
        Some("APIGroupList") => root.groups,
        Some("APIVersions") => {
            let names = root.versions.into_iter().flatten().take(MOST_GROUP_VERSIONS + 1);
            let versions = names.map(|version| Version { version, ..Version::default() });
            Some(vec![Group { versions: Some(versions.collect()), ..Group::default() }])
        }
        other => return Err(wrong_kind(other)),
    };
    let mut listed = Vec::new();
    for group in groups.unwrap_or_default() {
        let name = group.name.or(group.metadata.and_then(|it| it.name)).unwrap_or_default();
        let preferred = group.preferred_version.map(|preferred| preferred.version);
        let mut versions = group.versions.unwrap_or_default();
        versions.sort_by_key(|version| Some(&version.version) != preferred.as_ref());
        for version in versions {
            let api_version = join_api_version(&name, &version.version);
            if api_version.len() > LONGEST_API_VERSION {
                return Err(malformed(format!(
                    "an API version is over {LONGEST_API_VERSION} bytes"
                )));
            }
            if listed.len() == MOST_GROUP_VERSIONS {
                return Err(malformed(format!("it has over {MOST_GROUP_VERSIONS} group versions")));
            }
            listed.push(match is_aggregated {
                true => Listed::Whole(aggregated(api_version, version)),
                false => Listed::Named(api_version),
            });
        }
    }
    Ok(listed)
}

/// Reads the answer for one group version.
pub(super) fn resource_list(api_version: &str, body: &[u8]) -> Result<Vec<ApiResource>, Error> {
    let list: ResourceList = decode(body)?;
    // Some extension servers leave out `kind` or `groupVersion`, so either is enough. If neither
    // were required, `{}` would be taken for an empty list.
    if list.kind.as_deref() != Some("APIResourceList")
        && list.group_version.as_deref() != Some(api_version)
    {
        return Err(wrong_kind(list.kind.as_deref()));
    }
    Ok(resources(api_version, list.resources))
}

fn aggregated(api_version: String, version: Version) -> GroupVersion {
    let error = (version.freshness.as_deref() == Some("Stale")).then(|| {
        let message = "the server marks it as stale, so its API service may be down";
        Error::new(ErrorKind::Transport, message).during("discover", &api_version)
    });
    GroupVersion { resources: resources(&api_version, version.resources), api_version, error }
}

fn resources(api_version: &str, entries: List<Entry>) -> Vec<ApiResource> {
    let read = |entry: Entry| {
        // Skip subresources: an entry with no kind only holds them, and a name with a slash is one.
        let kind = entry.response_kind.and_then(|response| response.kind).or(entry.kind);
        let kind = kind.filter(|kind| !kind.is_empty() && !entry.resource.contains('/'))?;
        let scope = match (entry.scope.as_deref(), entry.namespaced) {
            (Some("Namespaced"), _) | (_, Some(true)) => ResourceScope::Namespaced,
            _ => ResourceScope::Cluster,
        };
        let resource = ApiResource::new(api_version, &entry.resource, &kind, scope)
            .with_singular(&entry.singular_resource.unwrap_or_default())
            .with_short_names(entry.short_names.unwrap_or_default())
            .with_categories(entry.categories.unwrap_or_default())
            .with_verbs(entry.verbs.unwrap_or_default());
        Some(resource)
    };
    let mut resources: Vec<_> = entries.into_iter().flatten().filter_map(read).collect();
    // The legacy form lists custom resources in no fixed order.
    resources.sort_by(|a, b| a.plural().cmp(b.plural()));
    resources
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| malformed(error.to_string()))
}

fn wrong_kind(kind: Option<&str>) -> Error {
    let kind = kind.map_or("missing".to_owned(), |kind| format!("{kind:?}"));
    malformed(format!("its kind is {kind}"))
}

fn malformed(why: String) -> Error {
    let message = format!("the answer is not a discovery document: {why:.500}");
    Error::new(ErrorKind::Undecodable, message)
}
