//! The `informer` command.

mod args;
mod cache;
mod console;
mod contexts;
mod cursor;
mod demo;
mod follow;
mod health;
mod ignore;
mod json;
mod jsonpath;
mod output;
mod printer_columns;
mod resolve;
mod run;
mod secrets;
mod signals;
mod text;
mod until;
mod watched;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use informer_http::Error;

use crate::args::Args;

/// Why the command failed.
enum Failure {
    Cluster(Error),
    Output(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Cluster(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

fn main() -> ExitCode {
    let args = Args::read(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let waits = args.until.is_some();
    match start(args) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            return signals::code_for_closed_output(waits).into();
        }
        Err(Failure::Output(error)) => {
            console::note(format!("error: cannot write the output: {error}"))
        }
        Err(Failure::Cluster(error)) => console::note(format!("error: {error}")),
    }
    ExitCode::FAILURE
}

fn start(args: Args) -> Result<(), Failure> {
    if let Some(shell) = args.completions {
        // The generator panics if its writer fails.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Args::command(), "informer", &mut script);
        return Ok(io::stdout().write_all(&script)?);
    }
    console::start_logging(args.verbose);
    // This thread prints, and may block on a slow reader. The informers keep running on the worker
    // thread.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let outcome = runtime.map_err(Error::from)?.block_on(async {
        let (resync, interruption) = signals::listen(args.cache.is_some(), args.until.is_some());
        let outcome = if args.demo { demo::run(&args).await } else { run::run(args, resync).await };
        cache::save_all().await;
        interruption.exit_if_any().await;
        outcome
    });
    console::clear_progress();
    outcome
}
