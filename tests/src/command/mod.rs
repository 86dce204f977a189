//! The `informer` command, as a person or a script runs it.

mod cache;
mod changes;
mod like_kubectl;
mod odd_servers;
mod until;
mod watching;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::{Client, Namespace, Outcome, Program, Proxy, Server, binary, kubectl};

fn start(line: &str, kubeconfig: &Path) -> Program {
    Program::start(binary("informer"), &line.split(' ').collect::<Vec<_>>(), kubeconfig)
}

/// A namespace with the ConfigMaps `a` and `b`, each labelled with its name.
struct Scene {
    server: Server,
    admin: Client,
    namespace: Namespace,
    kubeconfig: PathBuf,
}

impl Scene {
    async fn on(server: Server) -> Self {
        let (admin, kubeconfig) = (server.admin(), server.kubeconfig(&server.fresh_admin()));
        let scene = Self { namespace: admin.namespace().await, server, admin, kubeconfig };
        for name in ["a", "b"] {
            scene.create(name).await;
        }
        scene
    }

    async fn create(&self, name: &str) {
        let object =
            json!({"metadata": {"name": name, "labels": {"is": name}}, "data": {"v": "1"}});
        self.admin.create(&self.namespace.path("configmaps"), object).await;
    }

    /// `NS` stands for the namespace.
    fn fill(&self, text: &str) -> String {
        text.replace("NS", &self.namespace.name)
    }

    async fn run(&self, line: &str) -> Outcome {
        start(&self.fill(line), &self.kubeconfig).finish().await
    }

    /// Starts the command in the namespace.
    fn start(&self, line: &str) -> Program {
        start(&self.fill(&format!("{line} -n NS")), &self.kubeconfig)
    }

    /// Runs the command in the namespace. Unlike a line, an argument may have spaces.
    async fn informer(&self, args: &[&str]) -> Outcome {
        let args = [args, &["-n", &self.namespace.name]].concat();
        Program::start(binary("informer"), &args, &self.kubeconfig).finish().await
    }

    /// Runs kubectl in the namespace, with no discovery cached from an earlier run.
    async fn kubectl(&self, args: &[&str]) -> Outcome {
        let cache = format!("--cache-dir={}", self.server.scratch_dir().display());
        let args = [args, &["-n", &self.namespace.name, &cache]].concat();
        Program::start(kubectl(), &args, &self.kubeconfig).finish().await
    }

    async fn expect(&self, program: &mut Program, lines: &[&str]) {
        for line in lines {
            assert_eq!(program.line().await, self.fill(line));
        }
    }
}

async fn json_line(program: &mut Program) -> Value {
    serde_json::from_str(&program.line().await).unwrap()
}

fn assert_fails(outcome: &Outcome, code: i32, parts: &[&str]) {
    assert_eq!((outcome.code, &*outcome.stdout), (Some(code), ""), "{outcome:?}");
    let last = outcome.stderr.lines().rfind(|line| line.starts_with("error: ")).unwrap_or_default();
    assert!(parts.iter().all(|part| last.contains(part)), "{outcome:?}");
}
