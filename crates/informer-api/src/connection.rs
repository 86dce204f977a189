//! One API server, and what has been learnt about it.

use std::collections::HashSet;
use std::time::Duration;

use informer_core::internal::{CollectionId, RateLimiter, outside_deadline, with_deadline};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

use crate::Collection;
use crate::client::Client;
use crate::discovery::{Discovery, Server};
use crate::saving::{self, Archive};
use crate::transport::RawRequest;

/// This many lists may start at once. Later ones start [`LIST_GAP`] apart.
const LIST_BURST: u32 = 20;
const LIST_GAP: Duration = Duration::from_millis(20);
/// How long a read waits to learn the server's version. It works without that.
const VERSION_TIMEOUT: Duration = Duration::from_secs(2);

/// What all the informers and writers of one server share.
pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) discovery: Discovery,
    /// The API groups whose server has said that it does not support streaming lists, so that no
    /// other informer has to try. The empty name means that kube-apiserver itself said so, which
    /// applies to every group.
    pub(crate) groups_without_streaming: Mutex<HashSet<String>>,
    minor_version: OnceCell<Option<u32>>,
    list_limiter: Mutex<RateLimiter>,
    /// The time from which `list_limiter` counts.
    created: Instant,
}

impl Connection {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            discovery: Discovery::new(Server { client: client.clone(), logical_cluster: None }),
            client,
            groups_without_streaming: Mutex::default(),
            minor_version: OnceCell::new(),
            list_limiter: Mutex::new(RateLimiter::new(LIST_GAP, LIST_BURST)),
            created: Instant::now(),
        }
    }

    pub(crate) fn collection_id(&self, collection: &Collection) -> CollectionId {
        // Events are served in two groups.
        let resource = match collection.resource_name() {
            name if name == "events.events.k8s.io" => "events".to_owned(),
            name => name,
        };
        let has_logical_clusters = collection.logical_cluster().is_some();
        CollectionId { connection: std::ptr::from_ref(self).addr(), has_logical_clusters, resource }
    }

    /// Saves the server's discovery in `archive`, unless it is saved somewhere already.
    pub(crate) fn save_discovery_to(&self, archive: &dyn Archive) {
        if let Some(storage) = saving::open(archive, &*self.client.transport, "discovery".into()) {
            self.discovery.save_to(storage);
        }
    }

    /// The server's discovery, or a new one for one of kcp's logical clusters.
    pub(crate) fn discovery_in(&self, logical_cluster: Option<&str>) -> Discovery {
        let Some(name) = logical_cluster else { return self.discovery.clone() };
        Discovery::new(Server { client: self.client.clone(), logical_cluster: Some(name.into()) })
    }

    /// The server's minor version (30 for Kubernetes 1.30), or `None` if it cannot be read. The
    /// first call requests it. An answer, a 403 or a 404 is cached; after any other failure the
    /// next call asks again.
    pub(crate) async fn minor_version(&self) -> Option<u32> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Info {
            git_version: String,
        }
        let parse = |json: &[u8]| {
            let Info { git_version } = serde_json::from_slice(json).ok()?;
            git_version.strip_prefix("v1.")?.split('.').next()?.parse().ok()
        };
        let request = RawRequest::new("GET", ["version"]).with_accept("application/json");
        let known = self.minor_version.get_or_try_init(|| async {
            match self.client.fetch(request).await {
                Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
                answer => answer.map(|json| parse(&json)),
            }
        });
        *known.await.ok()?
    }

    /// Like [`minor_version`](Self::minor_version), but gives up if the server is slow to answer.
    pub(crate) async fn minor_version_soon(&self) -> Option<u32> {
        with_deadline(VERSION_TIMEOUT, async { Ok(self.minor_version().await) }).await.ok()?
    }

    /// Waits until the rate limiter lets a list start, so that hundreds of informers do not all
    /// list at once.
    pub(crate) async fn pace_list(&self) {
        let wait = self.list_limiter.lock().take(self.created.elapsed());
        if !wait.is_zero() {
            outside_deadline(sleep(wait)).await;
        }
    }
}
