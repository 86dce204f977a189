//! Builds the Deployment that a `Website` asks for, and applies it.

use std::sync::Arc;

use informer_controller::{Action, Controller, Election};
use informer_http::{
    Error, ErrorKind, Factory, Key, Lookup, Metadata, Object, OnConflict, Resource, Store, Writer,
};
use serde_json::{Value, json};

use crate::website::{MANAGER, Website, websites};

struct Context {
    websites: Store<Website>,
    deployments: Store<Metadata>,
    write_websites: Writer<Website>,
    write_deployments: Writer<Metadata>,
}

pub(crate) fn start(factory: &Factory, election: Option<Election>) -> Controller {
    // An apply needs no copy of what is there, so the metadata is all that is cached.
    let deployment = Resource::<()>::new("apps/v1", "deployments").metadata_only();
    let (sites, deployments) = (factory.informer(websites()), factory.informer(deployment.clone()));
    let context = Context {
        websites: sites.store(),
        deployments: deployments.store(),
        write_websites: factory.writer(websites(), MANAGER),
        write_deployments: factory.writer(deployment, MANAGER),
    };
    let mut builder = Controller::builder(factory, &sites).owns(&deployments);
    if let Some(election) = election {
        builder = builder.leader_election(election);
    }
    builder.spawn(reconcile, Arc::new(context))
}

async fn reconcile(key: Key, context: Arc<Context>) -> Result<Action, Error> {
    // Kubernetes' garbage collector removes the Deployment of a website that has gone.
    let Lookup::Present(site) = context.websites.lookup(&key) else { return Ok(Action::Done) };
    let header = site.header();
    if header.is_deleting() {
        return Ok(Action::Done);
    }
    let existing = context.deployments.get(&key);
    let other = existing.as_ref().and_then(|deployment| deployment.header().controller());
    if let Some(other) = other.filter(|owner| owner.kind() != "Website") {
        let message = format!("its Deployment belongs to the {} {}", other.kind(), other.name());
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }

    // An apply that changes nothing makes no event, so it is safe on every run.
    context.write_deployments.apply(&key, &deployment_for(&site)?, OnConflict::Force).await?;
    if site.status.observed_generation != header.generation() {
        // The generation is that of the spec just applied, even if the cache is behind.
        let patch = json!({
            "metadata": {"uid": header.uid()},
            "status": {"observedGeneration": header.generation()},
        });
        context.write_websites.merge_patch_status(&key, &patch).await?;
    }
    tracing::info!("reconciled {key} at generation {}", header.generation().unwrap_or(0));
    Ok(Action::Done)
}

fn deployment_for(site: &Object<Website>) -> Result<Value, Error> {
    let name = site.key().name();
    let labels = json!({"example.com/website": name});
    let owner = websites().controller_reference(site)?;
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
