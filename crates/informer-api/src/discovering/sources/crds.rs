//! The resources that CustomResourceDefinitions define.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use informer_core::{Error, Event, Events, Informer, Lookup, Unknown};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ResourceSource;
use crate::starter::Starter;
use crate::{ApiResource, Catalog, Resource, ResourceScope};

/// The served versions of every established CRD. It runs an informer of its own, so it needs
/// permission to list and watch CRDs. It lists no built-in resource. Dropping it ends its watch.
#[derive(Debug)]
pub struct CrdResources {
    informer: Informer<Vec<ApiResource>>,
    events: Events<Vec<ApiResource>>,
    /// True if the last call of `error` reported a failed request. No event marks the recovery from
    /// that, so `changed` must then watch the status too.
    was_failing: AtomicBool,
}

impl CrdResources {
    pub(crate) fn start(starter: &Starter) -> Self {
        let informer = starter.start_unfiltered(&definitions().transform(Definition::resources));
        let events = informer.subscribe().name("the CRD source").events();
        Self { informer, events, was_failing: false.into() }
    }
}

pub(super) fn definitions<T: DeserializeOwned + 'static>() -> Resource<T> {
    Resource::new("apiextensions.k8s.io/v1", "customresourcedefinitions").cluster_scoped()
}

#[async_trait]
impl ResourceSource for CrdResources {
    fn catalog(&self) -> Catalog {
        self.informer.store().snapshot().iter().flat_map(|crd| crd.iter().cloned()).collect()
    }

    fn is_ready(&self) -> bool {
        self.informer.is_synced()
    }

    fn error(&self) -> Option<Error> {
        let status = self.informer.status();
        let failure = status.stale_for().and(status.last_error()).cloned();
        self.was_failing.store(failure.is_some(), Ordering::Relaxed);
        failure.or_else(|| match self.informer.store().lookup(status.undecodable().first()?) {
            Lookup::Unknown(Unknown::Undecodable(error)) => Some(error),
            _ => None,
        })
    }

    async fn changed(&mut self) {
        loop {
            let recovery = self.informer.wait_for_status(|status| status.stale_for().is_none());
            let event = tokio::select! {
                biased;
                event = self.events.recv() => event,
                Ok(_) = recovery, if *self.was_failing.get_mut() => return,
            };
            match event {
                Some(Event::Bookmark { .. }) => {}
                // The store already includes the changes of the queued events, so drop those.
                Some(_) => return drop(self.events.drain()),
                None => pending().await,
            }
        }
    }
}

/// A CRD without its schemas, which are most of it.
#[derive(Deserialize)]
struct Definition {
    spec: Spec,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    scope: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names {
    plural: String,
    singular: String,
    kind: String,
    short_names: Option<Vec<String>>,
    categories: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    conditions: Option<Vec<Condition>>,
    accepted_names: Option<Names>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Definition {
    fn resources(self) -> Vec<ApiResource> {
        let (spec, status) = (self.spec, self.status.unwrap_or_default());
        let mut conditions = status.conditions.iter().flatten();
        if !conditions.any(|each| each.r#type == "Established" && each.status == "True") {
            return Vec::new();
        }
        // Prefer the accepted names: a name in the spec that clashes with another CRD's is not
        // served.
        let accepted = status.accepted_names.filter(|names| !names.plural.is_empty());
        let names = accepted.unwrap_or(spec.names);
        let scope = match &*spec.scope {
            "Cluster" => ResourceScope::Cluster,
            _ => ResourceScope::Namespaced,
        };
        let served = spec.versions.iter().filter(|version| version.served);
        let resources = served.map(|version| {
            let api_version = format!("{}/{}", spec.group, version.name);
            ApiResource::new(&api_version, &names.plural, &names.kind, scope)
                .with_singular(&names.singular)
                .with_short_names(names.short_names.iter().flatten())
                .with_categories(names.categories.iter().flatten())
        });
        resources.collect()
    }
}
