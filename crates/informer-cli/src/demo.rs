//! `--demo`: runs a real informer against the in-memory cluster, and injects faults.

use std::time::Duration;

use informer_fake::{
    ApiResource, Error, ErrorKind, Event, Events, FakeCluster, Fault, Resource, ResourceScope,
    Resync, Settings, Value, json,
};
use tokio::time::sleep;

use crate::args::Args;
use crate::output::Printer;
use crate::watched::{Held, Watched};
use crate::{Failure, console};

const RESOURCE: &str = "deployments.apps";
/// The pause after each step, so that a person can follow the output.
const PAUSE: Duration = Duration::from_millis(500);

struct Demo {
    cluster: FakeCluster,
    events: Events<Held>,
    printer: Printer,
    watched: Watched,
}

impl Demo {
    /// Runs one step and prints its events. The caption goes to standard error, so that `-o json`
    /// stays valid JSON.
    async fn step(&mut self, caption: &str, act: impl FnOnce(&FakeCluster)) -> Result<(), Failure> {
        console::note(format!("# {caption}"));
        act(&self.cluster);
        self.cluster.settle().await;
        let mut last_error = None;
        for event in self.events.drain() {
            match event {
                Event::Error(error) if last_error.replace(error.kind()) != Some(error.kind()) => {
                    console::note(format!("  {error}"));
                }
                event => self.printer.print(None, &self.watched, &event)?,
            }
        }
        self.printer.flush()?;
        sleep(PAUSE).await;
        Ok(())
    }
}

fn deploy(cluster: &FakeCluster, name: &str, replicas: u32) {
    let metadata = json!({"namespace": "shop", "name": name});
    cluster.put(json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": metadata, "spec": {"replicas": replicas},
    }));
}

pub(crate) async fn run(args: &Args) -> Result<(), Failure> {
    let cluster = FakeCluster::new();
    for name in ["cart", "mail", "web"] {
        deploy(&cluster, name, 2);
    }
    let settings =
        Settings::default().backoff(Duration::from_millis(100), Duration::from_millis(400));
    let api = ApiResource::new("apps/v1", "deployments", "Deployment", ResourceScope::Namespaced);
    let informer =
        cluster.factory().settings(settings).informer(Resource::<Value>::from(&api).packed());
    let (printer, watched) = (Printer::new(args), Watched::new(api, false));
    let mut demo = Demo { cluster, events: informer.events(), printer, watched };

    demo.step("An in-memory cluster has three Deployments.", |_| {}).await?;
    demo.step("They change, and the watch reports it.", |cluster| {
        deploy(cluster, "web", 3);
        deploy(cluster, "auth", 1);
    })
    .await?;
    demo.step(
        "The connection drops. The watch resumes where it was, and misses nothing.",
        |cluster| {
            cluster.drop_watches();
            deploy(cluster, "web", 5);
        },
    )
    .await?;
    demo.step(
        "An outage: mail is deleted, cart is made anew, and our version expires.",
        |cluster| {
            cluster.fail(Fault::unreachable().times(1));
            cluster.drop_watches();
            cluster.delete(RESOURCE, "shop/mail");
            cluster.delete(RESOURCE, "shop/cart");
            deploy(cluster, "cart", 1);
            deploy(cluster, "auth", 4);
            cluster.expire_history();
        },
    )
    .await?;
    informer.resync(Resync::FromServer).await?;
    demo.step("A resync from the server finds no difference, and replays the cache.", |_| {})
        .await?;

    let (store, cluster) = (informer.store(), demo.cluster);
    let cached: Vec<Value> =
        store.list().iter().map(|object| object.decode()).collect::<Result<_, _>>()?;
    let stored = cluster.keys(RESOURCE).into_iter().filter_map(|key| cluster.get(RESOURCE, key));
    if !stored.eq(cached) {
        return Err(Error::new(ErrorKind::Conflict, "the cache differs from the cluster").into());
    }
    console::note(format!("# The cache equals the cluster: {} objects.", store.len()));
    Ok(())
}
