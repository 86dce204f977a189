//! Runs cargo on the workspace.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The benchmark package. It depends on kube-rs's runtime and criterion, so it is linted but not
/// built with the tests.
pub(crate) const BENCHMARKS: &str = "informer-bench";
/// A feature that is left off: its C build takes minutes, and it only selects a TLS provider,
/// without adding code of ours.
const SLOW_FEATURE: &str = "aws-lc-rs";

/// The whole workspace with its features on. Every step selects the same packages and features, so
/// that cargo compiles a dependency only once for checks and once for tests.
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    packages: Vec<Package>,
}

pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) features: Vec<String>,
    pub(crate) is_library: bool,
    is_published: bool,
}

impl Package {
    fn read(package: &Value) -> Self {
        let text = |name| package[name].as_str().unwrap_or_default().to_owned();
        let features = package["features"].as_object().into_iter().flat_map(|map| map.keys());
        Self {
            name: text("name"),
            version: text("version"),
            features: features.cloned().collect(),
            is_library: package["targets"][0]["kind"][0] == "lib",
            is_published: package["publish"].is_null(),
        }
    }

    pub(crate) fn quick_features(&self) -> impl Iterator<Item = &str> {
        self.features.iter().map(String::as_str).filter(|feature| *feature != SLOW_FEATURE)
    }
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        let metadata = capture(cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
        Ok(Self::read(&serde_json::from_str(&metadata)?))
    }

    fn read(metadata: &Value) -> Self {
        let path = |name| metadata[name].as_str().unwrap_or_default().into();
        let packages = metadata["packages"].as_array().into_iter().flatten().map(Package::read);
        Self {
            root: path("workspace_root"),
            target: path("target_directory"),
            packages: packages.collect(),
        }
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_published)
    }

    fn features(&self) -> Vec<String> {
        let named = self.packages.iter().flat_map(|package| {
            package.quick_features().map(|feature| format!("{}/{feature}", package.name))
        });
        named.collect()
    }

    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        let mut command = self.cargo_with_benchmarks(subcommand);
        command.args(["--exclude", BENCHMARKS]);
        command
    }

    pub(crate) fn cargo_with_benchmarks(&self, subcommand: &str) -> Command {
        let mut command = cargo(subcommand);
        command.args(["--workspace", "--features", &self.features().join(",")]);
        command
    }

    /// Builds `targets` and returns the value for [`xtask::vars::PROGRAMS`].
    pub(crate) fn build(&self, targets: &[&str]) -> Result<String> {
        let mut build = self.cargo("build");
        build.args(targets).arg("--message-format=json-render-diagnostics");
        announce(&build);
        Ok(serde_json::to_string(&programs(&capture(&mut build)?))?)
    }
}

pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.arg(subcommand).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    // `cargo run` sets environment variables that describe this package. Unless they are removed,
    // build scripts that watch them (such as ring's) rerun at every switch between xtask and plain
    // cargo.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    announce(command);
    let status = command.status().with_context(|| format!("running `{}`", describe(command)))?;
    ensure!(status.success(), "`{}` failed", describe(command));
    Ok(())
}

fn capture(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().context("running cargo")?;
    ensure!(output.status.success(), "`{}` failed", describe(command));
    Ok(String::from_utf8(output.stdout)?)
}

fn announce(command: &Command) {
    eprintln!("$ {}", describe(command));
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display();
    command.get_args().fold(program.to_string(), |line, arg| format!("{line} {}", arg.display()))
}

fn programs(messages: &str) -> BTreeMap<String, String> {
    let program = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let target = &message["target"];
        let key = format!("{}/{}", target["kind"][0].as_str()?, target["name"].as_str()?);
        let path = message["executable"].as_str()?;
        (message["profile"]["test"] == false).then(|| (key, path.to_owned()))
    };
    messages.lines().filter_map(program).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_feature_but_the_slow_one_is_on() {
        let metadata = json!({"packages": [
            {"name": "a", "features": {"aws-lc-rs": [], "default": ["ring"], "ring": []}},
            {"name": "b", "features": {}},
            {"name": "c", "features": {"mock": []}},
        ]});
        assert_eq!(Workspace::read(&metadata).features(), ["a/default", "a/ring", "c/mock"]);
    }

    #[test]
    fn a_programs_test_harness_is_not_taken_for_the_program() {
        let artifact = |kind, test, path: Value| {
            let target = json!({"kind": [kind], "name": "x"});
            format!(
                "{}\n",
                json!({"target": target, "profile": {"test": test}, "executable": path})
            )
        };
        let messages = [
            artifact("bin", false, json!("/x")),
            artifact("bin", true, json!("/deps/x-1")),
            artifact("example", false, json!("/examples/x")),
            artifact("lib", false, Value::Null),
        ];
        let found = json!(programs(&messages.concat()));
        assert_eq!(found, json!({"bin/x": "/x", "example/x": "/examples/x"}));
    }
}
