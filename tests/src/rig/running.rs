//! One of the workspace's programs, while it runs.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(60);

/// A running program whose output is read line by line. Dropping it kills the program.
#[derive(Debug)]
pub struct Program {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
    stderr: BufReader<ChildStderr>,
}

/// How a program ended, and what it printed that had not been read.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` if a signal killed it.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Program {
    /// Starts a program with nothing in its environment but `KUBECONFIG`.
    pub fn start(program: PathBuf, args: &[&str], kubeconfig: &Path) -> Self {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("KUBECONFIG", kubeconfig).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, stdout: Some(BufReader::new(stdout)), stderr: BufReader::new(stderr) }
    }

    /// The next line of standard output.
    pub async fn line(&mut self) -> String {
        match next_line(self.stdout.as_mut().unwrap()).await {
            Some(line) => line,
            None => {
                self.child.start_kill().unwrap();
                panic!("the program printed no line; it said: {}", rest(&mut self.stderr).await)
            }
        }
    }

    /// The next line of standard error.
    pub async fn error_line(&mut self) -> String {
        next_line(&mut self.stderr).await.expect("the program printed no error line")
    }

    /// Closes the pipe of standard output, as `head` does.
    pub fn close_output(&mut self) {
        self.stdout = None;
    }

    /// Sends a signal, such as `INT`.
    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    /// Waits for the program to end.
    pub async fn finish(mut self) -> Outcome {
        let stdout = async {
            match &mut self.stdout {
                Some(stdout) => rest(stdout).await,
                None => String::new(),
            }
        };
        let ended = async { tokio::join!(self.child.wait(), stdout, rest(&mut self.stderr)) };
        let (status, stdout, stderr) = timeout(PATIENCE, ended).await.expect("the program runs on");
        Outcome { code: status.unwrap().code(), stdout, stderr }
    }
}

async fn next_line(output: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = String::new();
    timeout(PATIENCE, output.read_line(&mut line)).await.ok()?.unwrap();
    line.strip_suffix('\n').map(str::to_owned)
}

async fn rest(output: &mut (impl AsyncBufRead + Unpin)) -> String {
    let mut text = String::new();
    output.read_to_string(&mut text).await.unwrap();
    text
}
