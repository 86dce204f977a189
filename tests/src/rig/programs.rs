//! Finds the programs that tests run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use xtask::vars;

use super::from_xtask;

/// A binary of the workspace, freshly built.
pub fn binary(name: &str) -> PathBuf {
    built(&format!("bin/{name}"))
}

/// An example of any crate in the workspace, freshly built.
pub fn example(name: &str) -> PathBuf {
    built(&format!("example/{name}"))
}

/// The kubectl that was installed with the servers.
pub fn kubectl() -> PathBuf {
    let path = PathBuf::from(from_xtask(vars::ASSETS)).join("kubectl");
    assert!(path.is_file(), "{} is missing", path.display());
    path
}

fn built(key: &str) -> PathBuf {
    let mut programs: BTreeMap<String, PathBuf> =
        serde_json::from_str(&from_xtask(vars::PROGRAMS)).expect("a map of programs");
    programs.remove(key).unwrap_or_else(|| panic!("{key} is not among {:?}", programs.keys()))
}
