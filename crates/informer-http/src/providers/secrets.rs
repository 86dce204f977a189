//! A cluster for each Secret that holds a kubeconfig.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use futures_util::FutureExt;
use informer_api::{ClusterProvider, Factory, ProvidedClusters, Resource};
use informer_core::{Error, ErrorKind, Event, Events, Informer, Object, async_trait};
use serde::Deserialize;

use super::connections::{Connections, Found};
use crate::{Config, Kubeconfig};

/// The keys of a Secret's data under which a kubeconfig is looked for, in this order.
const DATA_KEYS: [&str; 3] = ["kubeconfig", "value", "config"];
const CLUSTER_API_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// The end of an outage causes no event, so during one the status is read this often.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Secret {
    data: Option<BTreeMap<String, String>>,
}

/// The kubeconfig in base64, which is all that is kept of a Secret.
type Encoded = Option<String>;

/// Provides a cluster for each Secret that holds a kubeconfig, and follows the Secrets as they
/// change. It needs the rights to list and watch `secrets`.
///
/// The kubeconfig is under the key `kubeconfig`, `value` or `config`. It is loaded as
/// [`Kubeconfig::from_bytes`] loads one, so it may neither run a plugin nor name a local file. A
/// cluster is removed only when its Secret is deleted or stops matching, and never by an outage.
#[must_use = "a provider does nothing until a cluster set follows it"]
pub struct KubeconfigSecrets {
    factory: Factory,
    selector: String,
    is_cluster_api: bool,
    allowances: Vec<fn(Kubeconfig) -> Kubeconfig>,
    connections: Connections,
    /// It is started by the first call of `next`.
    running: Option<(Informer<Encoded>, Events<Encoded>)>,
    /// The Secret that each working cluster was last read from.
    read: HashMap<String, Object<Encoded>>,
    has_failed: bool,
}

impl KubeconfigSecrets {
    /// Follows the Secrets that match a label selector, in the namespaces of `factory`. Each cluster
    /// is named after its Secret, as `namespace/name`.
    pub fn labelled(factory: &Factory, selector: impl Into<String>) -> Self {
        let (allowances, running, read, is_cluster_api, has_failed) = Default::default();
        let (factory, selector, connections) =
            (factory.clone(), selector.into(), Connections::new());
        Self {
            factory,
            selector,
            is_cluster_api,
            allowances,
            connections,
            running,
            read,
            has_failed,
        }
    }

    /// Follows the Secrets `NAME-kubeconfig` that Cluster API makes, in the namespaces of `factory`.
    /// Each cluster is named `namespace/NAME`.
    pub fn of_cluster_api(factory: &Factory) -> Self {
        Self { is_cluster_api: true, ..Self::labelled(factory, CLUSTER_API_LABEL) }
    }

    /// See [`Kubeconfig::allow_plugins`].
    pub fn allow_plugins(mut self) -> Self {
        self.allowances.push(Kubeconfig::allow_plugins);
        self
    }

    /// See [`Kubeconfig::allow_local_files`].
    pub fn allow_local_files(mut self) -> Self {
        self.allowances.push(Kubeconfig::allow_local_files);
        self
    }

    /// Makes each cluster's factory with `connect`, in place of [`Config::connect`]. Use it to set
    /// limits, or the namespaces that are read.
    pub fn connect_with<F>(mut self, connect: impl Fn(Config) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Factory, Error>> + Send + 'static,
    {
        self.connections.connect_with(connect);
        self
    }

    /// Waits until the Secrets are known and may have changed. It fails while they cannot be read.
    async fn changed(&mut self) -> Result<Vec<Object<Encoded>>, Error> {
        let (informer, events) = self.running.get_or_insert_with(|| {
            let secrets =
                Resource::new("v1", "secrets").labels(&self.selector).transform(kubeconfig_of);
            let informer = self.factory.informer(secrets);
            let events = informer.subscribe().name("the cluster provider").events();
            (informer, events)
        });
        loop {
            tokio::select! {
                Some(event) = events.recv() => if matches!(event, Event::Bookmark { .. }) { continue },
                () = tokio::time::sleep(RECHECK_EVERY), if self.has_failed || informer.is_stopped() => {}
                else => {}
            }
            while events.recv().now_or_never().flatten().is_some() {}
            let status = informer.status();
            let is_failing = informer.is_stopped()
                || status.stale_for().is_some() && status.last_error().is_some();
            self.has_failed = is_failing;
            if is_failing {
                informer.check_ready(Duration::ZERO)?;
            }
            if status.is_synced() {
                return Ok(informer.store().list());
            }
        }
    }

    fn name_of(&self, secret: &Object<Encoded>) -> Option<String> {
        let key = secret.key();
        let name = match self.is_cluster_api {
            // A cluster's other Secrets, such as its CA, have the same label.
            true => key
                .name()
                .strip_suffix("-kubeconfig")
                .filter(|name| secret.header().label(CLUSTER_API_LABEL) == Some(name))?,
            false => key.name(),
        };
        // On a factory of several servers, a key has a `|`, which a cluster's name may not.
        Some(key.with_name(name).as_str().replace('|', "/"))
    }

    fn find(&self, name: &str, secret: &Object<Encoded>) -> Result<Found, Error> {
        if self.read.get(name).is_some_and(|read| Object::ptr_eq(read, secret)) {
            return Ok(Found::Unchanged);
        }
        let invalid = |why| Error::new(ErrorKind::Invalid, why);
        let encoded = Option::as_ref(secret)
            .ok_or_else(|| invalid(format!("it has none of the keys {DATA_KEYS:?}")))?;
        let bytes =
            STANDARD.decode(encoded).map_err(|_| invalid("its data is not base64".to_owned()))?;
        let loader =
            self.allowances.iter().fold(Kubeconfig::from_bytes(bytes), |it, allow| allow(it));
        self.connections.find_in(name, &loader, &loader.read(&self.connections.environment)?)
    }
}

fn kubeconfig_of(secret: Secret) -> Encoded {
    let mut data = secret.data?;
    DATA_KEYS.iter().find_map(|key| data.remove(*key))
}

#[async_trait]
impl ClusterProvider for KubeconfigSecrets {
    async fn next(&mut self) -> Result<ProvidedClusters, Error> {
        let secrets = self.changed().await?.into_iter();
        let mut secrets: HashMap<_, _> =
            secrets.filter_map(|it| Some((self.name_of(&it)?, it))).collect();
        let find = |(name, secret): (&String, &Object<Encoded>)| {
            let found = self.find(name, secret);
            (
                name.clone(),
                found.map_err(|it| it.during("load", format!("the Secret {}", secret.key()))),
            )
        };
        let found = secrets.iter().map(find).collect();
        let clusters = self.connections.update(found).await;
        secrets.retain(|name, _| clusters[name].is_ok());
        self.read = secrets;
        Ok(clusters)
    }
}

impl fmt::Debug for KubeconfigSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KubeconfigSecrets").field(&self.selector).finish()
    }
}
