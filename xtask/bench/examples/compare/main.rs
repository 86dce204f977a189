//! Runs us and the peers against one real server. See `docs/performance.md` for the method.

mod chart;
mod peers;
mod report;
mod server;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use informer_bench::peer::{BATCH, MARKER};
use informer_bench::pods::Pods;
use tokio::time::sleep;

use crate::report::Samples;
use crate::server::Server;

const USAGE: &str = "options: --pods N, --deployments N, --rounds N, --idle SECONDS, --only TEXT[,TEXT], --chart FILE";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (mut count, mut deployments, mut rounds, mut idle, mut only) =
        (10_000, None, 5, 150, String::new());
    let mut chart = None;
    let mut args = std::env::args().skip(1);
    while let Some(option) = args.next() {
        let value = args.next().context(USAGE)?;
        match &*option {
            "--pods" => count = value.parse::<u64>()?.max(1),
            "--deployments" => deployments = Some(value.parse::<u64>()?.max(1)),
            "--rounds" => rounds = value.parse()?,
            "--idle" => idle = value.parse()?,
            "--only" => only = value,
            "--chart" => chart = Some(value),
            _ => bail!(USAGE),
        }
    }
    let mut peers = peers::all()?;
    peers.retain(|peer| only.split(',').any(|text| peer.name.contains(text)));
    let mut results: Vec<(&str, Samples)> =
        peers.iter().map(|peer| (peer.name, Samples::default())).collect();

    eprintln!("Seeding {count} pods.");
    let pods = Pods { deployments: deployments.unwrap_or(count.div_ceil(50)) };
    let mut server = Server::seeded(pods, count).await?;
    let kubeconfig = server.kubeconfig()?;

    let mut running = Vec::new();
    for round in 1..=rounds {
        eprintln!("Syncing each program, round {round} of {rounds}.");
        for (peer, (_, [sync, ..])) in peers.iter().zip(&mut results) {
            let program = peer.synced(&kubeconfig, count).await?;
            sync.push(program.meter.cpu()?.as_secs_f64() * 1e3);
            running.extend((round == rounds).then_some(program));
        }
    }

    eprintln!("Idling for {idle} s, so that Go's collector gives memory back.");
    sleep(Duration::from_secs(idle)).await;
    for (program, (_, [_, _, steady, _])) in running.iter().zip(&mut results) {
        steady.push(program.meter.rss()?);
    }

    for round in 1..=rounds {
        eprintln!("Sending {BATCH} changes to all at once, round {round} of {rounds}.");
        let before: Vec<_> =
            running.iter().map(|program| program.meter.cpu()).collect::<Result<_>>()?;
        server.patch(BATCH).await?;
        for ((program, before), (_, [_, event, ..])) in
            running.iter_mut().zip(before).zip(&mut results)
        {
            program.until(&format!("events {}", round * BATCH)).await?;
            event.push(
                program.meter.cpu()?.saturating_sub(before).as_secs_f64() * 1e6 / BATCH as f64,
            );
        }
    }

    eprintln!("Expiring every version, and letting one program at a time relist.");
    for program in &running {
        program.signal("STOP").await?;
    }
    server.expire().await?;
    for (mut program, (_, [.., peak])) in running.into_iter().zip(&mut results) {
        program.meter.reset_peak()?;
        program.signal("CONT").await?;
        program.until(MARKER).await?;
        sleep(Duration::from_secs(2)).await;
        peak.push(program.meter.peak()?);
    }
    report::print(&results);
    chart.map_or(Ok(()), |path| {
        std::fs::write(&path, chart::chart(&results)).with_context(|| format!("writing {path}"))
    })
}
