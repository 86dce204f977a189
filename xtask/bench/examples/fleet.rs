//! What a set of fake clusters costs, and whether joins and leaves leave anything behind.

use std::time::{Duration, Instant};

use anyhow::Result;
use informer_bench::process::Meter;
use informer_fake::{ClusterSet, Factory, FakeCluster, Resource, Value, json};

const PODS: usize = 20;

fn cluster() -> FakeCluster {
    let cluster = FakeCluster::new();
    for number in 0..PODS {
        cluster.put(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{number}")}}),
        );
    }
    cluster
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (set, own) = (ClusterSet::new(), Meter::own());
    let fleet = Factory::from_cluster_set(&set);
    let pods = fleet.informer(Resource::<Value>::new("v1", "pods").metadata_only());
    pods.on_event(drop);
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();

    let mut joined = 0;
    for count in [50, 500, 5000] {
        let clusters: Vec<_> = (0..count).map(|_| cluster().factory()).collect();
        let (start, memory) = (Instant::now(), own.rss()?);
        for (number, factory) in clusters.iter().enumerate() {
            set.insert(&format!("c{number}"), factory)?;
        }
        pods.synced().await?;
        let (time, grown) = (start.elapsed(), own.rss()? - memory);
        println!(
            "{count} clusters of {PODS} pods sync in {time:.0?}, with {grown:.1} MiB more and {} tasks",
            tasks()
        );
        // Each round replaces a thousand clusters, one at a time.
        for round in (1..=4).filter(|_| count == 500) {
            for _ in 0..1000 {
                set.remove(&format!("c{joined}"));
                set.insert(&format!("c{}", joined + count), &cluster().factory())?;
                pods.synced().await?;
                joined += 1;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
            println!(
                "  after {round}000 joins and leaves: {:.1} MiB in all, {} tasks",
                own.rss()?,
                tasks()
            );
        }
        set.names().iter().for_each(|name| _ = set.remove(name));
    }
    Ok(())
}
