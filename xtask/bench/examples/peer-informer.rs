//! This project in the comparison: `peer-informer packed|packed-decoding|pod|slim [paged]`.
//!
//! `paged` asks for paged lists in place of a streaming one.

use informer_bench::peer::{MARKER, Slim, Tally};
use informer_http::{Error, Event, ListMode, Resource, Settings, builtin};
use k8s_openapi::api::core::v1::Pod;

#[tokio::main]
async fn main() -> Result<(), Error> {
    match std::env::args().nth(1).as_deref() {
        Some("packed") => hold(builtin!(Pod).packed(), |_| {}).await,
        Some("packed-decoding") => {
            hold(builtin!(Pod).packed(), |pod| drop(std::hint::black_box(pod.decode().unwrap())))
                .await
        }
        Some("pod") => hold(builtin!(Pod), |_| {}).await,
        Some("slim") => hold(Resource::<Slim>::new("v1", "pods"), |_| {}).await,
        other => panic!("unknown mode {other:?}"),
    }
}

async fn hold<T: Send + Sync + 'static>(
    resource: Resource<T>,
    look_at: fn(&T),
) -> Result<(), Error> {
    let mut factory = informer_http::connect().await?;
    if std::env::args().nth(2).is_some_and(|word| word == "paged") {
        factory = factory.settings(Settings::default().list_mode(ListMode::Paged));
    }
    let pods = factory.informer(resource);
    let (store, mut tally) = (pods.store(), Tally::default());
    pods.on_event(move |event| {
        event.object().inspect(|pod| look_at(pod));
        match event {
            Event::Synced => println!("synced {}", store.len()),
            Event::Added { object, .. } if object.key().name() == MARKER => println!("{MARKER}"),
            Event::Modified { .. } => tally.count(),
            _ => {}
        }
    });
    pods.stopped().await;
    Ok(())
}
