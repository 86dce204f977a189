//! Prints a Deployment's replica changes: `cargo run --example replicas -- NAMESPACE NAME`.

use informer_http::{Error, builtin};
use k8s_openapi::api::apps::v1::Deployment;

fn replicas(deployment: &Deployment) -> i32 {
    deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let namespace = std::env::args().nth(1).unwrap_or("default".into());
    let name = std::env::args().nth(2).unwrap_or("web".into());

    let factory = informer_http::connect().await?;
    let web = factory.informer(builtin!(Deployment).namespace(namespace).name(&name));
    web.subscribe().changes_of(|web| replicas(web)).on_modified(|old, new| {
        println!("{}: {} -> {}", new.key(), replicas(old), replicas(new));
    });
    web.on_added(|web| println!("{}: {}", web.key(), replicas(web)));
    web.on_error(|error| eprintln!("{error}"));
    web.synced().await?;
    std::future::pending().await
}
