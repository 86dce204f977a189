//! `cargo xtask soak`: the property tests at length, or churn and faults on a real server.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use xtask::{Assets, vars};

use crate::workspace::{Workspace, cargo, run};

/// A test case over sockets runs on the real clock, and takes about this many times as long as one
/// in memory.
const LOOPBACK_COST: u64 = 1000;

/// Runs `histories` cases of each test in a module named `properties`, and one case in
/// [`LOOPBACK_COST`] of that number over HTTP.
pub(crate) fn soak(histories: u64, seed: Option<u64>) -> Result<()> {
    // proptest would fall back to its default on a number that it cannot hold.
    ensure!((1..=u32::MAX.into()).contains(&histories), "--histories must be 1 to {}", u32::MAX);
    let seed = seed.map_or_else(fresh_seed, Ok)?;
    eprintln!("Soaking with --histories {histories} --seed {seed}");
    let test = |cases: u64, args: &[&str]| {
        run(cargo("test")
            .args(args)
            .env("PROPTEST_CASES", cases.to_string())
            .env("PROPTEST_RNG_SEED", seed.to_string()))
        .with_context(|| {
            format!("to repeat: cargo xtask soak --histories {histories} --seed {seed}")
        })
    };
    test(histories, &["--release", "--lib", "properties::"])?;
    test(histories.div_ceil(LOOPBACK_COST), &["--package=informer-tests", "--lib", "loopback::"])
}

/// Runs the soak in `tests/`, which starts its own server so that it can kill it.
pub(crate) fn real_soak(assets: &Assets, minutes: u64, seed: Option<u64>) -> Result<()> {
    let seed = seed.map_or_else(fresh_seed, Ok)?;
    eprintln!("Soaking for {minutes} minutes with --seed {seed}");
    run(Workspace::load()?
        .cargo("test")
        .args(["--lib", "--", "--ignored", "--nocapture", "faults::soak"])
        .env(vars::ASSETS, assets.dir())
        .env(vars::SOAK_SECONDS, minutes.saturating_mul(60).to_string())
        .env(vars::SOAK_SEED, seed.to_string()))
}

fn fresh_seed() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs())
}
