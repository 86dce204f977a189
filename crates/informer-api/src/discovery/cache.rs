//! Remembers a cluster's catalog, and lets callers share one fetch.

use std::sync::Arc;

use async_trait::async_trait;
use derive_where::derive_where;
use informer_core::Error;
use parking_lot::Mutex;

use super::catalog::Catalog;
use super::resource::ApiResource;
use crate::Collection;

/// Where a [`Discovery`] gets its answers: one server, one logical cluster, or several servers.
#[async_trait]
pub(crate) trait Origin: Send + Sync + 'static {
    /// Fetches the whole catalog. A group version that fails keeps the resources that it has in
    /// `previous`.
    async fn catalog(&self, previous: &Catalog) -> Result<Catalog, Error>;

    /// See [`Discovery::serves`].
    async fn serves(&self, api_version: &str, plural: &str) -> Result<bool, Error>;
}

/// Asks a cluster which resources it serves, and remembers the answer as a [`Catalog`].
///
/// It uses aggregated discovery, and on older servers one request for each group version. Each
/// request may take 30 s. One group that fails does not fail the rest: see [`Catalog::failures`].
/// For a moment after it starts, a server leaves out its custom groups without saying so, so one
/// catalog that lacks a resource is no proof that it is gone.
///
/// Clones share the catalog, and one fetch serves all callers that wait for it. Nothing runs in
/// the background, so dropping stops nothing. If the caller that fetches is cancelled, the next
/// one takes over.
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Discovery(Arc<Shared>);

struct Shared {
    origin: Box<dyn Origin>,
    /// Held during a fetch, so that there is only one at a time.
    fetching: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

/// Fetches are numbered from 1 as they start, so that a caller can tell whether a fetch began after
/// its own call.
#[derive(Default)]
struct State {
    /// The number of the last fetch that was started.
    started: u64,
    /// The number of the last fetch that was started before a reset.
    outdated: u64,
    /// The last catalog and the last failure, each with the number of its fetch.
    catalog: (u64, Catalog),
    failure: Option<(u64, Error)>,
}

impl Discovery {
    /// Makes no request until it is first used.
    pub(crate) fn new(origin: impl Origin) -> Self {
        let (fetching, state) = Default::default();
        Self(Arc::new(Shared { origin: Box::new(origin), fetching, state }))
    }

    /// The last catalog that was fetched, or an empty one.
    pub(super) fn last_catalog(&self) -> Catalog {
        self.0.state.lock().catalog.1.clone()
    }

    /// The remembered catalog, fetched if there is none. A failure is not remembered. It is cancel
    /// safe.
    pub async fn catalog(&self) -> Result<Catalog, Error> {
        let outdated = self.0.state.lock().outdated;
        Ok(self.fetched_after(outdated).await?.1)
    }

    /// A catalog whose fetch began after this call. On failure the remembered one stays. It is
    /// cancel safe.
    pub async fn refresh(&self) -> Result<Catalog, Error> {
        let started = self.0.state.lock().started;
        Ok(self.fetched_after(started).await?.1)
    }

    /// Marks the remembered catalog as outdated, so that the next call fetches a new one.
    pub fn reset(&self) {
        let mut state = self.0.state.lock();
        state.outdated = state.started;
    }

    /// [`Catalog::resolve`], with one refresh if the remembered catalog has no answer.
    /// It is cancel safe.
    pub async fn resolve(&self, name: &str) -> Result<ApiResource, Error> {
        self.look_up(|catalog| catalog.resolve(name)).await
    }

    /// [`Catalog::resolve_first`], with one refresh if the remembered catalog has no answer.
    /// It is cancel safe.
    pub async fn resolve_first(&self, name: &str) -> Result<ApiResource, Error> {
        self.look_up(|catalog| catalog.resolve_first(name)).await
    }

    /// [`Catalog::resolve_kind`], with one refresh if the remembered catalog has no answer.
    /// It is cancel safe.
    pub async fn resolve_kind(&self, api_version: &str, kind: &str) -> Result<ApiResource, Error> {
        self.look_up(|catalog| catalog.resolve_kind(api_version, kind)).await
    }

    /// Asks the server whether it serves a resource, without using the remembered catalog. An
    /// answer of `true` costs one small request. `false` means that two requests, a second apart,
    /// both found it missing. If the answer is uncertain the result is an error, whose kind is
    /// never `NotFound`.
    pub(crate) async fn serves(&self, api_version: &str, plural: &str) -> Result<bool, Error> {
        self.0.origin.serves(api_version, plural).await
    }

    /// Whether a new catalog has the collection's type in some version, or cannot rule that out.
    pub(crate) async fn may_serve_any_version(&self, of: &Collection) -> Result<bool, Error> {
        let catalog = self.refresh().await?;
        Ok(catalog.versions().filter(|version| version.group() == of.group()).any(|version| {
            let mut plurals = version.resources().iter().map(ApiResource::plural);
            version.error().is_some() || plurals.any(|plural| plural == of.plural())
        }))
    }

    async fn look_up(
        &self,
        find: impl Fn(&Catalog) -> Result<&ApiResource, Error>,
    ) -> Result<ApiResource, Error> {
        let State { outdated, started, .. } = *self.0.state.lock();
        let (number, catalog) = self.fetched_after(outdated).await?;
        match find(&catalog) {
            Err(_) if number <= started => find(&self.fetched_after(started).await?.1).cloned(),
            found => found.cloned(),
        }
    }

    /// The result of a fetch whose number is above `floor`. It starts one if there has been none.
    async fn fetched_after(&self, floor: u64) -> Result<(u64, Catalog), Error> {
        let old_failure = {
            let state = self.0.state.lock();
            if state.catalog.0 > floor {
                return Ok(state.catalog.clone());
            }
            state.failure.as_ref().map_or(0, |(number, _)| *number)
        };
        let _fetching = self.0.fetching.lock().await;
        let (number, previous) = {
            let mut state = self.0.state.lock();
            if state.catalog.0 > floor {
                return Ok(state.catalog.clone());
            }
            if let Some((number, error)) = &state.failure
                && *number > floor.max(old_failure)
            {
                return Err(error.clone());
            }
            state.started += 1;
            (state.started, state.catalog.1.clone())
        };
        let answer = self.0.origin.catalog(&previous).await;
        let mut state = self.0.state.lock();
        match &answer {
            Ok(catalog) => state.catalog = (number, catalog.clone()),
            Err(error) => state.failure = Some((number, error.clone())),
        }
        answer.map(|catalog| (number, catalog))
    }
}
