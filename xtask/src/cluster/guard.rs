//! A folder and a process group that are cleaned up when the owning process ends, in any way.
//!
//! Destructors do not run for statics, on Ctrl-C or on SIGKILL, but the kernel always closes a
//! pipe. So two shell processes wait on pipes. The *killer* leads the process group and reads a
//! pipe from the owner; when that closes, it kills the group, itself included. That closes its own
//! pipe to the *sweeper*, which removes the folder. Neither uses a process id, so neither can kill
//! an unrelated process that has reused one.

use std::fs::DirBuilder;
use std::os::unix::{fs::DirBuilderExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::access::random;

const KILLER: &str = "trap '' HUP INT TERM; read -r line; kill -s KILL 0";
/// A dying server may write once more, hence the retries.
const SWEEPER: &str = r#"trap '' HUP INT TERM; read -r line
for try in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done"#;

#[derive(Debug)]
pub(super) struct Guard {
    dir: PathBuf,
    killer: Child,
    sweeper: Child,
}

impl Guard {
    pub(super) fn new() -> Result<Self> {
        let name = format!("informer-cluster-{:016x}", random()?);
        let dir = std::path::absolute(std::env::temp_dir().join(name))?;
        let shell = |script| {
            let mut shell = Command::new("/bin/sh");
            // In a process group of its own, it does not get the terminal's Ctrl-C.
            shell.args(["-c", script, "informer-guard"]).process_group(0).stderr(Stdio::null());
            shell
        };
        let mut killer = shell(KILLER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipe = killer.stdout.take().context("the guard has no pipe")?;
        let sweeper = shell(SWEEPER).arg(&dir).stdin(pipe).stdout(Stdio::null()).spawn()?;
        let guard = Self { dir, killer, sweeper };
        let created = DirBuilder::new().mode(0o700).create(&guard.dir);
        created.with_context(|| format!("creating {}", guard.dir.display()))?;
        Ok(guard)
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// A command that runs in the folder and the process group. Its environment is empty, so that
    /// no proxy or `ETCD_*` setting affects it.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.killer.id().cast_signed()).current_dir(&self.dir).env_clear();
        command
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.killer.wait();
        let _ = self.sweeper.wait();
    }
}
