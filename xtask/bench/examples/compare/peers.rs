//! The programs that are compared, each in a process of its own.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use informer_bench::process::Meter;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

const PATIENCE: Duration = Duration::from_secs(900);

pub(crate) struct Peer {
    pub(crate) name: &'static str,
    program: PathBuf,
    mode: &'static str,
}

/// Every peer whose program has been built.
pub(crate) fn all() -> Result<Vec<Peer>> {
    let built = std::env::current_exe()?;
    let ours = |name, mode| Peer { name, program: built.with_file_name("peer-informer"), mode };
    let kube = |name, mode| Peer { name, program: built.with_file_name("peer-kube"), mode };
    let mut peers = vec![
        ours("informer packed", "packed"),
        ours("informer packed, all decoded", "packed-decoding"),
        ours("informer packed, paged", "packed paged"),
        ours("informer Pod", "pod"),
        ours("informer Pod, paged", "pod paged"),
        ours("informer slim", "slim"),
        kube("kube-rs default", "default"),
        kube("kube-rs stripped", "stripped"),
        kube("kube-rs slim", "slim"),
    ];
    match std::env::var_os("INFORMER_BENCH_CLIENT_GO") {
        Some(program) => peers.extend(
            [
                ("client-go default", "default"),
                ("client-go stripped", "stripped"),
                ("client-go streaming", "stripped"),
            ]
            .map(|(name, mode)| Peer { name, program: program.clone().into(), mode }),
        ),
        None => eprintln!(
            "client-go is left out: INFORMER_BENCH_CLIENT_GO does not name a build of it."
        ),
    }
    Ok(peers)
}

/// Dropping it kills the process.
pub(crate) struct Running {
    name: &'static str,
    _child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    pub(crate) meter: Meter,
}

impl Peer {
    /// Starts the program and waits until it holds all pods.
    pub(crate) async fn synced(&self, kubeconfig: &Path, pods: u64) -> Result<Running> {
        let mut command = Command::new(&self.program);
        command.args(self.mode.split(' ')).env_clear().env("KUBECONFIG", kubeconfig);
        command.env("KUBE_FEATURE_WatchListClient", self.name.ends_with("streaming").to_string());
        command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child =
            command.spawn().with_context(|| format!("starting {}", self.program.display()))?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let meter = Meter(child.id().context("it has ended")?);
        let mut running = Running { name: self.name, _child: child, lines, meter };
        running.until(&format!("synced {pods}")).await?;
        Ok(running)
    }
}

impl Running {
    pub(crate) async fn until(&mut self, wanted: &str) -> Result<()> {
        loop {
            let line = tokio::time::timeout(PATIENCE, self.lines.next_line())
                .await
                .ok()
                .transpose()?
                .flatten();
            if line.with_context(|| format!("{} never printed {wanted:?}", self.name))? == wanted {
                return Ok(());
            }
        }
    }

    pub(crate) async fn signal(&self, name: &str) -> Result<()> {
        let status = Command::new("sh")
            .arg("-c")
            .arg(format!("kill -s {name} {}", self.meter.0))
            .status()
            .await?;
        ensure!(status.success(), "{} could not be sent {name}", self.name);
        Ok(())
    }
}
