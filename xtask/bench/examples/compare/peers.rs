//! The programs that are compared, each in a process of its own.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use informer_bench::peer::MARKER;
use informer_bench::process::Meter;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

const TIMEOUT: Duration = Duration::from_secs(900);

pub(crate) struct Peer {
    pub(crate) name: String,
    program: PathBuf,
    arguments: String,
}

/// Every peer whose program has been built, for pods or for custom resources.
pub(crate) fn all(custom: bool) -> Result<Vec<Peer>> {
    let built = std::env::current_exe()?;
    let mut programs = vec![
        ("informer", built.with_file_name("peer-informer")),
        ("informer command", built.with_file_name("../informer")),
        ("kube-rs", built.with_file_name("peer-kube")),
    ];
    match std::env::var_os("INFORMER_BENCH_CLIENT_GO") {
        Some(program) => programs.push(("client-go", program.into())),
        None => eprintln!("client-go is left out: INFORMER_BENCH_CLIENT_GO names no build of it."),
    }
    let rows = if custom { CUSTOM_ROWS } else { POD_ROWS };
    let peers = rows.iter().filter_map(|(family, variant, arguments)| {
        let program = programs.iter().find(|(name, _)| name == family)?.1.clone();
        let name = format!("{family} {variant}").trim_end().to_owned();
        Some(Peer { name, program, arguments: (*arguments).to_owned() })
    });
    Ok(peers.collect())
}

/// Each row's program, the rest of its name, and the program's arguments.
type Rows = &'static [(&'static str, &'static str, &'static str)];

const POD_ROWS: Rows = &[
    ("informer", "packed", "packed"),
    ("informer", "packed, all decoded", "packed-decoding"),
    ("informer", "packed, JSON", "packed json"),
    ("informer command", "", "pods -A -o name"),
    ("informer", "slim", "slim"),
    ("informer", "Pod", "pod"),
    ("kube-rs", "default", "default"),
    ("kube-rs", "stripped", "stripped"),
    ("kube-rs", "slim", "slim"),
    ("client-go", "default", "typed"),
    ("client-go", "stripped", "typed stripped"),
    ("client-go", "stripped, list", "typed stripped list"),
];

const CUSTOM_ROWS: Rows = &[
    ("informer", "packed", "packed custom"),
    ("informer", "Value", "value custom"),
    ("informer", "struct", "pod custom"),
    ("kube-rs", "dynamic, stripped", "custom"),
    ("client-go", "dynamic", "dynamic"),
    ("client-go", "dynamic, stripped", "dynamic stripped"),
    ("client-go", "dynamic, stripped, list", "dynamic stripped list"),
];

/// Dropping it kills the process.
pub(crate) struct Running {
    name: String,
    _child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// The `informer` command prints one line for each object and each change, and no totals. For
    /// it, this is the number of lines that have been read since the sync.
    command_lines: Option<u64>,
    pub(crate) meter: Meter,
}

impl Peer {
    /// `peer-informer` with these arguments.
    pub(crate) fn ours(name: &str, arguments: &str) -> Result<Self> {
        let program = std::env::current_exe()?.with_file_name("peer-informer");
        Ok(Self { name: name.to_owned(), program, arguments: arguments.to_owned() })
    }

    pub(crate) fn start(&self, kubeconfig: &Path) -> Result<Running> {
        let mut command = Command::new(&self.program);
        command.args(self.arguments.split(' ')).env_clear().env("KUBECONFIG", kubeconfig);
        if self.arguments.ends_with(" list") {
            command.env("KUBE_FEATURE_WatchListClient", "false");
        }
        command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child =
            command.spawn().with_context(|| format!("starting {}", self.program.display()))?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let meter = Meter(child.id().context("it has ended")?);
        Ok(Running { name: self.name.clone(), _child: child, lines, command_lines: None, meter })
    }

    /// Starts the program and waits until it holds all objects.
    pub(crate) async fn synced(&self, kubeconfig: &Path, objects: u64) -> Result<Running> {
        let mut running = self.start(kubeconfig)?;
        if self.name.ends_with("command") {
            running.skip_lines("ADDED ", objects).await?;
            running.command_lines = Some(0);
        } else {
            running.until(|line| line == format!("synced {objects}")).await?;
        }
        Ok(running)
    }
}

impl Running {
    /// Waits until the program has had this many changes in all.
    pub(crate) async fn heard(&mut self, events: u64) -> Result<()> {
        match self.command_lines.as_mut().map(|read| std::mem::replace(read, events)) {
            Some(read) => self.skip_lines("MODIFIED ", events - read).await,
            None => self.until(|line| line == format!("events {events}")).await,
        }
    }

    pub(crate) async fn relisted(&mut self) -> Result<()> {
        self.until(|line| line.ends_with(MARKER)).await
    }

    async fn skip_lines(&mut self, prefix: &str, mut count: u64) -> Result<()> {
        self.until(|line| {
            count -= u64::from(line.starts_with(prefix));
            count == 0
        })
        .await
    }

    pub(crate) async fn until(&mut self, mut is_wanted: impl FnMut(&str) -> bool) -> Result<()> {
        let read = async {
            while let Some(line) = self.lines.next_line().await? {
                if is_wanted(&line) {
                    return Ok(());
                }
            }
            bail!("it has ended")
        };
        let outcome = tokio::time::timeout(TIMEOUT, read).await.unwrap_or_else(|e| Err(e.into()));
        outcome.with_context(|| format!("waiting for {}", self.name))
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
