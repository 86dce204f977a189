//! The checks before a release, which are too slow for every change.

mod package;

use std::process::Command;

use anyhow::{Result, ensure};

pub(crate) use self::package::package;
use crate::workspace::{Workspace, cargo, run};

/// Builds each published crate with no feature, and with each of its features alone.
pub(crate) fn features() -> Result<()> {
    for package in Workspace::load()?.published() {
        for feature in [""].into_iter().chain(package.features.iter().map(String::as_str)) {
            let selection = ["--package", &package.name, "--features", feature];
            let mut check = cargo("check");
            run(check.args(["--locked", "--no-default-features"]).args(selection))?;
        }
    }
    Ok(())
}

/// Fails if a program that builds with the libraries at `revision` might not build with these.
pub(crate) fn semver(revision: &str) -> Result<()> {
    ensure!(
        cargo("semver-checks").arg("--version").output()?.status.success(),
        "cargo-semver-checks is missing: cargo install --locked cargo-semver-checks"
    );
    let workspace = Workspace::load()?;
    let git = |arguments: &[&str]| {
        let output = Command::new("git").args(arguments).current_dir(&workspace.root).output();
        output.map(|output| output.status.success())
    };
    ensure!(git(&["cat-file", "-e", revision])?, "there is no git revision {revision:?}");
    let mut failed = Vec::new();
    for package in workspace.published().filter(|package| package.is_library) {
        let manifest = format!("{revision}:crates/{}/Cargo.toml", package.name);
        if !git(&["cat-file", "-e", &manifest])? {
            eprintln!("{} is new since {revision}", package.name);
            continue;
        }
        let mut check = cargo("semver-checks");
        // Check as for a minor release whatever the version numbers say, so that any break fails.
        check.arg(format!("--baseline-rev={revision}")).arg("--release-type=minor");
        check.args(["--package", &package.name, "--only-explicit-features"]);
        check.args(package.quick_features().flat_map(|feature| ["--features", feature]));
        failed.extend(run(&mut check).err().map(|_| package.name.clone()));
    }
    ensure!(failed.is_empty(), "the check failed for {}", failed.join(", "));
    Ok(())
}
