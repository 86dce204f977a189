//! kube-rs in the comparison: `peer-kube default|stripped|slim|custom`.

use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::Hash;

use futures_util::StreamExt;
use informer_bench::peer::{CUSTOM_GROUP, MARKER, SlimSpec, SlimStatus, Tally};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::runtime::watcher::{Config, Event};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// kube-rs needs the metadata inside the type.
#[derive(Clone, Debug, Deserialize)]
#[expect(dead_code, reason = "only held")]
struct Slim {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    spec: SlimSpec,
    status: SlimStatus,
}

/// Keeps the least that works, which is less than our header holds: no labels and no owners.
fn slim_metadata<'de, D: serde::Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Identity {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
    }
    let Identity { name, namespace, uid, resource_version } = Identity::deserialize(from)?;
    Ok(ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() })
}

impl Resource for Slim {
    type DynamicType = ();
    type Scope = kube::core::NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Pod".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "pods".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("default") => hold::<Pod>((), |_| {}).await,
        Some("stripped") => hold::<Pod>((), |pod| pod.metadata.managed_fields = None).await,
        Some("slim") => hold::<Slim>((), |_| {}).await,
        Some("custom") => {
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(CUSTOM_GROUP, "v1", "Pod"));
            hold::<DynamicObject>(kind, |pod| pod.metadata.managed_fields = None).await
        }
        other => anyhow::bail!("unknown mode {other:?}"),
    }
}

async fn hold<K>(kind: K::DynamicType, modify: fn(&mut K)) -> anyhow::Result<()>
where
    K: Resource<DynamicType: Clone + Eq + Hash> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let pods = Api::<K>::all_with(Client::try_default().await?, &kind);
    let writer = reflector::store::Writer::new(kind);
    let store = writer.as_reader();
    let events = watcher(pods, Config::default()).default_backoff().modify(modify).reflect(writer);
    let (mut events, mut tally, mut has_marker) = (std::pin::pin!(events), Tally::default(), false);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::InitApply(pod)) => has_marker |= pod.name_any() == MARKER,
            Ok(Event::InitDone) if has_marker => println!("{MARKER}"),
            Ok(Event::InitDone) => println!("synced {}", store.len()),
            Ok(Event::Apply(_)) => tally.count(),
            _ => {}
        }
    }
    Ok(())
}
