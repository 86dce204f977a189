//! The resources of a cluster at one moment.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use informer_core::{Error, ErrorKind};

use super::resource::{ApiResource, ResourceScope};
use crate::api_version::split_api_version;

/// The resources of a cluster at one moment, with lookup by any of their names. It never changes,
/// makes no request and is cheap to clone.
///
/// Everything comes in order of priority: the core group, then the others as the server ranks
/// them, each with its preferred version first. Subresources are left out.
///
/// Get one from [`Discovery`](super::Discovery), or collect [`ApiResource`]s into one:
///
/// ```
/// use informer_api::{ApiResource, Catalog, ResourceScope::Namespaced};
///
/// let catalog: Catalog = ["example.com/v1beta1", "example.com/v1"]
///     .map(|version| ApiResource::new(version, "websites", "Website", Namespaced))
///     .into_iter()
///     .collect();
/// assert_eq!(catalog.resolve("Website")?.api_version(), "example.com/v1");
/// # Ok::<(), informer_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Catalog(Arc<[ApiGroup]>);

/// One API group in a [`Catalog`].
#[derive(Clone, Debug)]
pub struct ApiGroup {
    name: String,
    versions: Vec<GroupVersion>,
}

/// One version of an [`ApiGroup`].
#[derive(Clone, Debug)]
pub struct GroupVersion {
    pub(super) api_version: String,
    pub(super) resources: Vec<ApiResource>,
    pub(super) error: Option<Error>,
}

impl ApiGroup {
    /// The name, empty for the core group.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The versions, of which there is at least one. The first is the preferred one.
    pub fn versions(&self) -> &[GroupVersion] {
        &self.versions
    }
}

impl GroupVersion {
    pub(super) fn new(api_version: String, answer: Result<Vec<ApiResource>, Error>) -> Self {
        let error = answer.as_ref().err().cloned();
        Self { api_version, resources: answer.unwrap_or_default(), error }
    }

    /// The group and version as objects carry them: `v1`, `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The group, empty for the core group.
    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }

    /// The version.
    pub fn version(&self) -> &str {
        split_api_version(&self.api_version).1
    }

    /// The resources. With an [`error`](Self::error) these are the last ones known, if any.
    pub fn resources(&self) -> &[ApiResource] {
        &self.resources
    }

    /// Why the resources could not be read.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

impl Catalog {
    /// Keeps the given order, except that the core group goes first. If a group version is
    /// repeated, the first entry is used.
    pub(super) fn from_versions(versions: Vec<GroupVersion>) -> Self {
        let mut groups: Vec<ApiGroup> = Vec::new();
        let (mut positions, mut seen) = (HashMap::new(), HashSet::new());
        for version in versions.into_iter().filter(|each| seen.insert(each.api_version.clone())) {
            let position =
                *positions.entry(version.group().to_owned()).or_insert_with_key(|name| {
                    groups.push(ApiGroup { name: name.clone(), versions: Vec::new() });
                    groups.len() - 1
                });
            groups[position].versions.push(version);
        }
        groups.sort_by_key(|group| !group.name.is_empty());
        Self(groups.into())
    }

