//! Real servers, and the means to fill, watch over and break them.
//!
//! Whatever goes wrong here is a failed test, so the rig panics with the cause.

mod audit;
mod client;
mod fixtures;
mod private;
mod programs;
mod proxy;
mod running;
mod server;
mod tests;

use std::time::{Duration, Instant};

pub use audit::Request;
pub use client::{Client, Watch};
pub use fixtures::{Crd, Grant, Namespace, unique};
pub use private::PrivateServer;
pub use programs::{binary, example, kubectl};
pub use proxy::Proxy;
pub use running::{Outcome, Program};
pub use server::Server;
pub use xtask::{Options, Snapshot, User};

/// How long to wait for what should happen at once, on a machine that may be loaded.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds, and panics with `what` after [`PATIENCE`].
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} in vain until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

fn from_xtask(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| {
        panic!("{variable} is not set: run this with `cargo xtask test` or `cargo xtask e2e`")
    })
}
