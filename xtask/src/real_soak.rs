//! `cargo xtask soak --real`: churn and random faults on a real server.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use xtask::{Assets, vars};

use crate::workspace::{cargo, run};

/// Runs the soak in `tests/`, which starts its own server so that it can kill it.
pub(crate) fn real_soak(assets: &Assets, minutes: u64, seed: Option<u64>) -> Result<()> {
    let seed = seed.unwrap_or(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
    eprintln!("Soaking for {minutes} minutes with --seed {seed}");
    run(cargo("test")
        .args(["--package=informer-tests", "--lib", "--", "--ignored", "--nocapture"])
        .arg("faults::soak")
        .env(vars::ASSETS, assets.dir())
        .env(vars::SOAK_SECONDS, minutes.saturating_mul(60).to_string())
        .env(vars::SOAK_SEED, seed.to_string()))
}
