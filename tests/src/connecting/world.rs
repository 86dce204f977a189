//! The server, with objects to look for and front ends to reach it through.

use std::fs;
use std::net::SocketAddr;
use std::process::Stdio;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

use crate::rig::{Server, kubectl};

pub(super) const V1: &str = "client.authentication.k8s.io/v1";

pub(super) fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

/// An `exec` entry whose plugin prints `status`.
pub(super) fn plugin(api_version: &str, status: Value) -> Value {
    let answer = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    let args = json!(["%s", answer.to_string()]);
    json!({"apiVersion": api_version, "command": "printf", "args": args, "interactiveMode": "Never"})
}

pub(super) struct World {
    pub(super) server: Server,
    pub(super) ca: String,
    /// An administrator's.
    pub(super) token: String,
    /// Holds the ConfigMap `here`.
    pub(super) namespace: String,
    /// Holds the ConfigMap `there`.
    pub(super) other_namespace: String,
    closed: TcpSocket,
}

impl World {
    pub(super) async fn new() -> Self {
        let server = Server::cached();
        let holding = async |name: &str| {
            let namespace = server.admin().namespace().await;
            let object = json!({"metadata": {"name": name}});
            server.admin().create(&namespace.path("configmaps"), object).await;
            namespace.name
        };
        let (namespace, other_namespace) = (holding("here").await, holding("there").await);
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let ca = fs::read_to_string(server.access().ca_file()).unwrap();
        Self {
            token: server.access().admin().token,
            server,
            ca,
            namespace,
            other_namespace,
            closed,
        }
    }

    pub(super) fn url(&self) -> String {
        self.server.access().url()
    }

    pub(super) fn cluster(&self) -> Value {
        json!({"server": self.url(), "certificate-authority-data": base64(&self.ca)})
    }

    /// A port of ours on which nothing listens.
    pub(super) fn closed_address(&self) -> SocketAddr {
        self.closed.local_addr().unwrap()
    }

    /// Starts `kubectl proxy`, which serves plain HTTP under `prefix` until it is dropped. It logs
    /// in with a certificate, so that it works whatever `Authorization` it passes on.
    pub(super) async fn kubectl_proxy(&self, prefix: &str) -> (Child, u16) {
        let (dir, access) = (self.server.scratch_dir(), self.server.access());
        let (certificate, key) = access.client_certificate("proxy", "system:masters").unwrap();
        fs::write(dir.join("crt"), certificate).unwrap();
        fs::write(dir.join("key"), key).unwrap();
        let mut child = Command::new(kubectl())
            .args(["proxy", "--address=127.0.0.1", "--port=0", "--api-prefix", prefix])
            .args(["--client-certificate=crt", "--client-key=key", "--server", &self.url()])
            .arg(r"--accept-hosts=^127\.0\.0\.1$,^front\.test$")
            .arg("--certificate-authority")
            .arg(access.ca_file())
            .env_clear()
            .env("HOME", &dir)
            .current_dir(&dir)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
        let port = line.trim().rsplit(':').next().and_then(|port| port.parse().ok());
        (child, port.unwrap_or_else(|| panic!("kubectl proxy said {line:?}")))
    }
}
