//! Which resources a cluster serves, and under which names.

mod catalog;
mod documents;
mod fetch;
mod mapper;
mod origin;
mod resource;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use informer_core::Error;
use parking_lot::Mutex;

pub use self::catalog::{ApiGroup, Catalog, GroupVersion};
use self::origin::Origin;
pub(crate) use self::origin::on_cluster;
pub use self::resource::{ApiResource, ResourceScope};
use crate::client::Client;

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
pub struct Discovery(Arc<Shared>);

struct Shared {
    origin: Origin,
    /// Held for the length of a fetch.
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

/// Fetches are numbered from 1 as they start, which tells whether one began after a given call.
#[derive(Default)]
struct State {
    started: u64,
    /// The last fetch that began before a reset.
    outdated: u64,
    catalog: (u64, Catalog),
    failure: Option<(u64, Error)>,
}

impl Discovery {
    /// Makes no request until it is asked something.
    pub(crate) fn new(client: Client) -> Self {
        Self::of(Origin::Server(fetch::Server { client, logical_cluster: None }))
    }

    /// What any of these named servers serves. There is at least one.
    pub(crate) fn union(parts: Vec<(Arc<str>, Self)>) -> Self {
        Self::of(Origin::Union(parts))
    }

    /// What the same server serves in one of kcp's logical clusters, or with `*` across them.
    pub(crate) fn in_logical_cluster(&self, name: &str) -> Self {
        Self::of(self.0.origin.in_logical_cluster(name))
    }

    fn of(origin: Origin) -> Self {
        Self(Arc::new(Shared { origin, turn: Default::default(), state: Default::default() }))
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

    /// Makes the next question fetch a new catalog.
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

    /// Asks the server, never the catalog, whether it serves a resource. `true` takes one small
    /// request. `false` means confirmed gone, by two looks a second apart. Any doubt is an error,
    /// and never of the kind `NotFound`.
    pub(crate) async fn serves(&self, api_version: &str, plural: &str) -> Result<bool, Error> {
        self.0.origin.serves(api_version, plural).await
    }

    async fn look_up(
        &self,
        find: impl Fn(&Catalog) -> Result<&ApiResource, Error>,
    ) -> Result<ApiResource, Error> {
        let (outdated, started) = {
            let state = self.0.state.lock();
            (state.outdated, state.started)
        };
        let (number, catalog) = self.fetched_after(outdated).await?;
        match find(&catalog) {
            Err(_) if number <= started => find(&self.fetched_after(started).await?.1).cloned(),
            found => found.cloned(),
        }
    }

    /// The outcome of a fetch with a number above `floor`.
    async fn fetched_after(&self, floor: u64) -> Result<(u64, Catalog), Error> {
        let old_failure = {
            let state = self.0.state.lock();
            if state.catalog.0 > floor {
                return Ok(state.catalog.clone());
            }
            state.failure.as_ref().map_or(0, |(number, _)| *number)
        };
        let _turn = self.0.turn.lock().await;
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

impl fmt::Debug for Discovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Discovery").finish_non_exhaustive()
    }
}
