//! Keeps a Deployment in step with each `Website`.
//!
//! ```text
//! cargo run --example website-controller [-- --lease NAMESPACE/NAME [--lease-seconds 15]]
//! ```
//!
//! It finds the cluster as kubectl does and installs its own CRD. With `--lease`, any number of
//! replicas can run, and one of them leads.

mod reconciler;
#[cfg(test)]
mod tests;
mod website;

use std::process::ExitCode;
use std::time::Duration;

use informer_controller::Election;
use informer_http::{Error, ErrorKind};

const USAGE: &str = "usage: website-controller [--lease NAMESPACE/NAME [--lease-seconds N]]";

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    run().await.inspect_err(|error| eprintln!("error: {error}")).map_or(1, |()| 0).into()
}

async fn run() -> Result<(), Error> {
    let usage = || Error::new(ErrorKind::Invalid, USAGE);
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let lease = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => None,
        ["--lease", lease] => Some((lease, 15)),
        ["--lease", lease, "--lease-seconds", n] => Some((lease, n.parse().map_err(|_| usage())?)),
        _ => return Err(usage()),
    };

    let factory = informer_http::connect().await?;
    let election = lease.map(|(lease, seconds): (_, u32)| {
        let duration = Duration::from_secs(seconds.into());
        let election = Election::builder(&factory, lease).lease_duration(duration);
        election.renew_deadline(duration * 2 / 3).retry_period(duration * 2 / 15).spawn()
    });
    let election = election.transpose()?;
    website::install(&factory).await?;
    reconciler::start(&factory, election).run_until(termination()?).await
}

/// Ctrl-C, or the SIGTERM with which Kubernetes ends a pod.
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut other = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut other = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = other.recv() => {}
        }
    })
}
