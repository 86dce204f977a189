//! A controller on the real server: what a failover costs, and how long its writes hold a key.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use informer_controller::{Action, Controller, ControllerPhase, Election};
use informer_http::{
    DeleteOptions, Error, Factory, Header, Informer, Key, Kubeconfig, OnConflict, Resource, Resync,
    Shard, Writer,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::milliseconds;
use crate::server::Server;

const POLL: Duration = Duration::from_millis(2);

pub(crate) async fn measure(server: &Server, kubeconfig: &Path, rounds: u64) -> Result<()> {
    let connect = async || Kubeconfig::new().path(kubeconfig).load()?.connect().await;
    let factory = connect().await?;
    failover(server, &factory, rounds).await?;
    // A second connection counts as another server.
    holds(&factory, &connect().await?, rounds).await?;
    throughput(&factory, rounds).await
}

fn maps() -> Resource<Value> {
    Resource::new("v1", "configmaps").kind("ConfigMap")
}

fn report(what: &str, unit: &str, mut values: Vec<f64>) {
    values.sort_by(f64::total_cmp);
    if let (Some(least), Some(most)) = (values.first(), values.last()) {
        println!("{what}: {:.0} {unit} ({least:.0} to {most:.0})", values[values.len() / 2]);
    }
}

async fn failover(server: &Server, factory: &Factory, rounds: u64) -> Result<()> {
    let pods = factory.informer(Resource::<Value>::new("v1", "pods").packed());
    let (mut times, mut costs, mut list_times, mut list_costs, mut relists) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new(), 0);
    for _ in 0..rounds {
        let election = || Election::builder(factory, "default/failover").spawn();
        let leader = election()?;
        leader.term().await;
        let standby = Controller::builder(factory, &pods).leader_election(election()?);
        let standby = standby.spawn(async |_, _| Ok::<_, Error>(Action::Done), Arc::new(()));
        let reaches = async |phases: &[ControllerPhase]| {
            while !phases.contains(&standby.status().phase()) {
                sleep(POLL).await;
            }
        };
        reaches(&[ControllerPhase::Standby]).await;
        server.collect_garbage().await?;
        leader.close().await;
        reaches(&[ControllerPhase::CatchingUp, ControllerPhase::Running]).await;
        let (start, cpu, before) = (Instant::now(), server.cpu()?, pods.status().relists());
        reaches(&[ControllerPhase::Running]).await;
        times.push(milliseconds(start.elapsed()));
        costs.push(milliseconds(server.cpu()?.saturating_sub(cpu)));
        relists += pods.status().relists() - before;
        standby.shutdown().await?;

        let (start, cpu) = (Instant::now(), server.cpu()?);
        pods.resync(Resync::FromServer).await?;
        list_times.push(milliseconds(start.elapsed()));
        list_costs.push(milliseconds(server.cpu()?.saturating_sub(cpu)));
    }
    report(&format!("From winning the Lease to reconciling, with {relists} relists"), "ms", times);
    report("  the server's CPU meanwhile", "ms", costs);
    report("A relist of the same pods", "ms", list_times);
    report("  the server's CPU meanwhile", "ms", list_costs);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Changed,
    Unchanged,
    DeletedAtOnce,
    HiddenBySelector,
    OtherShard,
    OtherCluster,
    UnwatchedType,
    UnknownNamed,
    UnknownGenerated,
}

