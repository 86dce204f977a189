//! A derived collection that joins Services to Pods by label selector: `join [SERVICES]...`.
//!
//! Each Service has 100 Pods. All are in one namespace, and share one of the selector's two labels.
//! It prints the time and the memory of the first computation, and the median time from the change of
//! one Pod until its Service's event.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use informer_bench::process::Meter;
use informer_http::{
    Error, Event, Header, Informer, Item, List, ListRequest, ListWatch, Selector, Watch,
    WatchEvent, WatchRequest, async_trait,
};
use tokio::sync::broadcast;

const PODS_EACH: u32 = 100;
const ROUNDS: u32 = 10_001;

/// Lists `count` objects, and watches whatever is sent to `changes`.
struct Objects<T> {
    count: u32,
    item: fn(u32, u32) -> Item<T>,
    changes: broadcast::Sender<(u32, u32)>,
}

#[async_trait]
impl<T: Send + Sync + 'static> ListWatch for Objects<T> {
    type Value = T;

    async fn list(&self, _: ListRequest) -> Result<List<T>, Error> {
        Ok(List::new((0..self.count).map(|number| (self.item)(number, 1)), "1"))
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<T>, Error> {
        let changes = stream::unfold(self.changes.subscribe(), async |mut changes| {
            Some((changes.recv().await.ok()?, changes))
        });
        let item = self.item;
        Ok(Watch::new(
            changes.map(move |(number, version)| Ok(WatchEvent::Modified(item(number, version)))),
        ))
    }
}

fn labels(service: u32) -> [(&'static str, String); 2] {
    [("part-of", "shop".to_owned()), ("service", format!("s{service}"))]
}

fn service(number: u32, _: u32) -> Item<Selector> {
    let selector = Selector::from_labels(labels(number)).expect("valid labels");
    Item::new(Header::new(format!("shop/s{number}")), selector)
}

/// Its address changes with each version.
fn pod(number: u32, version: u32) -> Item<u64> {
    let header = Header::new(format!("shop/p{number}")).with_resource_version(version.to_string());
    let labels = labels(number / PODS_EACH).into_iter().chain([("zone", (number % 3).to_string())]);
    Item::new(header.with_labels(labels), u64::from(version) << 32 | u64::from(number))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let sizes =
        std::env::args().skip(1).map(|size| size.parse()).collect::<Result<Vec<u32>, _>>()?;
    let mut kept = Vec::new();
    for services in if sizes.is_empty() { vec![100, 1000] } else { sizes } {
        // Freed memory would be used again, and hide some of what the next size needs.
        kept.push(measure(services.max(1)).await?);
    }
    Ok(())
}

async fn measure(count: u32) -> Result<Informer<Vec<u64>>> {
    let (changes, unused) = (broadcast::Sender::new(1), broadcast::Sender::new(1));
    let services = Informer::builder(Objects { count, item: service, changes: unused }).spawn();
    let pods = Objects { count: count * PODS_EACH, item: pod, changes: changes.clone() };
    let pods = Informer::builder(pods).spawn();
    tokio::try_join!(services.synced(), pods.synced())?;

    let (meter, start) = (Meter::own(), Instant::now());
    let before = meter.rss()?;
    let endpoints = services.derive("endpoints", &pods, |service, pods| {
        let pods = pods.matching_in(&service.key().scope(), service);
        [(service.key().clone(), pods.iter().map(|pod| **pod).collect::<Vec<_>>())]
    });
    endpoints.synced().await?;
    let (first, grown) = (start.elapsed(), meter.rss()? - before);

    let (mut events, mut random) = (endpoints.events(), fastrand::Rng::with_seed(1));
    events.drain();
    let mut times: Vec<Duration> = Vec::new();
    for version in 2..ROUNDS + 2 {
        let start = Instant::now();
        changes.send((random.u32(..count * PODS_EACH), version))?;
        let Some(Event::Modified { .. }) = events.recv().await else { bail!("no modification") };
        times.push(start.elapsed());
    }
    times.sort_unstable();
    let (pods, change) = (count * PODS_EACH, times[times.len() / 2]);
    println!(
        "{count} Services, {pods} Pods: joined in {first:.1?} with {grown:.1} MiB more; a change takes {change:.1?}"
    );
    Ok(endpoints)
}
