//! Finds a resource by any of its names.

use informer_core::{Error, ErrorKind};

use super::catalog::{Catalog, preferred};
use super::resource::ApiResource;

/// The most suggestions, and the most unreadable group versions, that an error lists.
const LISTED: usize = 3;

impl Catalog {
    /// The resource that `name` stands for, at its preferred version unless `name` gives one.
    ///
    /// `name` is a plural, singular, kind or short name in upper or lower case, alone (`deploy`) or
    /// with a group (`deployments.apps`) or a version and group (`deployments.v1.apps`,
    /// `pods.v1.`). Full names take priority over short names, and the core group over the others.
    ///
    /// An unknown name is [`ErrorKind::NotFound`], with suggestions, and one that fits several
    /// resources is [`ErrorKind::Invalid`]. If the answer depends on a group that could not be
    /// read, that group's error is returned.
    pub fn resolve(&self, name: &str) -> Result<&ApiResource, Error> {
        let mut found = self.find(name, |group, wanted| group == wanted)?;
        if found.iter().any(|resource| resource.group().is_empty()) {
            found.retain(|resource| resource.group().is_empty());
        }
        match found.as_slice() {
            [] => Err(self.unknown(name)),
            [only] => Ok(only),
            several => {
                let names: Vec<_> = several.iter().map(ToString::to_string).collect();
                let names = names.join(" or ");
                let message = format!("the resource name {name:?} is ambiguous: use {names}");
                Err(Error::new(ErrorKind::Invalid, message))
            }
        }
    }

    /// Like [`resolve`](Self::resolve), but guessing as kubectl does, for names typed by a person:
    /// of several resources the one with the highest priority wins, and the start of a group's
    /// name is enough (`sc.storage`).
    pub fn resolve_first(&self, name: &str) -> Result<&ApiResource, Error> {
        self.resolve_all(name).map(|found| found[0])
    }

    /// Every resource that [`resolve_first`](Self::resolve_first) chooses among, with its choice
    /// first. The result is never empty: a name with no match is an error.
    pub fn resolve_all(&self, name: &str) -> Result<Vec<&ApiResource>, Error> {
        let mut found = self.find(name, |group, wanted| group == wanted)?;
        if found.is_empty() {
            found = self.find(name, |group, wanted| group.starts_with(wanted))?;
        }
        if found.is_empty() { Err(self.unknown(name)) } else { Ok(found) }
    }

    /// The resources in a category such as `all`, each at its preferred version. An unknown
    /// category has none.
    pub fn in_category(&self, category: &str) -> Vec<&ApiResource> {
        let mut resources = self.preferred_resources();
        resources.retain(|resource| resource.categories().iter().any(|name| name == category));
        resources
    }

    /// The resource for exactly this `apiVersion` and `kind`, as in a manifest or an owner
    /// reference. Fails with [`ErrorKind::NotFound`], or with the group version's own error.
    pub fn resolve_kind(&self, api_version: &str, kind: &str) -> Result<&ApiResource, Error> {
        let known = self.group_version(api_version).map_or(&[][..], |version| version.resources());
        if let Some(resource) = known.iter().find(|resource| resource.kind() == kind) {
            return Ok(resource);
        }
        self.resources_in(api_version)?;
        let message = format!("the server has no kind {kind:?} in {api_version}");
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// Every resource that `name` can mean, in order of priority.
    fn find(
        &self,
        name: &str,
        in_group: fn(&str, &str) -> bool,
    ) -> Result<Vec<&ApiResource>, Error> {
        let name = name.to_ascii_lowercase();
        let (word, rest) = name.split_once('.').unwrap_or((&name, ""));
        // `a.b.c` is tried as version `b` of group `c`, then as group `b.c`.
        let versioned = rest.split_once('.').map(|(version, group)| (Some(version), group));
        for (version, group) in versioned.into_iter().chain([(None, rest)]) {
            let candidates = self.versions().filter(|candidate| match version {
                Some(version) => {
                    candidate.version() == version
                        && (group.is_empty() || candidate.group() == group)
                }
                None => group.is_empty() || in_group(candidate.group(), group),
            });
            let (mut full, mut short, mut group_error) = (Vec::new(), Vec::new(), None);
            for candidate in candidates {
                match candidate.error() {
                    // The core group could have any name, so fail if it is unknown. Otherwise
                    // `pods` could resolve to the metrics API.
                    Some(error)
                        if candidate.group().is_empty() && candidate.resources().is_empty() =>
                    {
                        return Err(error.clone());
                    }
                    Some(error) if !group.is_empty() => group_error = group_error.or(Some(error)),
                    _ => {}
                }
                let is_word = |name: &str| name.eq_ignore_ascii_case(word);
                for resource in candidate.resources() {
                    if full_names(resource).into_iter().any(is_word) {
                        full.push(resource);
                    } else if resource.short_names().iter().any(|name| is_word(name)) {
                        short.push(resource);
                    }
                }
            }
            let found = preferred(if full.is_empty() { short } else { full });
            if !found.is_empty() {
                return Ok(found);
            }
            if let Some(error) = group_error {
                return Err(error.clone());
            }
        }
        Ok(Vec::new())
    }

    fn unknown(&self, name: &str) -> Error {
        let mut message = format!("the server has no resource {name:?}");
        let failed: Vec<_> = self.failures().into_iter().map(|(version, _)| version).collect();
        if !failed.is_empty() {
            let more = if failed.len() > LISTED { ", …" } else { "" };
            let failed = failed[..failed.len().min(LISTED)].join(", ");
            message += &format!(" (could not read {failed}{more})");
        }
        let similar = self.similar(name);
        if !similar.is_empty() {
            message += &format!("; did you mean {}?", similar.join(" or "));
        }
        Error::new(ErrorKind::NotFound, message)
    }

    /// The resources nearest to `name` in spelling, whatever group it gives.
    fn similar(&self, name: &str) -> Vec<String> {
        let word = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
        let allowed = (word.len() / 3).min(3);
        let distance = |resource: &ApiResource| {
            let short = resource.short_names().iter().map(String::as_str);
            (full_names(resource).into_iter().chain(short))
                .filter(|name| name.len().abs_diff(word.len()) <= allowed)
                .map(|name| strsim::osa_distance(&name.to_ascii_lowercase(), &word))
                .min()
                .filter(|&distance| distance <= allowed)
        };
        let near: Vec<_> = (self.preferred_resources().into_iter())
            .filter_map(|resource| Some((distance(resource)?, resource)))
            .collect();
        let best = near.iter().map(|(distance, _)| *distance).min();
        let nearest = near.iter().filter(|(distance, _)| Some(*distance) == best);
        nearest.take(LISTED).map(|(_, resource)| resource.to_string()).collect()
    }
}

fn full_names(resource: &ApiResource) -> [&str; 3] {
    [resource.plural(), resource.singular(), resource.kind()]
}
