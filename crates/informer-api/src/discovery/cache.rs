//! Remembers a cluster's catalog, and lets callers share one fetch.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use derive_where::derive_where;
use informer_core::{Error, Storage};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::catalog::Catalog;
use super::resource::ApiResource;
use super::saved::SavedCatalog;
use crate::Collection;
use crate::decode::Compressed;

/// How long the first lookup waits for the server before it uses a saved catalog.
const WAIT_BEFORE_SAVED: Duration = Duration::from_millis(500);

/// Where a [`Discovery`] gets its answers: one server, one logical cluster, or several servers.
#[async_trait]
pub(crate) trait Origin: Send + Sync + 'static {
    /// Fetches the whole catalog. A group version that fails keeps the resources that it has in
    /// `previous`.
    async fn catalog(&self, previous: &Catalog) -> Result<Catalog, Error>;

    /// See [`Discovery::serves`].
    async fn serves(&self, api_version: &str, plural: &str) -> Result<bool, Error>;

    /// What its parts have saved, if it is made of other discoveries.
    async fn saved_catalog(&self) -> Option<Catalog> {
        None
    }
}

/// Asks a cluster which resources it serves, and remembers the answer as a [`Catalog`].
///
/// It uses aggregated discovery, and on older servers one request for each group version. Each
/// request may take 30 s. One group that fails does not fail the rest: see [`Catalog::failures`].
/// For a moment after it starts, a server leaves out its custom groups without saying so, so one
/// catalog that lacks a resource is no proof that it is gone.
///
/// Clones share the catalog, and one fetch serves all callers that wait for it. If the caller that
/// fetches is cancelled, the next one takes over.
///
/// A factory that saves its cache saves the catalog too. Until a fetch has succeeded, lookups use
/// the saved catalog if the server fails or takes over half a second. That one fetch then goes on
/// in the background.
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner(Debug))]
pub struct Discovery(Arc<Shared>);

struct Shared {
    origin: Box<dyn Origin>,
    /// Held during a fetch, so that there is only one at a time.
    fetching: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    saved: OnceLock<Arc<SavedCatalog>>,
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
        let (fetching, state, saved) = Default::default();
        Self(Arc::new(Shared { origin: Box::new(origin), fetching, state, saved }))
    }

    /// Saves each new catalog in `storage`, unless there is a storage already.
    pub(crate) fn save_to(&self, storage: Box<dyn Storage<Compressed>>) {
        self.0.saved.get_or_init(|| SavedCatalog::new(storage));
    }

    /// The catalog that an earlier run has saved, for as long as no fetch has succeeded.
    pub(crate) async fn saved_catalog(&self) -> Option<Catalog> {
        if self.0.state.lock().catalog.0 > 0 {
            return None;
        }
        match self.0.saved.get() {
            Some(saved) => saved.clone().load().await,
            None => self.0.origin.saved_catalog().await,
        }
    }

    /// The last catalog that was fetched, or else the saved one, if there is either.
    pub(super) async fn last_catalog(&self) -> Option<Catalog> {
        let (number, fetched) = self.0.state.lock().catalog.clone();
        if number > 0 { Some(fetched) } else { self.saved_catalog().await }
    }

    /// The remembered catalog, fetched if there is none. A failure is not remembered. It is cancel
    /// safe.
    pub async fn catalog(&self) -> Result<Catalog, Error> {
        let outdated = self.0.state.lock().outdated;
        Ok(self.fetched_or_saved(outdated).await?.1)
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
        let (number, catalog) = self.fetched_or_saved(outdated).await?;
        match find(&catalog) {
            Err(_) if number <= started => find(&self.fetched_after(started).await?.1).cloned(),
            found => found.cloned(),
        }
    }

    /// Like [`fetched_after`](Self::fetched_after), or else the saved catalog with the number 0.
    async fn fetched_or_saved(&self, floor: u64) -> Result<(u64, Catalog), Error> {
        let Some(saved) = self.saved_catalog().await else {
            return self.fetched_after(floor).await;
        };
        let this = self.clone();
        let fetch = tokio::spawn(async move { this.fetched_after(floor).await });
        match timeout(WAIT_BEFORE_SAVED, fetch).await {
            Ok(Ok(Ok(fetched))) => Ok(fetched),
            _ => Ok((0, saved)),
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
        if let Some((saved, catalog)) = self.0.saved.get().zip(answer.as_ref().ok()) {
            saved.clone().save(catalog.clone());
        }
        let mut state = self.0.state.lock();
        match &answer {
            Ok(catalog) => state.catalog = (number, catalog.clone()),
            Err(error) => state.failure = Some((number, error.clone())),
        }
        answer.map(|catalog| (number, catalog))
    }
}
