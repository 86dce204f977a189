//! This project in the comparison: `peer-informer MODE [OPTION]...`.
//!
//! The modes are `packed`, `packed-decoding`, `pod`, `slim` and `value`. The options are `custom`,
//! `json`, `streaming`, `paged`, `cached`, `page=N`, `no-gzip`, `save=FOLDER` and `resumed`, which
//! demands a start from the saved cache with no list.

use std::time::Duration;

use informer_bench::peer::{CUSTOM_GROUP, MARKER, Slim, Tally};
use informer_disk::SaveTo;
use informer_http::{
    Config, Error, Event, ListMode, Resource, Settings, SourceStatus, WireFormat, builtin,
};
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The custom resource as a struct, which is how an operator would hold it.
#[derive(Clone, Deserialize)]
#[expect(dead_code, reason = "only held")]
struct Custom {
    metadata: ObjectMeta,
    spec: PodSpec,
    status: Option<PodStatus>,
}

fn main() -> Result<(), Error> {
    // The time of a thread that has ended is not measured, so the threads that save must not end.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.enable_all().thread_keep_alive(Duration::from_secs(3600)).build()?.block_on(run())
}

async fn run() -> Result<(), Error> {
    match std::env::args().nth(1).as_deref() {
        Some("packed") => hold(pods::<Pod>().packed(), |_| {}).await,
        Some("packed-decoding") => {
            hold(builtin!(Pod).packed(), |pod| drop(std::hint::black_box(pod.decode().unwrap())))
                .await
        }
        Some("pod") if has("custom") => hold(pods::<Custom>().shrink_to_fit(), |_| {}).await,
        Some("pod") => hold(builtin!(Pod), |_| {}).await,
        Some("slim") => hold(pods::<Slim>(), |_| {}).await,
        Some("value") => hold(pods::<serde_json::Value>(), |_| {}).await,
        other => panic!("unknown mode {other:?}"),
    }
}

fn has(option: &str) -> bool {
    std::env::args().any(|word| word == option)
}

fn pods<T: DeserializeOwned + 'static>() -> Resource<T> {
    let group = if has("custom") { format!("{CUSTOM_GROUP}/") } else { String::new() };
    Resource::new(&format!("{group}v1"), "pods")
}

fn setting(settings: Settings, option: String) -> Settings {
    match (&*option, option.strip_prefix("page=").map(str::parse)) {
        ("json", _) => settings.force_json(true),
        ("streaming", _) => settings.list_mode(ListMode::Streaming),
        ("paged", _) => settings.list_mode(ListMode::Paged),
        ("cached", _) => settings.list_mode(ListMode::Cached),
        (_, Some(Ok(size))) => settings.page_size(size),
        ("custom" | "no-gzip" | "resumed", _) => settings,
        _ if option.starts_with("save=") => settings,
        _ => panic!("unknown option {option:?}"),
    }
}

/// Ends the process if the sync has not gone as the options say, since its figures would then be
/// of something else.
fn check_sync(source: &SourceStatus) {
    let format = if has("json") || has("custom") { WireFormat::Json } else { WireFormat::Protobuf };
    let has_resumed = source.saved_age_at_start().is_some() && source.listed() == 0;
    if source.format() != Some(format) || has("resumed") && !has_resumed {
        eprintln!("peer-informer has not synced as its options say: {source:?}");
        std::process::exit(1);
    }
}

async fn hold<T: Send + Sync + 'static>(
    resource: Resource<T>,
    look_at: fn(&T),
) -> Result<(), Error> {
    let mut config = Config::infer()?;
    if has("no-gzip") {
        config = config.without_compression();
    }
    let settings = std::env::args().skip(2).fold(Settings::default(), setting);
    let folder = std::env::args().find_map(|word| Some(word.strip_prefix("save=")?.to_owned()));
    let factory = folder.into_iter().fold(config.connect().await?, SaveTo::save_to);
    let pods = factory.settings(settings).informer(resource);
    let (informer, store, mut tally) = (pods.clone(), pods.store(), Tally::default());
    pods.readable().await?;
    println!("readable {}", store.len());
    pods.on_event(move |event| {
        event.object().inspect(|pod| look_at(pod));
        match event {
            Event::Synced => {
                informer.status().sources().iter().for_each(check_sync);
                println!("synced {}", store.len());
            }
            Event::Added { object, .. } if object.key().name() == MARKER => println!("{MARKER}"),
            Event::Modified { .. } => tally.count(),
            _ => {}
        }
    });
    pods.stopped().await;
    Ok(())
}
