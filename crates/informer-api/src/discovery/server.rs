//! The requests behind a catalog, and behind the question whether a resource is gone.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use futures_util::{StreamExt, stream};
use informer_core::internal::with_deadline;
use informer_core::{Error, ErrorKind};

use super::catalog::{Catalog, GroupVersion};
use super::documents::{self, Listed};
use super::resource::ApiResource;
use crate::RawRequest;
use crate::api_version::{api_path, split_api_version};
use crate::client::Client;

/// For each request.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);
/// Legacy requests in flight: well below the 100 streams of a connection.
pub(super) const CONCURRENCY: usize = 16;
/// A starting server answers 503 for unknown paths until it has read its CRDs, and fills its
/// discovery documents moments later. Absence counts only if it outlasts that gap.
pub(super) const SECOND_LOOK: Duration = Duration::from_secs(1);

/// Asks for the aggregated form of `/api` or `/apis`, and takes the legacy form from older servers.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,\
    application/json";

/// One server, or one of a kcp server's logical clusters.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) client: Client,
    pub(super) logical_cluster: Option<String>,
}

impl Server {
    async fn get(&self, path: Vec<&str>, accept: &str) -> Result<Bytes, Error> {
        let request = RawRequest::new("GET", path).with_accept(accept);
        let request = request.in_logical_cluster(self.logical_cluster.as_deref());
        with_deadline(DEADLINE, self.client.fetch(request)).await
    }
}

/// Reads everything. A group version that fails keeps the resources it has in `previous`.
pub(super) async fn catalog(server: &Server, previous: &Catalog) -> Result<Catalog, Error> {
    let (core, groups) = join(root(server, "api"), root(server, "apis")).await;
    let mut listed = match core {
        // A server made only of extension APIs has no core group.
        Err(error) if error.kind() == ErrorKind::NotFound => match previous.group_version("v1") {
            Some(_) => vec![Listed::Whole(GroupVersion::new("v1".to_owned(), Err(error)))],
            None => Vec::new(),
        },
        core => core?,
    };
    listed.extend(groups?);
    let complete = |(place, listed)| async move {
        let version = match listed {
            Listed::Whole(version) => version,
            Listed::Named(api_version) => {
                let answer = resources(server, &api_version).await;
                GroupVersion::new(api_version, answer)
            }
        };
        (place, version)
    };
    // Unordered, so that a group that hangs holds up one slot and not all of them.
    let mut versions: Vec<(usize, GroupVersion)> = stream::iter(listed)
        .enumerate()
        .map(complete)
        .buffer_unordered(CONCURRENCY)
        .collect()
        .await;
    versions.sort_by_key(|(place, _)| *place);
    let versions = versions.into_iter().map(|(_, mut version)| {
        if version.error.is_some()
            && version.resources.is_empty()
            && let Some(known) = previous.group_version(&version.api_version)
        {
            version.resources.clone_from(&known.resources);
        }
        version
    });
    Ok(Catalog::from_versions(versions.collect()))
}

/// See [`Discovery::serves`](super::Discovery::serves).
pub(super) async fn serves(
    server: &Server,
    api_version: &str,
    plural: &str,
) -> Result<bool, Error> {
    let is_in = |resources: &[ApiResource]| resources.iter().any(|each| each.plural() == plural);
    // The group version's own document comes first: a starting server refuses it with a 503,
    // whereas `/apis` answers 200 and silently leaves out the custom groups.
    let look = || async {
        match resources(server, api_version).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            answer => answer,
        }
    };
    if is_in(&look().await?) {
        return Ok(true);
    }
    tokio::time::sleep(SECOND_LOOK).await;
    let resources = look().await?;
    if !resources.is_empty() {
        return Ok(is_in(&resources));
    }
    // A 404 may be a proxy's or a broken extension server's, so the list of groups must agree.
    let in_core = split_api_version(api_version).0.is_empty();
    let request = if in_core { "api" } else { "apis" };
    let listed = root(server, request).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => error.with_kind(ErrorKind::Transport),
        _ => error,
    })?;
    match listed.into_iter().find(|listed| listed.api_version() == api_version) {
        None => Ok(false),
        Some(Listed::Whole(version)) => version.error.map_or(Ok(is_in(&version.resources)), Err),
        Some(Listed::Named(_)) => {
            let message = "the server lists it but gives no resources for it";
            Err(Error::new(ErrorKind::Transport, message).during("discover", api_version))
        }
    }
}

/// Reads `/api` or `/apis`.
async fn root(server: &Server, name: &str) -> Result<Vec<Listed>, Error> {
    let listed = async { documents::root(&server.get(vec![name], AGGREGATED).await?) };
    listed.await.map_err(|error| error.during("discover", format!("/{name}")))
}

async fn resources(server: &Server, api_version: &str) -> Result<Vec<ApiResource>, Error> {
    let body = server.get(api_path(api_version), "application/json").await;
    let resources = body.and_then(|body| documents::resource_list(api_version, &body));
    resources.map_err(|error| error.during("discover", api_version))
}
