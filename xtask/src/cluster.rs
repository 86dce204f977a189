//! Starts, kills and restores an etcd and the kube-apiserver on top of it.

mod guard;
mod process;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::{guard::Guard, process::Process};
use crate::access::random;
use crate::{Access, Assets};

const PORT_ATTEMPTS: usize = 5;
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, userGroups: [audited]}]
";

/// How a server differs from the default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    flags: Vec<String>,
}

impl Options {
    /// A server with no watch cache. It serves streaming lists even on etcd 3.4, and compaction
    /// expires its watches.
    pub fn uncached() -> Self {
        Self::default().flag("--watch-cache=false")
    }

    /// Adds a flag for kube-apiserver, after the default flags.
    #[must_use]
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }
}

/// A copy of etcd's data. It is valid for as long as its [`Cluster`] lives.
#[derive(Clone, Debug)]
pub struct Snapshot(PathBuf);

/// A running etcd and kube-apiserver.
///
/// Both are killed and their folder is removed when this is dropped or its process ends in any way.
#[derive(Debug)]
pub struct Cluster {
    apiserver: Option<Process>,
    etcd: Option<Process>,
    etcd_port: u16,
    peer_port: u16,
    access: Access,
    assets: Assets,
    options: Options,
    // Last, so that the servers are gone before their folder goes.
    guard: Guard,
}

impl Cluster {
    /// Starts both servers on free loopback ports and waits until they are ready.
    pub fn start(assets: &Assets, options: Options) -> Result<Self> {
        Self::start_on(assets, options, free_port)
    }

    /// Like [`start`](Self::start), but calls `port` to choose each port. If one is in use, it
    /// tries again with another.
    pub fn start_on(
        assets: &Assets,
        options: Options,
        mut port: impl FnMut() -> Result<u16>,
    ) -> Result<Self> {
        let guard = Guard::new()?;
        fs::write(guard.dir().join("audit-policy.yaml"), AUDIT_POLICY)?;
        let mut cluster = Self {
            apiserver: None,
            etcd: None,
            etcd_port: 0,
            peer_port: 0,
            access: Access::generate(guard.dir())?,
            assets: assets.clone(),
            options,
            guard,
        };
        retry_taken_port(|| {
            (cluster.etcd_port, cluster.peer_port) = (port()?, port()?);
            cluster.launch_etcd()
        })?;
        retry_taken_port(|| {
            cluster.access.port = port()?;
            cluster.launch_apiserver()
        })?;
        cluster.access.save()?;
        Ok(cluster)
    }

    /// The address, the CA and the users.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The process ids of kube-apiserver and etcd, while they run.
    pub fn process_ids(&self) -> impl Iterator<Item = u32> {
        self.apiserver.iter().chain(&self.etcd).map(Process::id)
    }

