//! The reconciles and the memory of each replica of a shard group. A replica is this program again,
//! started with `--replica`.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use informer_bench::process::Meter;
use informer_controller::{Action, Manager, ShardBy, ShardGroup};
use informer_http::{Error, builtin};
use k8s_openapi::api::core::v1::Pod;
use tokio::process::Command;
use tokio::time::sleep;

const WORKERS: usize = 16;
/// How long each reconcile waits, as if for a request to another system.
const WAIT: Duration = Duration::from_millis(20);
const MEASURE_FOR: Duration = Duration::from_secs(10);

pub(crate) async fn measure(kubeconfig: &Path) -> Result<()> {
    println!(
        "| Replicas | Pods cached | Reconciles a second | RSS, MiB |\n| --- | --- | --- | --- |"
    );
    for count in [1, 2, 4] {
        let start = |_| {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["--replica", &count.to_string()]).env("KUBECONFIG", kubeconfig);
            command.stdout(Stdio::piped()).kill_on_drop(true).spawn()
        };
        for replica in (0..count).map(start).collect::<Result<Vec<_>, _>>()? {
            let output = replica.wait_with_output().await?;
            ensure!(output.status.success(), "a replica failed");
            print!("| {count} | {}", String::from_utf8(output.stdout)?);
        }
    }
    Ok(())
}

/// Runs one of `count` replicas, and prints its part of a row.
pub(crate) async fn replica(count: Option<String>) -> Result<()> {
    let count: usize = count.context("the number of replicas is missing")?.parse()?;
    let factory = informer_http::connect().await?;
    let group = ShardGroup::builder(&factory, "default/bench").shard_by(ShardBy::Name).spawn()?;
    let manager = Manager::builder(&factory).shard_group(group.clone()).spawn()?;
    // The replicas first find their shares with an informer that is cheap. Otherwise the first would
    // hold everything for a moment, and its allocator would keep that memory.
    let empty = factory.informer(builtin!(Pod).namespace("none"));
    manager.controller(&empty).spawn(async |_, _| Ok::<_, Error>(Action::Done), Arc::new(()));
    while group.replicas() != count || group.fraction() != 1.0 / count as f64 {
        sleep(Duration::from_millis(100)).await;
    }
    let pods = factory.informer(group.share_of(builtin!(Pod)));
    let reconcile = async |_, _| {
        sleep(WAIT).await;
        Ok::<_, Error>(Action::RequeueAfter(Duration::ZERO))
    };
    let controller = manager.controller(&pods).workers(WORKERS).spawn(reconcile, Arc::new(()));
    pods.synced().await?;
    sleep(MEASURE_FOR).await;
    let before = controller.status().reconciles();
    sleep(MEASURE_FOR).await;
    let rate = (controller.status().reconciles() - before) / MEASURE_FOR.as_secs();
    println!("{} | {rate} | {:.0} |", pods.store().len(), Meter::own().rss()?);
    // The others may still be measuring.
    sleep(MEASURE_FOR).await;
    Ok(manager.shutdown().await?)
}
