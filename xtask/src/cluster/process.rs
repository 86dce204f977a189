//! One server process and its log.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const TAIL_LINES: usize = 20;

/// Dropping it sends SIGKILL and waits. SIGTERM would take a minute while a watch is open.
#[derive(Debug)]
pub(super) struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let file = File::create(&log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| format!("starting {name}"))?, name, log })
    }

    pub(super) fn wait_for_log(&mut self, text: &str) -> Result<()> {
        self.wait_until(|process| {
            ensure!(process.read_log().contains(text), "it has not logged {text:?}");
            Ok(())
        })
    }

    /// Polls `ready`. If the process exits or time runs out, the error ends with the log's tail.
    pub(super) fn wait_until(&mut self, ready: impl Fn(&Self) -> Result<()>) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        let why = loop {
            if let Some(status) = self.child.try_wait()? {
                break format!("ended ({status})");
            }
            match ready(self) {
                Ok(()) => return Ok(()),
                Err(error) if Instant::now() > deadline => {
                    break format!("is not ready after {START_TIMEOUT:?}: {error:#}");
                }
                Err(_) => sleep(Duration::from_millis(100)),
            }
        };
        let log = self.read_log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
        bail!("{} {why}. Its log ends:\n{tail}", self.name)
    }

    /// Runs `action` while the process is frozen.
    pub(super) fn while_stopped(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        self.signal("STOP")?;
        let result = action();
        self.signal("CONT").and(result)
    }

    fn signal(&self, signal: &str) -> Result<()> {
        let args = ["-c", r#"kill -s "$1" "$2""#, "sh", signal, &self.child.id().to_string()];
        let status = Command::new("/bin/sh").args(args).status()?;
        ensure!(status.success(), "could not send SIG{signal} to {}", self.name);
        Ok(())
    }

    fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
