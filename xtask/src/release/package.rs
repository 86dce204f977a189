//! Uses the crates as an outside user would: from their packages, and from git.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::workspace::{Workspace, cargo, run};

const COMMAND: &str = "informer-cli";
const PROGRAM: &str = "tests/examples/stranger.rs";

/// A folder outside the checkout, which is removed on drop.
struct Scratch {
    dir: PathBuf,
    /// Shared by the builds, so that they compile a dependency once.
    target: PathBuf,
    program: PathBuf,
}

pub(crate) fn package() -> Result<()> {
    let workspace = Workspace::load()?;
    run(cargo("package").args(["--workspace", "--locked"]))?;
    let dir = env::temp_dir().join(format!("informer-package-{}", std::process::id()));
    fs::create_dir(&dir).with_context(|| format!("creating {}", dir.display()))?;
    let scratch = Scratch {
        dir,
        target: workspace.target.join("stranger"),
        program: workspace.root.join(PROGRAM),
    };

    // The packages are not on a registry, so `[patch.crates-io]` points to each unpacked one.
    let (mut patches, mut by_version, mut by_git) = (String::new(), String::new(), String::new());
    let (url, mut command) = (format!("file://{}", workspace.root.display()), PathBuf::new());
    for package in workspace.published() {
        let (name, version) = (&package.name, &package.version);
        let archive = workspace.target.join(format!("package/{name}-{version}.crate"));
        run(Command::new("tar").arg("-xzf").arg(archive).current_dir(&scratch.dir))?;
        let folder = scratch.dir.join(format!("{name}-{version}"));
        if package.is_library {
            patches += &format!("{name} = {{ path = {} }}\n", quoted(&folder.to_string_lossy()));
            by_version += &format!("{name} = \"{version}\"\n");
            by_git += &format!("{name} = {{ git = {} }}\n", quoted(&url));
        } else {
            command = folder;
        }
    }
    let config = scratch.dir.join("patches.toml");
    fs::write(&config, format!("[patch.crates-io]\n{patches}"))?;

    let from_packages =
        ["--path".as_ref(), command.as_os_str(), "--config".as_ref(), config.as_ref()];
    scratch.install("from-packages", &from_packages)?;
    scratch.depend("on-packages", &format!("{by_version}\n[patch.crates-io]\n{patches}"))?;
    scratch.install("from-git", &["--locked", "--git", &url, COMMAND].map(OsStr::new))?;
    scratch.depend("on-git", &by_git)?;
    eprintln!("The command and the libraries work from their packages and from git.");
    Ok(())
}

/// Quotes text for TOML. A JSON string is also a valid TOML string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Scratch {
    fn cargo(&self, subcommand: &str, dir: &Path) -> Command {
        let mut command = cargo(subcommand);
        command.current_dir(dir).arg("--target-dir").arg(&self.target);
        // A user of `informer-kube` chooses this with a feature of `k8s-openapi`.
        command.env("K8S_OPENAPI_ENABLED_VERSION", "1.34");
        command
    }

    /// Installs the command and runs its demo, which checks itself.
    fn install(&self, name: &str, source: &[&OsStr]) -> Result<()> {
        let root = self.dir.join(name);
        run(self.cargo("install", &self.dir).args(["--debug", "--root"]).arg(&root).args(source))?;
        run(Command::new(root.join("bin/informer")).arg("--demo").current_dir(&root))
    }

    /// Makes a crate with these dependencies and no lock file, and runs it.
    fn depend(&self, name: &str, dependencies: &str) -> Result<()> {
        let dir = self.dir.join(name);
        fs::create_dir_all(dir.join("src"))?;
        fs::copy(&self.program, dir.join("src/main.rs"))?;
        let tokio = r#"tokio = { version = "1", features = ["macros", "rt", "test-util"] }"#;
        let package = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[workspace]");
        fs::write(
            dir.join("Cargo.toml"),
            format!("{package}\n\n[dependencies]\n{tokio}\n{dependencies}"),
        )?;
        run(&mut self.cargo("run", &dir))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _best_effort = fs::remove_dir_all(&self.dir);
    }
}
