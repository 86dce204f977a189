//! One kubeconfig, and what kubectl and we make of it.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Output;

use futures_util::{StreamExt as _, stream};
use serde_json::{Value, json};
use tokio::process::Command;

use super::world::World;
use crate::rig::{PATIENCE, example, kubectl};

/// A machine whose `KUBECONFIG` is the file `config`. In variables, `@` is that file's folder.
pub(super) struct Case {
    name: &'static str,
    document: Value,
    files: Vec<(&'static str, Vec<u8>)>,
    variables: Vec<(&'static str, String)>,
    /// `--kubeconfig`, `--context` and `--namespace`.
    flags: [String; 3],
    /// The ConfigMap that both must list, or what our error must say when both fail.
    expected: Result<&'static str, &'static str>,
}

impl Case {
    /// A case that works until it is changed.
    pub(super) fn new(name: &'static str, world: &World) -> Self {
        let context = json!({"cluster": "c", "user": "u", "namespace": world.namespace});
        Self {
            name,
            document: json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "x",
                "contexts": [{"name": "x", "context": context}],
                "clusters": [{"name": "c", "cluster": world.cluster()}],
                "users": [{"name": "u", "user": {"token": world.token}}],
            }),
            files: Vec::new(),
            variables: vec![("KUBECONFIG", "@/config".into())],
            flags: Default::default(),
            expected: Ok("here"),
        }
    }

    pub(super) fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.document);
        self
    }

    pub(super) fn cluster(self, cluster: Value) -> Self {
        self.edit(|document| document["clusters"][0]["cluster"] = cluster)
    }

    pub(super) fn cluster_field(self, field: &str, value: impl Into<Value>) -> Self {
        self.edit(|document| document["clusters"][0]["cluster"][field] = value.into())
    }

    pub(super) fn user(self, user: Value) -> Self {
        self.edit(|document| document["users"][0]["user"] = user)
    }

    pub(super) fn user_field(self, field: &str, value: impl Into<Value>) -> Self {
        self.edit(|document| document["users"][0]["user"][field] = value.into())
    }

    /// Adds a file. One named `config` takes the place of the document.
    pub(super) fn file(mut self, name: &'static str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name, content.into()));
        self
    }

    /// Saves the document as it is now under another name as well.
    pub(super) fn saved_as(self, name: &'static str) -> Self {
        let text = self.document.to_string();
        self.file(name, text)
    }

    pub(super) fn variable(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub(super) fn flags(self, path: &str, context: &str, namespace: &str) -> Self {
        Self { flags: [path, context, namespace].map(str::to_owned), ..self }
    }

    pub(super) fn sees(self, config_map: &'static str) -> Self {
        Self { expected: Ok(config_map), ..self }
    }

    pub(super) fn fails(self, words: &'static str) -> Self {
        Self { expected: Err(words), ..self }
    }

    fn write(&self, dir: &Path) {
        fs::create_dir(dir.join("elsewhere")).unwrap();
        fs::write(dir.join("config"), format!("{:#}", self.document)).unwrap();
        for (name, content) in &self.files {
            let path = dir.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, content).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        }
    }

    async fn output(&self, world: &World, dir: &Path, command: &mut Command) -> Output {
        let here = |value: &str| value.replace('@', &dir.to_string_lossy());
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", dir)
            // kubectl's last resort is otherwise port 8080, which is not ours.
            .env("KUBERNETES_MASTER", format!("http://{}", world.closed_address()))
            .envs(self.variables.iter().map(|(name, value)| (name, here(value))))
            .current_dir(dir.join("elsewhere"))
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(2 * PATIENCE, command.output()).await;
        output.unwrap_or_else(|_| panic!("{}: {command:?} hangs", self.name)).unwrap()
    }

    async fn faults(&self, world: &World, dir: &Path) -> Vec<String> {
        let mut oracle = Command::new(kubectl());
        oracle.args(["get", "configmaps", "--output=name"]);
        for (flag, value) in ["--kubeconfig", "--context", "--namespace"].iter().zip(&self.flags) {
            oracle.args((!value.is_empty()).then(|| format!("{flag}={value}")));
        }
        let theirs = self.output(world, dir, &mut oracle).await;
        let ours =
            self.output(world, dir, Command::new(example("connect")).args(&self.flags)).await;
        let mut faults = Vec::new();
        for (who, output) in [("kubectl", theirs), ("we", ours)] {
            let [out, err] = [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
            let right = match self.expected {
                Ok(name) => output.status.success() && out == format!("configmap/{name}\n"),
                Err(words) => {
                    let explained = err.contains(words) && !err.contains(&world.token);
                    output.status.code() == Some(1) && (who == "kubectl" || explained)
                }
            };
            if !right {
                faults.push(format!(
                    "{}: wanted {:?}, {who} gave {out}{err}",
                    self.name, self.expected
                ));
            }
        }
        faults
    }
}

/// Runs every case, and then fails with all that went wrong.
pub(super) async fn check(world: &World, cases: Vec<Case>) {
    let mut runs = Vec::new();
    for case in &cases {
        let dir = world.server.scratch_dir();
        case.write(&dir);
        runs.push(async move { case.faults(world, &dir).await });
    }
    let faults = stream::iter(runs).buffer_unordered(4).concat().await;
    assert!(faults.is_empty(), "of {} cases:\n{}", cases.len(), faults.join("\n"));
}