    /// Where etcd serves its clients, over plain HTTP.
    pub fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.etcd_port)
    }

    /// Sends SIGKILL to kube-apiserver and waits for its end.
    pub fn kill_apiserver(&mut self) {
        self.apiserver = None;
    }

    /// Sends SIGKILL to etcd and waits for its end.
    pub fn kill_etcd(&mut self) {
        self.etcd = None;
    }

    /// Kills kube-apiserver if it runs, starts it on the same port and waits until it is ready.
    pub fn restart_apiserver(&mut self) -> Result<()> {
        self.kill_apiserver();
        ensure!(self.etcd.is_some(), "kube-apiserver cannot start while etcd is down");
        retry_taken_port(|| self.launch_apiserver())
    }

    /// Kills etcd if it runs, starts it on the same ports and data, and waits until it is ready,
    /// and kube-apiserver too if that runs.
    pub fn restart_etcd(&mut self) -> Result<()> {
        self.kill_etcd();
        retry_taken_port(|| self.launch_etcd())?;
        let Some(apiserver) = &mut self.apiserver else { return Ok(()) };
        apiserver.wait_until(|_| check_ready(&self.access))
    }

    /// Copies etcd's data. No connection breaks.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let to = self.guard.dir().join(format!("snapshot-{:016x}", random()?));
        let copy = || copy_tree(&self.guard.dir().join("etcd"), &to);
        self.etcd.as_ref().map_or_else(copy, |etcd| etcd.while_stopped(copy))?;
        Ok(Snapshot(to))
    }

    /// Kills both servers and starts them on the snapshot's data, so that versions go back.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.kill_apiserver();
        self.kill_etcd();
        let data = self.guard.dir().join("etcd");
        fs::remove_dir_all(&data)?;
        copy_tree(&snapshot.0, &data)?;
        self.restart_etcd()?;
        self.restart_apiserver()
    }

    fn launch_etcd(&mut self) -> Result<()> {
        let mut command = self.guard.command(&self.assets.program("etcd"));
        command
            .args(["--data-dir=etcd", "--quota-backend-bytes=8000000000", "--unsafe-no-fsync"])
            // Even a single member waits for one election at each start, so keep that short.
            .args(["--heartbeat-interval=50", "--election-timeout=250"])
            .arg(format!("--listen-client-urls={}", self.etcd_url()))
            .arg(format!("--advertise-client-urls={}", self.etcd_url()))
            .arg(format!("--listen-peer-urls=http://127.0.0.1:{}", self.peer_port));
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let mut etcd = Process::spawn(&mut command, self.guard.dir().join("etcd.log"))?;
        etcd.wait_for_log("ready to serve client requests")?;
        self.etcd = Some(etcd);
        Ok(())
    }

    fn launch_apiserver(&mut self) -> Result<()> {
        // A killed server never logs the end of its requests, so an empty line tells readers of the
        // audit log that the server has restarted.
        writeln!(File::options().create(true).append(true).open(self.access.audit_log())?)?;
        let mut command = self.guard.command(&self.assets.program("kube-apiserver"));
        command
            .arg(format!("--etcd-servers={}", self.etcd_url()))
            .arg(format!("--secure-port={}", self.access.port))
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--cert-dir=.",
                "--tls-cert-file=serving.crt",
                "--tls-private-key-file=serving.key",
                "--client-ca-file=ca.crt",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-account-key-file=service-account.pub",
                "--service-account-signing-key-file=service-account.key",
                "--service-account-issuer=https://localhost",
                "--disable-admission-plugins=ServiceAccount",
                "--audit-policy-file=audit-policy.yaml",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=100000",
                // History must not expire unless a test asks for it.
                "--etcd-compaction-interval=0",
            ])
            .args(&self.options.flags);
        let mut apiserver = Process::spawn(&mut command, self.guard.dir().join("apiserver.log"))?;
        // Until this line is logged, another process may own the port, and it must not get our
        // requests.
        apiserver.wait_for_log("Serving securely on")?;
        apiserver.wait_until(|_| check_ready(&self.access))?;
        self.apiserver = Some(apiserver);
        Ok(())
    }
}

/// A port below the ephemeral range, where no outgoing connection can take it during a restart.
fn free_port() -> Result<u16> {
    for _ in 0..1000 {
        let port = 12_000 + u16::try_from(random()? % 20_000)?;
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return Ok(port);
        }
    }
    anyhow::bail!("found no free port on 127.0.0.1")
}

fn retry_taken_port(mut launch: impl FnMut() -> Result<()>) -> Result<()> {
    for _ in 1..PORT_ATTEMPTS {
        match launch() {
            Err(error) if error.to_string().contains("address already in use") => {}
            result => return result,
        }
    }
    launch()
}

fn check_ready(access: &Access) -> Result<()> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, access.port))?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    let tls = rustls::ClientConnection::new(Arc::new(access.tls()?), "localhost".try_into()?)?;
    let mut stream = rustls::StreamOwned::new(tls, socket);
    let token = access.admin().token;
    write!(stream, "GET /readyz HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n")?;
    let status = BufReader::new(stream).lines().next().context("/readyz gave no answer")??;
    ensure!(status.ends_with(" 200 OK"), "/readyz answers {status}");
    Ok(())
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, from.metadata()?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            copy_tree(&from, &to)?;
        } else if from.extension().is_none_or(|extension| extension != "tmp") {
            // The `.tmp` file is 64 MB of space that etcd reserves for its next log.
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
