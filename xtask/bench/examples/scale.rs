//! Packed pods from inside the process: `scale PODS [DEPLOYMENTS]`.
//!
//! It prints what they cost to hold, and how long a read by key takes while the store changes.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use informer_bench::memory_server::MemoryServer;
use informer_bench::pods::Pods;
use informer_bench::process::Meter;
use informer_http::{Key, Resync, Store, builtin};
use k8s_openapi::api::core::v1::Pod;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let number = |at| std::env::args().nth(at).map(|text| text.parse::<u64>()).transpose();
    let count = number(1)?.context("usage: scale PODS [DEPLOYMENTS]")?.max(1);
    let server = MemoryServer::new(Pods { deployments: number(2)?.unwrap_or(200).max(1) }, count);
    let meter = Meter::own();
    let (cpu, rss) = (meter.cpu()?, meter.rss()?);
    let pods = server.factory().informer(builtin!(Pod).packed());
    pods.synced().await?;
    let (cpu, held) = (meter.cpu()? - cpu, meter.rss()? - rss);
    println!(
        "{} pods: {:.1} µs and {:.0} bytes each, {held:.0} MiB in all",
        pods.store().len(),
        cpu.as_secs_f64() * 1e6 / count as f64,
        held * 1048576.0 / count as f64,
    );

    let events = async {
        for version in 2..50_000 {
            server.modify(version).await;
        }
        Ok(())
    };
    time_reads("events flow", pods.store(), events).await?;
    time_reads("a relist runs", pods.store(), async { Ok(pods.resync(Resync::FromServer).await?) })
        .await
}

/// Reads random keys on another thread until `work` is done.
async fn time_reads<T: Send + Sync + 'static>(
    what: &str,
    store: Store<T>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (keys, done): (Vec<Key>, _) = (store.keys(), Arc::new(AtomicBool::new(false)));
    let is_done = done.clone();
    let reader = tokio::task::spawn_blocking(move || {
        let (mut rng, mut times) = (fastrand::Rng::with_seed(1), Vec::new());
        while times.is_empty() || !is_done.load(Ordering::Relaxed) {
            let key = keys[rng.usize(..keys.len())].clone();
            let start = Instant::now();
            black_box(store.get(key)).expect("no pod is ever deleted");
            times.push(start.elapsed());
        }
        times
    });
    let start = Instant::now();
    let outcome = work.await;
    done.store(true, Ordering::Relaxed);
    let (took, mut times) = (start.elapsed(), reader.await?);
    times.sort_unstable();
    let [median, rare, longest] =
        [500, 999, 1000].map(|rank| times[(times.len() - 1) * rank / 1000]);
    println!(
        "  a read while {what} ({took:.1?}): median {median:?}, 99.9% {rare:?}, longest {longest:.1?}"
    );
    outcome
}
