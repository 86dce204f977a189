//! Finds the Kubernetes binaries, installing them from conda-forge if need be.

use std::env;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::access::random;
use crate::vars;

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const UNPACK_MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/unpack/Cargo.toml");
const CACHE_VAR: &str = "INFORMER_CACHE_DIR";
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A folder that holds `etcd`, `kube-apiserver` and `kubectl`.
#[derive(Clone, Debug)]
pub struct Assets(PathBuf);

impl Assets {
    /// The binaries of Kubernetes `version` if one is given, else those in `KUBEBUILDER_ASSETS`,
    /// else the pinned ones. A version that is not in the cache folder yet is installed there.
    pub fn obtain(version: Option<&str>) -> Result<Self> {
        if let (None, Some(dir)) = (version, path_var(vars::ASSETS)) {
            return Self::at(&dir).with_context(|| format!("{} is not usable", vars::ASSETS));
        }
        let version = version.unwrap_or(KUBERNETES);
        let version = version.strip_prefix('v').unwrap_or(version);
        ensure!(is_version(version), "{version:?} is not a version such as 1.31 or 1.31.4");
        let cache = cache_dir()?;
        let prefix = cache.join(format!("kubernetes-{version}-etcd-{ETCD}-kubectl-{KUBERNETES}"));
        install_once(&prefix, |staging| {
            eprintln!("Installing Kubernetes {version} and etcd {ETCD} in {}", prefix.display());
            run(installer(&cache).arg(staging).args([
                format!("kubernetes-server={version}"),
                // The tests compare the command with this kubectl, whatever the server's version.
                format!("kubernetes-client={KUBERNETES}"),
                format!("etcd={ETCD}"),
            ]))?;
            Self::at(&staging.join("bin")).map(drop)
        })
        .with_context(|| {
            format!("installing Kubernetes {version} (set {} to use your own)", vars::ASSETS)
        })?;
        Self::at(&prefix.join("bin"))
            .with_context(|| format!("the cache is damaged: remove {}", prefix.display()))
    }

    /// The binaries in `dir`.
    pub fn at(dir: &Path) -> Result<Self> {
        for name in ["etcd", "kube-apiserver"] {
            ensure!(dir.join(name).is_file(), "there is no {name} in {}", dir.display());
        }
        Ok(Self(std::path::absolute(dir)?))
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// The path of one binary.
    pub fn program(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}

fn is_version(text: &str) -> bool {
    let number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    matches!(text.split('.').count(), 2 | 3) && text.split('.').all(number)
}

fn path_var(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn cache_dir() -> Result<PathBuf> {
    let dir = path_var(CACHE_VAR)
        .or_else(|| Some(path_var("XDG_CACHE_HOME")?.join("informer")))
        .or_else(|| Some(env::home_dir()?.join(".cache/informer")))
        .with_context(|| format!("there is no home folder: set {CACHE_VAR}"))?;
    Ok(std::path::absolute(dir)?)
}

/// Calls `install` to fill a staging folder, then renames that to `target`. So `target` is either
/// complete or absent, even if a run is interrupted or two run at once.
fn install_once(target: &Path, install: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if target.exists() {
        return Ok(());
    }
    let partial = target.with_file_name("partial");
    fs::create_dir_all(&partial).with_context(|| format!("creating {}", partial.display()))?;
    for entry in fs::read_dir(&partial)?.flatten() {
        let age = entry.metadata().and_then(|meta| meta.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > ABANDONED_AFTER) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let staging = partial.join(format!("{:016x}", random()?));
    let result = install(&staging).and_then(|()| match fs::rename(&staging, target) {
        Err(_) if target.exists() => Ok(()),
        renamed => Ok(renamed?),
    });
    let _ = fs::remove_dir_all(&staging);
    result
}

/// A command that installs conda packages, given a folder and package specs. It uses a conda client
/// if there is one on `PATH`, or else builds our own installer with cargo.
fn installer(cache: &Path) -> Command {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = |name: &&str| env::split_paths(&path).any(|dir| dir.join(name).is_file());
    if let Some(client) = ["micromamba", "mamba", "conda"].into_iter().find(on_path) {
        let mut command = Command::new(client);
        command.args(["create", "--yes", "--quiet", "--override-channels"]);
        command.args(["--channel=conda-forge", "--prefix"]);
        return command;
    }
    eprintln!("Found no micromamba, mamba or conda. Building an installer takes a few minutes.");
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(["run", "--locked", "--manifest-path", UNPACK_MANIFEST]);
    command.arg("--target-dir").arg(cache.join("unpack-build")).arg("--");
    command
}

/// Output goes to stderr, as stdout is for the path that `cargo xtask cluster` prints.
fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status =
        command.stdout(io::stderr()).status().with_context(|| format!("running {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_versions_reach_the_installer() {
        for version in ["", "1", "1.", "latest", "../1.31", "1.31 etcd", "1.31.4.1"] {
            let error = Assets::obtain(Some(version)).unwrap_err().to_string();
            assert_eq!(error, format!("{version:?} is not a version such as 1.31 or 1.31.4"));
        }
    }

    #[test]
    fn an_install_is_whole_or_absent_and_the_first_to_finish_wins() {
        let cache = env::temp_dir().join(format!("informer-cache-{:016x}", random().unwrap()));
        let target = cache.join("tool");
        let fill = |dir: &Path, text: &str| {
            fs::create_dir(dir)?;
            Ok(fs::write(dir.join("file"), text)?)
        };

        let failed = install_once(&target, |dir| {
            fill(dir, "half")?;
            assert!(!target.exists());
            anyhow::bail!("cut off")
        });
        assert_eq!(failed.unwrap_err().to_string(), "cut off");
        assert!(!target.exists());

        install_once(&target, |slow| {
            install_once(&target, |fast| fill(fast, "fast"))?;
            fill(slow, "slow")
        })
        .unwrap();
        install_once(&target, |_| panic!("installed twice")).unwrap();
        assert_eq!(fs::read_to_string(target.join("file")).unwrap(), "fast");
        assert_eq!(fs::read_dir(cache.join("partial")).unwrap().count(), 0);
        fs::remove_dir_all(cache).unwrap();
    }
}