/// The time from the end of a write to the next reconcile of its key, which is due at once.
async fn holds(factory: &Factory, elsewhere: &Factory, rounds: u64) -> Result<()> {
    use Case::*;
    let other_shard = Shard::by_namespace(0, 2)?.contains(&Header::new("default/a")).into();
    for case in [
        Changed,
        Unchanged,
        DeletedAtOnce,
        HiddenBySelector,
        OtherShard,
        OtherCluster,
        UnwatchedType,
        UnknownNamed,
        UnknownGenerated,
    ] {
        let input: Informer<Value> = match case {
            HiddenBySelector => factory.informer(maps().labels("shown=yes")),
            OtherShard => factory.informer(maps().shard(other_shard, 2)?),
            OtherCluster => elsewhere.informer(maps()),
            UnwatchedType => factory.informer(Resource::new("v1", "secrets")),
            _ => factory.informer(maps()),
        };
        let (sender, mut moments) = mpsc::unbounded_channel();
        let reconcile = move |key: Key, writer: Arc<Writer<Value>>| {
            let sender = sender.clone();
            async move {
                let started = Instant::now();
                write(case, &key, &writer).await?;
                _ = sender.send((started, Instant::now()));
                Ok::<_, Error>(Action::RequeueAfter(Duration::ZERO))
            }
        };
        let primary = factory.informer(Resource::<Value>::new("v1", "limitranges"));
        let builder =
            Controller::builder(factory, &primary).reads(&input).drain_timeout(Duration::ZERO);
        let controller = builder.spawn(reconcile, Arc::new(factory.writer(maps(), "bench")));
        controller.reconcile("default/held");
        let (mut times, mut ended) =
            (Vec::new(), moments.recv().await.context("it has stopped")?.1);
        for _ in 0..rounds {
            let (started, next_ended) = moments.recv().await.context("it has stopped")?;
            times.push(milliseconds(started - std::mem::replace(&mut ended, next_ended)));
        }
        controller.shutdown().await?;
        report(
            &format!("A hold for {case:?}, with {} relists", input.status().relists()),
            "ms",
            times,
        );
    }
    Ok(())
}

async fn write(case: Case, key: &Key, writer: &Writer<Value>) -> Result<(), Error> {
    let value = if case == Case::Unchanged { 0 } else { fastrand::u64(..) };
    let map = json!({"metadata": {"generateName": "held-"}, "data": {"v": value.to_string()}});
    // The writer gives up before any answer can come.
    let impatient = writer.clone().timeout(Duration::from_micros(1));
    match case {
        Case::UnknownNamed => _ = impatient.apply(key, &map, OnConflict::Force).await,
        Case::UnknownGenerated => _ = impatient.create("default/", &map).await,
        _ => _ = writer.apply(key, &map, OnConflict::Force).await?,
    }
    if case == Case::DeletedAtOnce {
        // Another task stands for another program.
        let (writer, key) = (writer.clone(), key.clone());
        _ = tokio::spawn(async move { writer.delete(key, DeleteOptions::new()).await }).await;
    }
    Ok(())
}

/// Each of 100 keys writes its own object, whose event makes the key due again.
async fn throughput(factory: &Factory, rounds: u64) -> Result<()> {
    const TIME: Duration = Duration::from_secs(3);
    let reconcile = async |key: Key, context: Arc<(Writer<Value>, AtomicU64)>| {
        let count = context.1.fetch_add(1, Relaxed).to_string();
        let map = json!({"metadata": {"labels": {"busy": "yes"}}, "data": {"v": count}});
        context.0.apply(key, &map, OnConflict::Force).await.map(|_| Action::Done)
    };
    let primary = factory.informer(maps().labels("busy=yes"));
    let context = Arc::new((factory.writer(maps(), "bench"), AtomicU64::new(0)));
    let mut rates = [Vec::new(), Vec::new()];
    for waits in (0..rounds).flat_map(|round| [round % 2 == 0, round % 2 == 1]) {
        let builder = Controller::builder(factory, &primary).wait_for_own_writes(waits);
        let controller = builder.spawn(reconcile, context.clone());
        (0..100).for_each(|number| controller.reconcile(format!("default/busy-{number}")));
        sleep(TIME).await;
        rates[usize::from(waits)]
            .push(controller.status().reconciles() as f64 / TIME.as_secs_f64());
        controller.shutdown().await?;
    }
    let [without, with] = rates;
    report("Reconciles that each write, with holds", "a second", with);
    report("Reconciles that each write, without holds", "a second", without);
    Ok(())
}
