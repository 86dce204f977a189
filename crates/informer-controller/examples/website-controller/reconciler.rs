//! Applies the Deployment that a `Website` asks for, and reports how that went.

use std::sync::Arc;

use informer_controller::{Action, Condition, Controller, EventRecorder, Manager};
use informer_http::{
    Error, ErrorKind, Key, Lookup, Metadata, Object, OnConflict, Resource, Store, Writer,
};
use serde_json::{Value, json};

use crate::website::{MANAGER, Website, websites};

struct Context {
    websites: Store<Website>,
    deployments: Store<Metadata>,
    write_websites: Writer<Website>,
    write_deployments: Writer<Metadata>,
    events: EventRecorder,
}

pub(crate) fn start(manager: &Manager) -> Result<Controller, Error> {
    let factory = manager.factory();
    // An apply needs no copy of what is there, so the metadata is all that is cached.
    let deployment = Resource::<()>::new("apps/v1", "deployments").metadata_only();
    let (sites, deployments) = match manager.shard_group() {
        Some(group) => (group.share_of(websites()), group.owned_share_of(deployment.clone())),
        None => (websites(), deployment.clone()),
    };
    let (sites, deployments) = (factory.informer(sites), factory.informer(deployments));
    let context = Context {
        websites: sites.store(),
        deployments: deployments.store(),
        write_websites: factory.writer(websites(), MANAGER),
        write_deployments: factory.writer(deployment, MANAGER),
        events: manager.event_recorder(websites(), MANAGER)?,
    };
    Ok(manager.controller(&sites).owns(&deployments).spawn(reconcile, Arc::new(context)))
}

async fn reconcile(key: Key, context: Arc<Context>) -> Result<Action, Error> {
    // Kubernetes' garbage collector removes the Deployment of a website that has gone.
    let Lookup::Present(site) = context.websites.lookup(&key) else { return Ok(Action::Done) };
    if site.header().is_deleting() {
        return Ok(Action::Done);
    }
    let (applied, mut status) = (apply(&site, &context).await, site.status.clone());
    let ready = match &applied {
        Ok(()) => {
            // The generation is that of the spec just applied, even if the cache is behind.
            status.observed_generation = site.header().generation();
            Condition::new("Ready", true, "Applied").with_message("its Deployment is up to date")
        }
        Err(error) => {
            context.events.warning(&site, "NotApplied", error.to_string());
            Condition::new("Ready", false, "NotApplied").with_message(error.to_string())
        }
    };
    let has_changed = ready.set_in(&mut status.conditions, &site)?;
    let written = context.write_websites.set_status(&site, &status).await;
    applied.and(written)?;
    if has_changed {
        context.events.normal(&site, "Applied", format!("its Deployment runs {}", site.spec.image));
    }
    tracing::info!("reconciled {key} at generation {}", site.header().generation().unwrap_or(0));
    Ok(Action::Done)
}

async fn apply(site: &Object<Website>, context: &Context) -> Result<(), Error> {
    let existing = context.deployments.get(site.key());
    let other = existing.as_ref().and_then(|deployment| deployment.header().controller());
    if let Some(other) = other.filter(|owner| owner.kind() != "Website") {
        let message = format!("its Deployment belongs to the {} {}", other.kind(), other.name());
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }
    // An apply that changes nothing makes no event, so it is safe on every run.
    context.write_deployments.apply(site.key(), &deployment_for(site)?, OnConflict::Force).await?;
    Ok(())
}

fn deployment_for(site: &Object<Website>) -> Result<Value, Error> {
    let name = site.key().name();
    let labels = json!({"example.com/website": name});
    let owner = websites().owner_reference(site)?.controlling();
    Ok(json!({
        "kind": "Deployment",
        "metadata": {"labels": labels, "ownerReferences": [owner]},
        "spec": {
            "replicas": site.spec.replicas.unwrap_or(1),
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": site.spec.image}]},
            },
        },
    }))
}
