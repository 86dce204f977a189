//! A process's CPU time and memory, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Reads the figures of one process.
#[derive(Clone, Copy, Debug)]
pub struct Meter(pub u32);

impl Meter {
    /// This process.
    pub fn own() -> Self {
        Self(std::process::id())
    }

    /// User and system time of its live threads, which is counted in nanoseconds where the
    /// process's total is counted in hundredths. None of the programs ends a busy thread.
    pub fn cpu(self) -> Result<Duration> {
        let mut total = 0;
        for task in fs::read_dir(format!("/proc/{}/task", self.0))? {
            let Ok(text) = fs::read_to_string(task?.path().join("schedstat")) else { continue };
            total += text.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(total))
    }

    /// Resident memory, in MiB.
    pub fn rss(self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    /// The most resident memory that it has had, in MiB.
    pub fn peak(self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    /// How many bytes it has sent to a disk, in whole pages.
    pub fn written(self) -> Result<u64> {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.0))?;
        let line = counts.lines().find_map(|line| line.strip_prefix("write_bytes: "));
        Ok(line.context("the kernel does not count writes")?.parse()?)
    }

    fn memory(self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let kilobytes = line.context("the process has ended")?.trim_end_matches("kB").trim();
        Ok(kilobytes.parse::<f64>()? / 1024.0)
    }
}
