//! A name for an object that belongs to another.

use informer_core::{Error, ErrorKind, Object};
use xxhash_rust::xxh3::xxh3_64;

/// With the hash, this makes 52 characters, which is the limit for a CronJob's name.
const PREFIX_LIMIT: usize = 35;

/// The name for the one object that `owner` needs for `purpose`, such as
/// `backup-0f3c5e8a91d27b46`. Use it in place of `generateName`: if a create is ever repeated, the
/// second fails with [`ErrorKind::AlreadyExists`] and makes no duplicate.
///
/// The name depends only on the owner's uid and on `purpose`, and is the same in every release. So
/// an owner that is deleted and created again gets other names. It has at most 52 characters, and is
/// a DNS label that starts with a letter. `purpose` may be any text. Its first letters and digits
/// are visible in the name, so keep secrets out of it.
///
/// It fails if the owner has no uid.
pub fn child_name<T>(owner: &Object<T>, purpose: &str) -> Result<String, Error> {
    let uid = owner.header().uid().ok_or_else(|| {
        let error = Error::new(ErrorKind::Invalid, "it has no uid");
        error.during("name a child of", owner.key().to_string())
    })?;
    Ok(derive(uid, purpose))
}

/// Programs find their objects by these names, so the result must never change.
fn derive(uid: &str, purpose: &str) -> String {
    let words = purpose.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let words = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let prefix = words.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let prefix = prefix[..prefix.len().min(PREFIX_LIMIT)].trim_end_matches('-');
    let hash = xxh3_64(format!("{uid}\0{purpose}").as_bytes());
    format!("{}-{hash:016x}", if prefix.is_empty() { "child" } else { prefix })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const UID: &str = "6f1d2c3e-0000-4000-8000-000000000001";

    #[test]
    fn a_childs_name_never_changes() {
        assert_eq!(derive(UID, "backup"), "backup-b69ca8242cc928d8");
        assert_eq!(derive(UID, "2nd Größe / DB_"), "nd-gr-e-db-984afa64fed2ad15");
    }

    #[test]
    fn any_purpose_gives_a_short_dns_label_of_its_own() {
        let long = "a".repeat(PREFIX_LIMIT - 1);
        let longer = [format!("{long}-b"), format!("{long}-c"), long.repeat(9)];
        let purposes = ["", "-", "7", "é", "a", "A", "a-", "a.b", "a/b", "\0\n"];
        let mut names = HashSet::new();
        for purpose in purposes.into_iter().chain(longer.iter().map(String::as_str)) {
            for name in [derive(UID, purpose), derive("other", purpose)] {
                assert!(name.len() <= 52 && !name.contains("--"), "{name}");
                assert!(name.starts_with(|c: char| c.is_ascii_lowercase()), "{name}");
                assert!(
                    name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')),
                    "{name}"
                );
                assert!(names.insert(name));
            }
        }
    }
}
