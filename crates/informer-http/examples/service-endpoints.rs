//! Joins Services to the Pods that their selectors match.
//!
//! `cargo run --example service-endpoints` prints `NAMESPACE/NAME ip,ip` for each Service of the
//! cluster, and again whenever that line changes. A Service with no addresses is its name alone. A
//! deleted Service is reported on standard error.

use std::collections::BTreeSet;

use informer_http::{Error, Event, Informer, Selector, builtin};
use k8s_openapi::api::core::v1::{Pod, Service};

/// The addresses of each Service's pods, in order and with commas between them.
fn endpoints(services: &Informer<Service>, pods: &Informer<Pod>) -> Informer<String> {
    services.derive("endpoints", pods, |service, pods| {
        // A Service with no selector selects no pod, whereas an empty `Selector` would select all.
        let labels = service.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        let labels = labels.filter(|labels| !labels.is_empty());
        let selector = labels.and_then(|labels| Selector::from_labels(labels).ok());
        let pods = selector.map(|selector| pods.matching_in(&service.key().scope(), &selector));
        let ips = pods.iter().flatten().filter_map(|pod| pod.status.as_ref()?.pod_ip.as_deref());
        let ips: BTreeSet<&str> = ips.filter(|ip| !ip.is_empty()).collect();
        [(service.key().clone(), Vec::from_iter(ips).join(","))]
    })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let factory = informer_http::connect().await?;
    let endpoints =
        endpoints(&factory.informer(builtin!(Service)), &factory.informer(builtin!(Pod)));
    let mut events = endpoints.events();
    endpoints.synced().await?;
    while let Some(event) = events.recv().await {
        match event {
            Event::Added { object: ips, .. } | Event::Modified { new: ips, .. } => {
                println!("{}", format!("{} {}", ips.key(), *ips).trim_end());
            }
            Event::Deleted { last, .. } => eprintln!("{} is deleted", last.key()),
            _ => {}
        }
    }
    Ok(())
}
