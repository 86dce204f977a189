//! Whom a `Discovery` asks: one server, one logical cluster, or several servers.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use informer_core::Error;

use super::{Catalog, Discovery, fetch};

#[derive(Clone)]
pub(super) enum Origin {
    Server(fetch::Server),
    /// Named servers.
    Union(Vec<(Arc<str>, Discovery)>),
}

impl Origin {
    /// In a union, a server that fails adds what it was last known to serve, unless all fail.
    pub(super) fn catalog<'a>(
        &'a self,
        previous: &'a Catalog,
    ) -> BoxFuture<'a, Result<Catalog, Error>> {
        let parts = match self {
            Self::Server(server) => return fetch::catalog(server, previous).boxed(),
            Self::Union(parts) => parts,
        };
        async move {
            let answers = join_all(parts.iter().map(|(_, part)| part.refresh())).await;
            let failed = parts.iter().zip(answers);
            let failed =
                failed.filter_map(|((name, _), answer)| Some(on_cluster(name, answer.err()?)));
            let mut failed: Vec<Error> = failed.collect();
            if failed.len() == parts.len() {
                return Err(failed.swap_remove(0));
            }
            failed.iter().for_each(|error| tracing::warn!("{error}"));
            let known = parts.iter().map(|(_, part)| part.0.state.lock().catalog.1.clone());
            Ok(Catalog::merged(&known.collect::<Vec<_>>()))
        }
        .boxed()
    }

    pub(super) fn serves<'a>(
        &'a self,
        api_version: &'a str,
        plural: &'a str,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        let parts = match self {
            Self::Server(server) => return fetch::serves(server, api_version, plural).boxed(),
            Self::Union(parts) => parts,
        };
        let answers = join_all(parts.iter().map(|(_, part)| part.serves(api_version, plural)));
        let verdict = |answers: Vec<Result<bool, Error>>| {
            if answers.iter().any(|answer| matches!(answer, Ok(true))) {
                return Ok(true);
            }
            answers.into_iter().find(Result::is_err).unwrap_or(Ok(false))
        };
        answers.map(verdict).boxed()
    }

    pub(super) fn in_logical_cluster(&self, name: &str) -> Self {
        match self {
            Self::Server(server) => {
                Self::Server(fetch::Server { logical_cluster: Some(name.into()), ..server.clone() })
            }
            Self::Union(_) => self.clone(),
        }
    }
}

/// The same error, saying which cluster it is about.
pub(crate) fn on_cluster(cluster: &str, error: Error) -> Error {
    if cluster.is_empty() {
        return error;
    }
    let placed = Error::new(error.kind(), format!("on {cluster}: {error}"));
    error.retry_after().into_iter().fold(placed, Error::with_retry_after).with_source(error)
}
