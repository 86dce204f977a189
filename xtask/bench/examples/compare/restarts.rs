//! What a saved cache gains at a restart, and what saving costs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use informer_bench::peer::BATCH;
use tokio::time::sleep;

use crate::peers::{Peer, Running};
use crate::server::Server;

const MODES: [&str; 3] = ["packed", "slim", "pod"];
const MIB: f64 = 1048576.0;

pub(crate) async fn measure(
    server: &mut Server,
    kubeconfig: &Path,
    count: u64,
    rounds: u64,
) -> Result<()> {
    // A source resumes only if the server's history has its last change.
    server.patch(1).await?;
    let mut running = Vec::new();
    for mode in MODES {
        let folder = kubeconfig.with_file_name(mode);
        let cold = Peer::ours(mode, mode)?;
        let saving = format!("{mode} save={}", folder.display());
        let resuming = Peer::ours(mode, &format!("{saving} resumed"))?;
        let first = Peer::ours(mode, &saving)?.synced(kubeconfig, count).await?;
        while size_of_files(&folder) == 0 {
            sleep(Duration::from_millis(100)).await;
        }
        println!("{mode}: {:.1} MiB on disk", size_of_files(&folder) as f64 / MIB);
        let plain = starts(server, "a cold start", &cold, kubeconfig, count, rounds).await?;
        let warm = starts(server, "a restart", &resuming, kubeconfig, count, rounds).await?;
        println!("  after a restart: peak {:.1} MiB", warm.meter.peak()?);
        running.push([plain, first]);
    }

    let read = |running: &[[Running; 2]]| -> Result<Vec<(Duration, u64)>> {
        running.iter().flatten().map(|it| Ok((it.meter.cpu()?, it.meter.written()?))).collect()
    };
    let (before, start, events) = (read(&running)?, Instant::now(), 4 * rounds * BATCH);
    for heard in (1..=4 * rounds).map(|batches| batches * BATCH) {
        server.patch(BATCH).await?;
        for program in running.iter_mut().flatten() {
            program.heard(heard).await?;
        }
    }
    let (after, seconds) = (read(&running)?, start.elapsed().as_secs_f64());
    println!("{events} events, {:.0} a second", events as f64 / seconds);
    for (number, program) in running.iter().flatten().enumerate() {
        let cpu = (after[number].0 - before[number].0).as_secs_f64() * 1e6 / events as f64;
        let written = (after[number].1 - before[number].1) as f64 / MIB * 3600.0 / seconds;
        let (mode, saves) = (MODES[number / 2], ["not saved", "saved"][number % 2]);
        let peak = program.meter.peak()?;
        println!(
            "  {mode}, {saves}: {cpu:.0} µs an event, peak {peak:.1} MiB, {written:.0} MiB written an hour"
        );
    }
    Ok(())
}

/// Starts a program several times, prints the medians, and returns the last one.
async fn starts(
    server: &Server,
    what: &str,
    peer: &Peer,
    kubeconfig: &Path,
    count: u64,
    rounds: u64,
) -> Result<Running> {
    let mut samples: [Vec<Duration>; 3] = Default::default();
    loop {
        server.collect_garbage().await?;
        let (cpu, start) = (server.cpu()?, Instant::now());
        let mut program = peer.start(kubeconfig)?;
        program.until(|line| line == format!("readable {count}")).await?;
        samples[0].push(start.elapsed());
        program.until(|line| line == format!("synced {count}")).await?;
        samples[1].push(start.elapsed());
        samples[2].push(server.cpu()?.saturating_sub(cpu));
        if samples[0].len() as u64 >= rounds {
            let [readable, synced, cpu] = samples.map(|mut times| {
                times.sort();
                let [median, least, most] =
                    [times.len() / 2, 0, times.len() - 1].map(|at| times[at].as_millis());
                format!("{median} ms ({least} to {most})")
            });
            println!(
                "  {what}: readable after {readable}, synced after {synced}, server CPU {cpu}"
            );
            return Ok(program);
        }
    }
}

fn size_of_files(folder: &Path) -> u64 {
    let files = std::fs::read_dir(folder.join("informer-cache")).into_iter().flatten().flatten();
    let saved = files.filter(|file| file.path().extension().is_some());
    saved.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}
