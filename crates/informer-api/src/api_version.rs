//! Splitting and joining the group, version and plural that name a resource.

/// The resource's full name, as kubectl writes it: `pods`, `deployments.apps`.
pub fn qualified(plural: &str, group: &str) -> String {
    if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") }
}

/// The group and the version. The core group's name is empty.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.rsplit_once('/').unwrap_or(("", api_version))
}

pub(crate) fn join_api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

/// The path segments under which a server serves a group version.
pub(crate) fn api_path(api_version: &str) -> Vec<&str> {
    match split_api_version(api_version) {
        ("", version) => vec!["api", version],
        (group, version) => vec!["apis", group, version],
    }
}
