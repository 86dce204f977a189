//! Whether ten times the input costs about ten times the CPU: `growth [FILTER]`.
//!
//! Each case runs at one size and at ten times that size, on one thread and with no socket. The
//! program prints the CPU time of both and their ratio. `FILTER` picks cases by a part of the name.

mod factories;
mod informers;

use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use informer_bench::process::Meter;

/// A case is repeated this often and its lowest time counts, unless it has used up `BUDGET`.
const ROUNDS: usize = 5;
const BUDGET: Duration = Duration::from_secs(1);

/// Runs a case at one size, and returns the CPU time of the part that is measured.
type Run = fn(usize) -> LocalBoxFuture<'static, Result<Duration>>;

/// The name of each case, its smaller size, and the code.
const CASES: &[(&str, usize, Run)] = &[
    ("sources added one at a time", 500, |n| Box::pin(informers::add_sources(n, 1))),
    ("sources added at once", 500, |n| Box::pin(informers::add_sources(n, n))),
    ("sources removed", 500, |n| Box::pin(informers::remove_sources(n))),
    ("sources in an awaited resync", 100, |n| Box::pin(informers::resync(n))),
    ("waits for a key", 100, |n| Box::pin(informers::wait_for_keys(n))),
    ("waits for a version", 100, |n| Box::pin(informers::wait_for_versions(n))),
    ("handlers removed", 800, |n| Box::pin(informers::remove_handlers(n))),
    ("indexes added, read and dropped", 100, |n| Box::pin(informers::indexes(n))),
    ("changes through two indexes", 1000, |n| Box::pin(informers::indexed_changes(n))),
    ("views with a subscriber", 50, |n| Box::pin(informers::views_with_subscribers(n))),
    ("views with a wait", 50, |n| Box::pin(informers::views_with_waits(n))),
    ("views with an index", 50, |n| Box::pin(informers::views_with_indexes(n))),
    ("views of one wildcard source", 50, |n| Box::pin(informers::wildcard_views(n))),
    ("factory: views asked for an informer", 50, |n| Box::pin(factories::cluster_views(n))),
    ("factory: namespaces inserted", 500, |n| Box::pin(factories::namespaces(n))),
    ("factory: informers", 100, |n| Box::pin(factories::informers(n))),
    ("factory: discovered types", 100, |n| Box::pin(factories::types(n))),
];

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let cases: Vec<_> = CASES.iter().filter(|(name, ..)| name.contains(&filter)).collect();
    anyhow::ensure!(!cases.is_empty(), "no case has {filter:?} in its name");
    println!("{:38}{:>6}{:>11}{:>8}{:>11}{:>7}", "", "size", "CPU, ms", "size", "CPU, ms", "ratio");
    for &(name, size, run) in cases {
        let (small, large) = (lowest_millis(run, size)?, lowest_millis(run, 10 * size)?);
        println!("{name:38}{size:6}{small:11.1}{:8}{large:11.1}{:7.1}", 10 * size, large / small);
    }
    Ok(())
}

fn lowest_millis(run: Run, size: usize) -> Result<f64> {
    let (mut lowest, mut total) = (Duration::MAX, Duration::ZERO);
    for _ in 0..ROUNDS {
        // A runtime of its own, so that no task of an earlier round is left to run.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let time = runtime.block_on(run(size))?;
        (lowest, total) = (lowest.min(time), total + time);
        if total > BUDGET {
            break;
        }
    }
    Ok(lowest.as_secs_f64() * 1e3)
}

/// The CPU time that the process uses until `work` is done.
async fn cpu_time(work: impl Future<Output = Result<()>>) -> Result<Duration> {
    let read = || {
        // The kernel brings a running thread's time up to date when the thread yields.
        std::thread::yield_now();
        Meter::own().cpu()
    };
    let start = read()?;
    work.await?;
    Ok(read()? - start)
}
