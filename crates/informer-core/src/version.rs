//! The order of resource versions.

use std::cmp::Ordering;

use crate::{Error, ErrorKind};

/// Orders two versions of one collection, where they have an order.
///
/// Kubernetes versions are decimal integers of any width. Other text is opaque: it is equal to
/// itself and has no order.
///
/// ```
/// use std::cmp::Ordering;
/// use informer_core::compare_versions;
///
/// assert_eq!(compare_versions("99", "100"), Some(Ordering::Less));
/// assert_eq!(compare_versions("abc", "abc"), Some(Ordering::Equal));
/// assert_eq!(compare_versions("abc", "abd"), None);
/// assert_eq!(compare_versions("007", "10"), None);
/// ```
pub fn compare_versions(a: &str, b: &str) -> Option<Ordering> {
    let is_number = |text: &str| {
        matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
            && text.bytes().all(|byte| byte.is_ascii_digit())
    };
    (a == b || is_number(a) && is_number(b)).then(|| (a.len(), a).cmp(&(b.len(), b)))
}

/// The error for a server whose current version is below ours.
pub(crate) fn went_back(ours: &str, theirs: &str) -> Error {
    let message =
        format!("the server went back from version {ours} to {theirs}, as after a restore");
    Error::new(ErrorKind::VersionTooNew, message)
}
