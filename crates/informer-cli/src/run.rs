//! The main loop: connects, then prints what each cluster reports.

use std::sync::Arc;
use std::time::Duration;

use informer_http::{Cause, Error, ErrorKind, Event, Resync};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use crate::args::Args;
use crate::follow::Message;
use crate::health::{Health, is_skipped_object};
use crate::output::Printer;
use crate::{Failure, console, contexts};

/// How often progress and recovery are checked, until the first sync and during a failure.
const TICK: Duration = Duration::from_millis(250);
/// The most messages that wait to be printed. Further changes wait in the informers, which merge
/// them if their backlog grows too long.
const QUEUE: usize = 64;
/// Rows of a first list that are held back to be aligned are printed after a pause of this length.
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) async fn run(args: Args, mut resync: mpsc::Receiver<()>) -> Result<(), Failure> {
    let (args, (sender, mut messages)) = (Arc::new(args), mpsc::channel(QUEUE));
    contexts::start(&args, sender).await?;
    let (mut printer, mut health) = (Printer::new(&args), Health::new(args.verbose > 0));
    let mut ticks = interval_at(Instant::now() + 2 * TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut skipped, mut unmet, mut done) = (0, Vec::new(), 0);
    loop {
        let message = tokio::select! {
            message = messages.recv() => message,
            () = sleep(PAUSE), if printer.holds_rows() => {
                printer.flush()?;
                continue;
            }
            _ = ticks.tick(), if health.needs_checking() => {
                health.check();
                continue;
            }
            Some(()) = resync.recv() => {
                let informers = health.clusters().flat_map(|cluster| cluster.factory.informers());
                informers.for_each(|informer| drop(informer.resync(Resync::FromServer)));
                continue;
            }
        };
        if !matches!(&message, Some(Message::Event(_, _, event)) if event.object().is_some()) {
            printer.flush()?;
        }
        match message {
            None if args.exits() && done < health.clusters().count() => {
                return Err(Error::new(ErrorKind::Panicked, "a cluster's task has failed").into());
            }
            None if args.until.is_some() => return Ok(conclude(&args, &unmet)?),
            None if skipped + printer.unreadable == 0 => return Ok(()),
            None => {
                let skipped = skipped + printer.unreadable;
                let message = format!("the output lacks {skipped} objects that could not be read");
                return Err(Error::new(ErrorKind::Undecodable, message).into());
            }
            Some(Message::Joined(cluster)) => health.add(cluster),
            Some(Message::Left(cluster)) => health.remove(&cluster),
            Some(Message::Unmet(lines)) => unmet.extend(lines),
            Some(Message::Done) => done += 1,
            Some(Message::Fatal(error)) => return Err(error.into()),
            Some(Message::DiscoveryFailed(cluster, error)) => health.note(&cluster, &error),
            Some(Message::Event(cluster, _, Event::Error(error))) => {
                skipped += usize::from(is_skipped_object(&error));
                health.note(&cluster, &error);
            }
            Some(Message::Event(_, watched, Event::Merging)) => {
                printer.expect_merged_changes();
                console::note(format!(
                    "the output is read too slowly: changes to {} are merged per object",
                    watched.resource
                ));
            }
            Some(Message::Event(cluster, watched, event)) => {
                if args.cache.is_some() && event.cause() == Some(Cause::Initial) {
                    health.note_first_objects(&cluster, &watched.resource);
                }
                printer.print(cluster.prefix(), &watched, &event)?;
            }
        }
    }
}

/// The result of `--until`, once every cluster has reported what is unmet there.
fn conclude(args: &Args, unmet: &[String]) -> Result<(), Error> {
    let condition = args.until.as_ref().map(ToString::to_string).unwrap_or_default();
    if let Some(first) = unmet.first() {
        // The error names the first reason, for a log that keeps only the last line.
        unmet
            .iter()
            .filter(|_| unmet.len() > 1)
            .for_each(|it| console::note(format!("unmet: {it}")));
        let message = format!("--until {condition} was not met within {:?}: {first}", args.timeout);
        return Err(Error::new(ErrorKind::TimedOut, message));
    }
    console::note(format!("--until {condition} is met"));
    Ok(())
}
