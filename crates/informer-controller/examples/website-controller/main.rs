//! Keeps a Deployment in step with each `Website`.
//!
//! ```text
//! cargo run --example website-controller -- [--admin ADDRESS]
//!     [--lease NAMESPACE/NAME | --shard-group NAMESPACE/NAME] [--lease-seconds 15]
//! ```
//!
//! It finds the cluster as kubectl does and installs its own CRD. Any number of replicas can run:
//! with `--lease` one of them leads, and with `--shard-group` they divide the namespaces among them.
//! With `--admin`, it serves `/healthz`, `/readyz` and `/metrics`. `deploy.yaml` runs it in a
//! cluster, with just the rights that it needs.

mod options;
mod reconciler;
#[cfg(test)]
mod tests;
mod website;

use std::process::ExitCode;

use informer_controller::Manager;
use informer_http::Error;

use crate::options::Options;

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    run().await.inspect_err(|error| eprintln!("error: {error}")).map_or(1, |()| 0).into()
}

async fn run() -> Result<(), Error> {
    let options = Options::parse(std::env::args().skip(1))?;
    let factory = informer_http::connect().await?;
    let manager = Manager::builder(&factory)
        .leader_election(options.election(&factory)?)
        .shard_group(options.shard_group(&factory)?)
        .admin(options.admin.as_deref())
        .spawn()?;
    website::install(&factory).await?;
    reconciler::start(&manager)?;
    manager.run().await
}
