//! Discovery across several servers.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use informer_core::Error;

use super::cache::{Discovery, Origin};
use super::catalog::Catalog;

type Servers = Vec<(Arc<str>, Discovery)>;

/// What any of some named servers serves. The closure gives the servers that there are now.
pub(crate) struct Union(pub(crate) Box<dyn Fn() -> Servers + Send + Sync>);

#[async_trait]
impl Origin for Union {
    /// A server that fails contributes its last known catalog. It is an error only if all fail.
    async fn catalog(&self, _: &Catalog) -> Result<Catalog, Error> {
        let servers = self.0();
        let answers = join_all(servers.iter().map(|(_, server)| server.refresh())).await;
        let failed = servers.iter().zip(answers);
        let mut failed: Vec<Error> = failed
            .filter_map(|((name, _), answer)| Some(on_cluster(name, answer.err()?)))
            .collect();
        if !failed.is_empty() && failed.len() == servers.len() {
            return Err(failed.swap_remove(0));
        }
        failed.iter().for_each(|error| tracing::warn!("{error}"));
        Ok(last_catalogs(&servers).await)
    }

    async fn saved_catalog(&self) -> Option<Catalog> {
        let servers = self.0();
        let saved = join_all(servers.iter().map(|(_, server)| server.saved_catalog())).await;
        if saved.iter().any(Option::is_some) { Some(last_catalogs(&servers).await) } else { None }
    }

    async fn serves(&self, api_version: &str, plural: &str) -> Result<bool, Error> {
        let servers = self.0();
        let answers =
            join_all(servers.iter().map(|(_, server)| server.serves(api_version, plural))).await;
        if answers.iter().any(|answer| matches!(answer, Ok(true))) {
            return Ok(true);
        }
        answers.into_iter().find(Result::is_err).unwrap_or(Ok(false))
    }
}

async fn last_catalogs(servers: &Servers) -> Catalog {
    let known = join_all(servers.iter().map(|(_, server)| server.last_catalog())).await;
    Catalog::merged(known.iter().flatten())
}

/// The same error, saying which cluster it is about.
pub(crate) fn on_cluster(cluster: &str, error: Error) -> Error {
    if cluster.is_empty() {
        return error;
    }
    let named = Error::new(error.kind(), format!("on {cluster}: {error}"));
    error.retry_after().into_iter().fold(named, Error::with_retry_after)
}
