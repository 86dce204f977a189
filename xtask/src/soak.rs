//! `cargo xtask soak`: the property tests at length.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use crate::workspace::{cargo, run};

/// A history over sockets runs on the real clock, and takes about this many times as long.
const LOOPBACK_COST: u64 = 1000;

/// Runs `histories` cases of each test in a module named `properties`, and a share over HTTP.
pub(crate) fn soak(histories: u64, seed: Option<u64>) -> Result<()> {
    // proptest would fall back to its default on a number that it cannot hold.
    ensure!((1..=u32::MAX.into()).contains(&histories), "--histories must be 1 to {}", u32::MAX);
    let seed = seed.unwrap_or(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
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
