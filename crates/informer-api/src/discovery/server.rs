//! The discovery requests to one server: for its catalog, and to confirm that a resource is gone.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join;
use futures_util::{StreamExt, stream};
use informer_core::internal::with_deadline;
use informer_core::{Error, ErrorKind};

use super::cache::Origin;
use super::catalog::{Catalog, GroupVersion};
use super::documents::{self, Budget, Listed};
use super::resource::ApiResource;
use crate::RawRequest;
use crate::api_version::{api_path, split_api_version};
use crate::client::Client;

/// How long each request may take.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);
/// How many group versions are read at once from a server without aggregated discovery. That is
/// well below the 100 streams of a connection.
pub(super) const CONCURRENCY: usize = 16;
/// A starting server answers 503 for unknown paths until it has read its CRDs, and fills its
/// discovery documents moments later. So a resource counts as gone only if it is still
/// missing this much later.
pub(super) const RECHECK_DELAY: Duration = Duration::from_secs(1);

/// Asks for the aggregated form of `/api` or `/apis`, and takes the legacy form from older servers.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,\
    application/json";

/// One server, or one of a kcp server's logical clusters.
pub(crate) struct Server {
    pub(crate) client: Client,
    pub(crate) logical_cluster: Option<String>,
}

impl Server {
    async fn get(&self, path: Vec<&str>, accept: &str, budget: &Budget) -> Result<Bytes, Error> {
        let request = RawRequest::new("GET", path).with_accept(accept);
        let request = request.in_logical_cluster(self.logical_cluster.as_deref());
        let body = with_deadline(DEADLINE, self.client.fetch(request)).await?;
        budget.spend(&body).map(|()| body)
    }

    /// Reads `/api` or `/apis`.
    async fn root(&self, name: &str, budget: &Budget) -> Result<Vec<Listed>, Error> {
        let listed = async { documents::root(&self.get(vec![name], AGGREGATED, budget).await?) };
        listed.await.map_err(|error| error.during("discover", format!("/{name}")))
    }

    async fn resources(
        &self,
        api_version: &str,
        budget: &Budget,
    ) -> Result<Vec<ApiResource>, Error> {
        let body = self.get(api_path(api_version), "application/json", budget).await;
        let resources = body.and_then(|body| documents::resource_list(api_version, &body));
        resources.map_err(|error| error.during("discover", api_version))
    }
}

#[async_trait]
impl Origin for Server {
    async fn catalog(&self, previous: &Catalog) -> Result<Catalog, Error> {
        let budget = &Budget::new(&self.client.limits);
        let (core, groups) = join(self.root("api", budget), self.root("apis", budget)).await;
        let mut listed = match core {
            // A server made only of extension APIs has no core group.
            Err(error) if error.kind() == ErrorKind::NotFound => match previous.group_version("v1")
            {
                Some(_) => vec![Listed::Whole(GroupVersion::new("v1".to_owned(), Err(error)))],
                None => Vec::new(),
            },
            core => core?,
        };
        listed.extend(groups?);
        let complete = |(position, listed)| async move {
            let version = match listed {
                Listed::Whole(version) => version,
                Listed::Named(api_version) => {
                    let answer = self.resources(&api_version, budget).await;
                    GroupVersion::new(api_version, answer)
                }
            };
            (position, version)
        };
        // Unordered, so that a group that hangs holds up one slot and not all of them.
        let mut versions: Vec<(usize, GroupVersion)> = stream::iter(listed)
            .enumerate()
            .map(complete)
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await;
        versions.sort_by_key(|(position, _)| *position);
        let previous: HashMap<_, _> =
            previous.versions().map(|it| (it.api_version(), it)).collect();
        let versions = versions.into_iter().map(|(_, mut version)| {
            if version.error.is_some()
                && version.resources.is_empty()
                && let Some(known) = previous.get(version.api_version())
            {
                version.resources.clone_from(&known.resources);
            }
            version
        });
        Ok(Catalog::from_versions(versions.collect()))
    }

    async fn serves(&self, api_version: &str, plural: &str) -> Result<bool, Error> {
        let budget = || Budget::new(&self.client.limits);
        let is_in =
            |resources: &[ApiResource]| resources.iter().any(|each| each.plural() == plural);
        // The group version's own document comes first: a starting server refuses it with a 503,
        // whereas `/apis` answers 200 and silently leaves out the custom groups.
        let fetch = || async {
            match self.resources(api_version, &budget()).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
                answer => answer,
            }
        };
        if is_in(&fetch().await?) {
            return Ok(true);
        }
        tokio::time::sleep(RECHECK_DELAY).await;
        let resources = fetch().await?;
        if !resources.is_empty() {
            return Ok(is_in(&resources));
        }
        // A 404 may come from a proxy or a broken extension server, so confirm it with the list of
        // groups.
        let in_core = split_api_version(api_version).0.is_empty();
        let request = if in_core { "api" } else { "apis" };
        let listed = self.root(request, &budget()).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => error.with_kind(ErrorKind::Transport),
            _ => error,
        })?;
        let served = listed.into_iter().find_map(|listed| match listed {
            Listed::Whole(version) if version.api_version == api_version => {
                Some(version.error.map_or(Ok(is_in(&version.resources)), Err))
            }
            Listed::Named(name) if name == api_version => {
                let message = "the server lists it but gives no resources for it";
                Some(Err(Error::new(ErrorKind::Transport, message).during("discover", api_version)))
            }
            _ => None,
        });
        served.unwrap_or(Ok(false))
    }
}
