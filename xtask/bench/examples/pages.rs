//! An ordered index at 10,000 objects and at a million: `pages [OBJECTS]...`.
//!
//! The objects are spread over 100 clusters. It prints the median time of a page of 50 after a
//! random cursor, for the fleet and for one cluster, and of a count.

use std::future::ready;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use informer_bench::process::Meter;
use informer_http::{Cursor, Informer, Polling, Scope, Settings, Source};

const CLUSTERS: u64 = 100;
const ROUNDS: usize = 10_001;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let sizes = std::env::args().skip(1).map(|size| size.parse());
    let sizes = sizes.collect::<Result<Vec<u64>, _>>()?;
    for size in if sizes.is_empty() { vec![10_000, 1_000_000] } else { sizes } {
        ensure!(size >= 100 * CLUSTERS, "a cluster needs 100 objects to have full pages");
        measure(size).await?;
    }
    Ok(())
}

async fn measure(size: u64) -> Result<()> {
    let (informer, sources) = Informer::empty("pods", Settings::default());
    sources.add((0..CLUSTERS).map(|cluster| {
        let mut rng = fastrand::Rng::with_seed(cluster);
        let polling = Polling::new(Duration::MAX, move || {
            let pod = |number| (format!("team-{}/pod-{number}", number % 20), rng.u32(..));
            ready(Ok((0..size / CLUSTERS).map(pod).collect::<Vec<_>>()))
        });
        Source::new(polling).scope(Scope::all().in_cluster(&format!("cluster-{cluster}")))
    }))?;
    informer.synced().await?;

    let (meter, start) = (Meter::own(), Instant::now());
    let before = meter.rss()?;
    let fleet = informer.ordered_index(|pod| [**pod]);
    let (took, grown) = (start.elapsed(), meter.rss()? - before);
    println!("{} objects: indexed in {took:.1?}, with {grown:.0} MiB more", fleet.all().len());

    let one = fleet.cluster("cluster-7");
    for (name, index) in [("the fleet", &fleet), ("one cluster", &one)] {
        let page =
            median(|from| index.all().page(Some(&Cursor::new(from, "")), 50).objects.len() == 50);
        let count = median(|from| !index.range(from..).is_empty());
        println!("  {name}: a page of 50 takes {page:.1?}, and a count {count:.1?}");
    }
    Ok(())
}

/// Times `read` from random keys in the first quarter, where enough objects follow for a page.
fn median(read: impl Fn(u32) -> bool) -> Duration {
    let mut rng = fastrand::Rng::with_seed(1);
    let time = |_| {
        let (from, start) = (rng.u32(..u32::MAX / 4), Instant::now());
        assert!(black_box(read(from)), "the read came up short");
        start.elapsed()
    };
    let mut times: Vec<_> = (0..ROUNDS).map(time).collect();
    times.sort_unstable();
    times[ROUNDS / 2]
}
