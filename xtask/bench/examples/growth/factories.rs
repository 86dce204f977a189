//! The cases that need a factory. Every collection is empty.

use std::time::Duration;

use anyhow::{Result, ensure};
use informer_bench::memory_server::MemoryServer;
use informer_bench::pods::Pods;
use informer_http::{ApiResource, Factory, FixedResources, NamespaceSet, Resource, ResourceScope};
use serde_json::Value;

use crate::cpu_time;

fn factory() -> Factory {
    MemoryServer::new(Pods { deployments: 1 }, 0).factory()
}

fn resource(plural: &str) -> Resource<Value> {
    Resource::new("example.com/v1", plural)
}

pub(crate) async fn cluster_views(count: usize) -> Result<Duration> {
    let names: Vec<_> = (0..count).map(|number| format!("c{number}")).collect();
    let servers: Vec<_> = names.iter().map(|name| (name, factory())).collect();
    cpu_time(async {
        let fleet = Factory::from_clusters(servers)?;
        for name in &names {
            fleet.cluster(name)?.informer(resource("widgets")).synced().await?;
        }
        Ok(())
    })
    .await
}

pub(crate) async fn namespaces(count: usize) -> Result<Duration> {
    let (factory, set) = (factory(), NamespaceSet::default());
    let informer = factory.informer(resource("widgets").namespace_set(&set));
    cpu_time(async {
        ensure!((0..count).all(|number| set.insert(&format!("n{number}"))));
        Ok(informer.synced().await?)
    })
    .await
}

pub(crate) async fn informers(count: usize) -> Result<Duration> {
    let factory = factory();
    cpu_time(async {
        for number in 0..count {
            let _held_by_the_factory = factory.informer(resource(&format!("widgets{number}")));
        }
        Ok(factory.synced().await?)
    })
    .await
}

pub(crate) async fn types(count: usize) -> Result<Duration> {
    let factory = factory();
    let resources = (0..count).map(|number| {
        let (plural, kind) = (format!("widgets{number}"), format!("Widget{number}"));
        ApiResource::new("example.com/v1", &plural, &kind, ResourceScope::Namespaced)
    });
    let resources = FixedResources::new(resources);
    cpu_time(async {
        let all = factory.discovering().source(resources).spawn();
        all.on_event(drop).synced().await?;
        ensure!(all.informers().len() == count);
        Ok(())
    })
    .await
}
