//! Runs us and the peers against one real server. See `docs/performance.md` for the method.

mod chart;
mod controllers;
mod link;
mod peers;
mod report;
mod restarts;
mod server;
mod shards;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use informer_bench::peer::BATCH;
use informer_bench::pods::Pods;
use tokio::time::sleep;

use crate::link::Link;
use crate::peers::{Peer, Running};
use crate::report::{Measure, Samples};
use crate::server::Server;

const USAGE: &str = "options: --pods N, --deployments N, --custom, --rounds N, --idle SECONDS, \
    --sync-only, --link MBIT,MS, --only TEXT[,TEXT], --also 'MODE OPTION...', --chart FILE, \
    --controllers, --shards, --restarts";

#[derive(Default)]
struct Options {
    count: u64,
    deployments: Option<u64>,
    /// The objects are custom resources with the content of pods.
    custom: bool,
    rounds: u64,
    idle: u64,
    sync_only: bool,
    /// Measures a controller, and compares nothing.
    controllers: bool,
    shards: bool,
    restarts: bool,
    link: Option<Link>,
    only: String,
    /// The arguments of `peer-informer` for each extra row.
    also: Vec<String>,
    chart: Option<String>,
}

fn options() -> Result<Options> {
    let mut options = Options { count: 10_000, rounds: 5, idle: 150, ..Options::default() };
    let mut args = std::env::args().skip(1);
    while let Some(option) = args.next() {
        let mut value = || args.next().context(USAGE);
        match &*option {
            "--pods" => options.count = value()?.parse::<u64>()?.max(1),
            "--deployments" => options.deployments = Some(value()?.parse::<u64>()?.max(1)),
            "--custom" => options.custom = true,
            "--rounds" => options.rounds = value()?.parse()?,
            "--idle" => options.idle = value()?.parse()?,
            "--sync-only" => options.sync_only = true,
            "--controllers" => options.controllers = true,
            "--shards" => options.shards = true,
            "--restarts" => options.restarts = true,
            "--link" => options.link = Some(Link::parse(&value()?).context(USAGE)?),
            "--only" => options.only = value()?,
            "--also" => options.also.push(value()?),
            "--chart" => options.chart = Some(value()?),
            _ => bail!(USAGE),
        }
    }
    Ok(options)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if std::env::args().nth(1).is_some_and(|first| first == "--replica") {
        return shards::replica(std::env::args().nth(2)).await;
    }
    let options = options()?;
    let Options { count, rounds, .. } = options;
    let mut peers = peers::all(options.custom)?;
    peers.retain(|peer| options.only.split(',').any(|text| peer.name.contains(text)));
    for arguments in &options.also {
        peers.push(Peer::ours(&format!("informer {arguments}"), arguments)?);
    }
    let mut results: Vec<(&str, Samples)> =
        peers.iter().map(|peer| (&*peer.name, Samples::default())).collect();

    eprintln!("Seeding {count} objects.");
    let pods = Pods { deployments: options.deployments.unwrap_or(count.div_ceil(50)) };
    let mut server = Server::seeded(pods, count, options.custom).await?;
    let kubeconfig = server.kubeconfig(options.link)?;
    if options.shards {
        return shards::measure(&kubeconfig).await;
    }
    if options.restarts {
        return restarts::measure(&mut server, &kubeconfig, count, rounds).await;
    }
    if options.controllers {
        return controllers::measure(&server, &kubeconfig, rounds).await;
    }

    let mut running = Vec::new();
    for round in 1..=rounds {
        eprintln!("Syncing each program, round {round} of {rounds}.");
        for (peer, (_, samples)) in peers.iter().zip(&mut results) {
            server.collect_garbage().await?;
            let (allocated, cpu, start) =
                (server.allocated().await?, server.cpu()?, Instant::now());
            let program = peer.synced(&kubeconfig, count).await?;
            samples.push(Measure::SyncTime, milliseconds(start.elapsed()));
            samples.push(Measure::SyncCpu, milliseconds(program.meter.cpu()?));
            samples.push(Measure::ServerCpu, milliseconds(server.cpu()?.saturating_sub(cpu)));
            samples.push(Measure::ServerAllocation, server.allocated().await? - allocated);
            running.extend((round == rounds && !options.sync_only).then_some(program));
        }
    }
    if !options.sync_only {
        follow(&mut server, running, &mut results, &options).await?;
    }
    report::print(&results);
    options.chart.map_or(Ok(()), |path| {
        std::fs::write(&path, chart::chart(&results)).with_context(|| format!("writing {path}"))
    })
}

/// Measures the synced programs while they idle, hear changes and relist.
async fn follow(
    server: &mut Server,
    mut running: Vec<Running>,
    results: &mut [(&str, Samples)],
    &Options { idle, rounds, .. }: &Options,
) -> Result<()> {
    eprintln!("Idling for {idle} s, so that Go's collector gives memory back.");
    sleep(Duration::from_secs(idle)).await;
    for (program, (_, samples)) in running.iter().zip(&mut *results) {
        samples.push(Measure::SteadyMemory, program.meter.rss()?);
    }

    for round in 1..=rounds {
        eprintln!("Sending {BATCH} changes to all at once, round {round} of {rounds}.");
        let before: Vec<_> =
            running.iter().map(|program| program.meter.cpu()).collect::<Result<_>>()?;
        server.patch(BATCH).await?;
        for ((program, before), (_, samples)) in running.iter_mut().zip(before).zip(&mut *results) {
            program.heard(round * BATCH).await?;
            let cpu = program.meter.cpu()?.saturating_sub(before);
            samples.push(Measure::EventCpu, milliseconds(cpu) * 1e3 / BATCH as f64);
        }
    }

    eprintln!("Expiring every version, and letting one program at a time relist.");
    for program in &running {
        program.signal("STOP").await?;
    }
    server.expire().await?;
    for (mut program, (_, samples)) in running.into_iter().zip(results) {
        program.signal("CONT").await?;
        program.relisted().await?;
        sleep(Duration::from_secs(2)).await;
        samples.push(Measure::PeakMemory, program.meter.peak()?);
    }
    Ok(())
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