    /// The union of the catalogs. The groups and versions of earlier catalogs get higher priority.
    pub(crate) fn merged<'a>(catalogs: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::combine(catalogs.into_iter().flat_map(Self::versions).cloned())
    }

    /// Merges the entries that have the same group version. If a plural is repeated within one, the
    /// first resource is used.
    fn combine(parts: impl Iterator<Item = GroupVersion>) -> Self {
        let mut versions: Vec<GroupVersion> = Vec::new();
        let mut positions = HashMap::new();
        for part in parts {
            let position = *positions.entry(part.api_version.clone()).or_insert(versions.len());
            let Some(known) = versions.get_mut(position) else {
                versions.push(part);
                continue;
            };
            known.error = known.error.take().or(part.error);
            known.resources.extend(part.resources);
        }
        for version in &mut versions {
            let mut seen = HashSet::new();
            version.resources.retain(|resource| seen.insert(resource.plural().to_owned()));
        }
        Self::from_versions(versions)
    }

    /// The resources for which `keep` is true. Versions that are left empty are dropped.
    pub(crate) fn filtered(&self, keep: impl Fn(&ApiResource) -> bool) -> Self {
        let mut versions: Vec<GroupVersion> = self.versions().cloned().collect();
        versions.retain_mut(|version| {
            version.resources.retain(&keep);
            !version.resources.is_empty()
        });
        Self::from_versions(versions)
    }

    /// The groups, with their versions and resources.
    pub fn groups(&self) -> &[ApiGroup] {
        &self.0
    }

    pub(super) fn versions(&self) -> impl Iterator<Item = &GroupVersion> {
        self.0.iter().flat_map(|group| &group.versions)
    }

    /// One group version (`v1`, `apps/v1`), if the server lists it, even as failed.
    pub fn group_version(&self, api_version: &str) -> Option<&GroupVersion> {
        self.versions().find(|version| version.api_version == api_version)
    }

    /// The resources of one group version. Fails with that version's error if it could not be
    /// read, and with [`ErrorKind::NotFound`] if it is not served.
    pub fn resources_in(&self, api_version: &str) -> Result<&[ApiResource], Error> {
        let Some(version) = self.group_version(api_version) else {
            let message = format!("the server has no API version {api_version:?}");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        version.error.clone().map_or(Ok(&version.resources), Err)
    }

    /// Every resource, once for each version that serves it.
    pub fn resources(&self) -> Vec<&ApiResource> {
        self.versions().flat_map(|version| &version.resources).collect()
    }

    /// Every resource once, at the most preferred version that serves it.
    pub fn preferred_resources(&self) -> Vec<&ApiResource> {
        preferred(self.resources())
    }

    /// The preferred resources whose objects live in namespaces.
    pub fn preferred_namespaced_resources(&self) -> Vec<&ApiResource> {
        let mut resources = self.preferred_resources();
        resources.retain(|resource| resource.scope() == ResourceScope::Namespaced);
        resources
    }

    /// The group versions that could not be read or that the server marks as stale, with the
    /// reasons. They are not removed: the other queries give their last known resources.
    pub fn failures(&self) -> Vec<(&str, &Error)> {
        self.versions()
            .filter_map(|version| Some((version.api_version(), version.error()?)))
            .collect()
    }
}

/// Groups get priority in order of appearance. Versions are ordered as a server orders those of a
/// custom resource. Of two resources with the same group, version and plural, the first is used.
impl FromIterator<ApiResource> for Catalog {
    fn from_iter<I: IntoIterator<Item = ApiResource>>(resources: I) -> Self {
        let version =
            |each: ApiResource| GroupVersion::new(each.api_version().into(), Ok(vec![each]));
        let mut catalog = Self::combine(resources.into_iter().map(version));
        for group in Arc::make_mut(&mut catalog.0) {
            group.versions.sort_by_cached_key(|version| {
                (Reverse(maturity(version.version())), version.api_version.clone())
            });
        }
        catalog
    }
}

/// Keeps only the first resource of each group and plural, which is its most preferred version.
pub(super) fn preferred(mut resources: Vec<&ApiResource>) -> Vec<&ApiResource> {
    let mut seen = HashSet::new();
    resources.retain(|&resource| seen.insert((resource.group(), resource.plural())));
    resources
}

/// Orders `v2` > `v1` > `v2beta1` > `v1beta2` > `v1alpha1` > anything else.
fn maturity(version: &str) -> Option<(u8, u64, u64)> {
    let numbers = version.strip_prefix('v')?;
    let (level, (major, minor)) = match (numbers.split_once("alpha"), numbers.split_once("beta")) {
        (Some(parts), _) => (0, parts),
        (_, Some(parts)) => (1, parts),
        _ => (2, (numbers, "0")),
    };
    Some((level, major.parse().ok()?, minor.parse().ok()?))
}
