//! The main loop: connects, then prints what each cluster reports.

use std::sync::Arc;
use std::time::Duration;

use informer_http::{Error, ErrorKind, Event, Kubeconfig, Resync};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::args::Args;
use crate::follow::{Cluster, Message, follow};
use crate::health::{Health, is_skipped_object};
use crate::output::Printer;
use crate::{Failure, console};

/// How often progress and recovery are checked, until the first sync and during a failure.
const TICK: Duration = Duration::from_millis(250);
/// The most messages that wait to be printed. Further changes wait in the informers, which merge
/// them if their backlog grows too long.
const QUEUE: usize = 64;

pub(crate) async fn run(args: Args, mut resync: mpsc::Receiver<()>) -> Result<(), Failure> {
    let (args, clusters) = (Arc::new(args), &mut Vec::new());
    let mut contexts: Vec<Option<&str>> = args.context.iter().map(|name| Some(&**name)).collect();
    contexts.sort_unstable();
    contexts.dedup();
    for context in if contexts.is_empty() { &[None][..] } else { &contexts } {
        clusters.push(connect(&args, *context, contexts.len() > 1).await?);
    }
    let (sender, mut messages) = mpsc::channel(QUEUE);
    for cluster in clusters.iter() {
        tokio::spawn(follow(cluster.clone(), args.clone(), sender.clone()));
    }
    drop(sender);

    let (mut printer, mut health) = (Printer::new(&args), Health::new(clusters, args.verbose > 0));
    let mut ticks = interval_at(Instant::now() + 2 * TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut skipped = 0;
    loop {
        let message = tokio::select! {
            message = messages.recv() => message,
            _ = ticks.tick(), if health.needs_checking() => {
                health.check();
                continue;
            }
            Some(()) = resync.recv() => {
                let informers = clusters.iter().flat_map(|cluster| cluster.factory.informers());
                informers.for_each(|informer| drop(informer.resync(Resync::FromServer)));
                continue;
            }
        };
        match message {
            None if skipped + printer.unreadable == 0 => return Ok(()),
            None => {
                let skipped = skipped + printer.unreadable;
                let message = format!("the output lacks {skipped} objects that could not be read");
                return Err(Error::new(ErrorKind::Undecodable, message).into());
            }
            Some(Message::Fatal(error)) => return Err(error.into()),
            Some(Message::DiscoveryFailed(cluster, error)) => health.note(&cluster, &error),
            Some(Message::Event(cluster, _, Event::Error(error))) => {
                skipped += usize::from(is_skipped_object(&error));
                health.note(&cluster, &error);
            }
            Some(Message::Event(_, resource, Event::Merging)) => {
                console::note(format!(
                    "the output is read too slowly: changes to {resource} are merged per object"
                ));
            }
            Some(Message::Event(cluster, resource, event)) => {
                printer.print(cluster.prefix.as_deref(), &resource.to_string(), &event)?;
            }
        }
    }
}

/// Connects to one context. Each gets its own factory, since it has its own namespace and its own
/// API versions.
async fn connect(
    args: &Args,
    context: Option<&str>,
    prefixed: bool,
) -> Result<Arc<Cluster>, Error> {
    let kubeconfig = args.kubeconfig.iter().fold(Kubeconfig::new(), Kubeconfig::path);
    let config = context.into_iter().fold(kubeconfig, Kubeconfig::context).load()?;
    let or_default =
        |name: &str| if name.is_empty() { config.namespace() } else { name }.to_owned();
    let mut namespaces: Vec<String> = args.namespace.iter().map(|name| or_default(name)).collect();
    if namespaces.is_empty() {
        namespaces.push(or_default(""));
    }
    let mut factory = config.connect().await?;
    if !args.all_namespaces {
        factory = factory.namespaces(namespaces);
    }
    factory = factory.labels(args.selector.clone().unwrap_or_default());
    factory = factory.fields(args.field_selector.as_deref().unwrap_or_default());
    factory = factory.resync_every(args.resync.unwrap_or_default(), Resync::FromServer);
    Ok(Arc::new(Cluster { prefix: context.filter(|_| prefixed).map(str::to_owned), factory }))
}
