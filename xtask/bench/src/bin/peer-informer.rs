//! This project in the comparison: `peer-informer packed|packed-decoding|pod|slim [tuned]`.
//!
//! `tuned` is a set-up for a fast network: one thread, paged lists and no gzip.

use informer_bench::peer::{MARKER, Slim, Tally};
use informer_http::{Config, Error, Event, ListMode, Resource, Settings, builtin};
use k8s_openapi::api::core::v1::Pod;
use tokio::runtime::Builder;

fn is_tuned() -> bool {
    std::env::args().nth(2).is_some_and(|word| word == "tuned")
}

fn main() -> Result<(), Error> {
    let mut runtime =
        if is_tuned() { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    runtime.enable_all().build()?.block_on(run())
}

async fn run() -> Result<(), Error> {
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
    let factory = if is_tuned() {
        let paged = Settings::default().list_mode(ListMode::Paged);
        Config::infer()?.without_compression().connect().await?.settings(paged)
    } else {
        informer_http::connect().await?
    };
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
