//! Waiting for one object to reach a state.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Lookup, Snapshot, Store, Unknown};
use crate::hub::Topic;
use crate::status::stopped;
use crate::{Error, ErrorKind, Header, Key, Object, Scope, compare_versions};

/// How long to wait for a write's event before asking the server whether a selector hides it.
pub(super) const HIDDEN_AFTER: Duration = Duration::from_millis(500);

/// Each wait looks at the store's states, not at events, so it can miss a state that passes
/// quickly. A saved object does not count until its source has synced. A wait fails at once if the key is not watched, on a lasting refusal and on a stop, and
/// otherwise with [`ErrorKind::TimedOut`] and the reason.
impl<T: Send + Sync + 'static> Store<T> {
    /// Waits until the object exists. It is cancel safe.
    pub async fn wait_present(
        &self,
        key: impl Into<Key>,
        timeout: Duration,
    ) -> Result<Object<T>, Error> {
        self.wait_for(key, timeout, |_| true).await
    }

    /// Waits until the object exists and `condition` holds for it. It is cancel safe.
    pub async fn wait_for(
        &self,
        key: impl Into<Key>,
        timeout: Duration,
        mut condition: impl FnMut(&Object<T>) -> bool,
    ) -> Result<Object<T>, Error> {
        let key = self.view.qualify(key.into());
        let check = |_: &Snapshot<T>, found: Lookup<T>| match found {
            Lookup::Present(object) if condition(&object) => Some(Ok(object)),
            _ => None,
        };
        self.wait(&key, None, timeout, check).await
    }

    /// Waits until the object is known to be absent, or has been replaced by another of its name.
    /// It is cancel safe.
    pub async fn wait_gone(&self, key: impl Into<Key>, timeout: Duration) -> Result<(), Error> {
        let key = self.view.qualify(key.into());
        let mut first: Option<Header> = None;
        let check = |_: &Snapshot<T>, found: Lookup<T>| match found {
            Lookup::Absent => Some(Ok(())),
            Lookup::Present(object) => {
                let first = first.get_or_insert_with(|| object.header().clone());
                first.is_replaced_by(object.header()).then_some(Ok(()))
            }
            Lookup::Unknown(_) => None,
        };
        self.wait(&key, None, timeout, check).await
    }

    /// Reads your own write: waits until the store is at least as new as `resource_version`, the
    /// version that a write to `key` returned, and gives the object as it is then.
    ///
    /// `None` means that the object is not in the informer's collection: a selector hides the
    /// write, or it has been deleted since. A hidden write causes no event, so after half a
    /// second the server is asked, once. An object that does not decode gives its error. It is
    /// cancel safe.
    pub async fn wait_for_version(
        &self,
        key: impl Into<Key>,
        resource_version: &str,
        timeout: Duration,
    ) -> Result<Option<Object<T>>, Error> {
        let key = self.view.qualify(key.into());
        let reached = |version: Option<&str>| {
            let order = version.and_then(|version| compare_versions(version, resource_version));
            order.is_some_and(|order| order.is_ge())
        };
        let check = |snapshot: &Snapshot<T>, found: Lookup<T>| {
            let source = snapshot.state.sources.for_key(&key)?;
            let passed = reached(source.resource_version());
            let is_new = |object: &Object<T>| passed || reached(object.header().resource_version());
            match found {
                Lookup::Present(object) if is_new(&object) => Some(Ok(Some(object))),
                Lookup::Absent if passed => Some(Ok(None)),
                Lookup::Unknown(Unknown::Undecodable(error)) if passed => Some(Err(error)),
                Lookup::Unknown(_) if passed && source.may_exclude(&key) => Some(Ok(None)),
                _ => None,
            }
        };
        tokio::select! {
            biased;
            answer = self.wait(&key, Some(resource_version), timeout, check) => answer,
            true = self.is_hidden(&key) => Ok(None),
        }
    }

    /// Waits until the key is absent from the store, at least for `HIDDEN_AFTER`. Then returns
    /// whether the server also says that the collection lacks it.
    async fn is_hidden(&self, key: &Key) -> bool {
        sleep(HIDDEN_AFTER).await;
        let absent = || matches!(self.lookup(key), Lookup::Absent);
        self.hub().publisher.until(topics(key, None), || absent().then_some(())).await;
        let Some(list_watch) = self.hub().sources.list_watch_for(key) else { return false };
        matches!(list_watch.contains(key).await, Ok(false)) && absent()
    }

    async fn wait<R>(
        &self,
        key: &Key,
        version: Option<&str>,
        limit: Duration,
        mut check: impl FnMut(&Snapshot<T>, Lookup<T>) -> Option<Result<R, Error>>,
    ) -> Result<R, Error> {
        let hub = self.hub();
        let answer = hub.publisher.until(topics(key, version), || {
            let snapshot = self.snapshot();
            check(&snapshot, snapshot.confirmed_lookup(key)).or_else(|| {
                let source =
                    snapshot.state.sources.for_key(key).filter(|_| self.view.contains(key));
                match (snapshot.state.check_cluster(&self.view, &hub.name), source) {
                    _ if snapshot.stopped => Some(stopped(&hub.name)),
                    (Err(error), _) => Some(error),
                    (_, Some(source)) => source.refusal.clone(),
                    (_, None) => Some(Error::new(ErrorKind::Invalid, "this key is not watched")),
                }
                .map(Err)
            })
        });
        let answer = timeout(limit, answer).await.unwrap_or_else(|_| {
            let snapshot = self.snapshot();
            let state = match snapshot.confirmed_lookup(key) {
                Lookup::Present(object) => {
                    let version = object.header().resource_version().unwrap_or("?");
                    format!("it is at version {version}")
                }
                Lookup::Absent => "it is absent".to_owned(),
                Lookup::Unknown(Unknown::Undecodable(error)) => error.message().to_owned(),
                Lookup::Unknown(_) => "its state is unknown".to_owned(),
            };
            let mut message = format!("timed out after {limit:?}: {state}");
            let source = snapshot.state.sources.for_key(key);
            if let Some(source) = source.filter(|source| source.stale_since.is_some()) {
                message = format!("{message}, and {}", source.explain("is not live").message());
            }
            Err(Error::new(ErrorKind::TimedOut, message))
        });
        answer.map_err(|error| error.with_key(key).during("wait for", &*hub.name))
    }
}

/// What can end a wait for one key: a change to the object, progress of its source and, if the
/// wait is for a version, the source reaching that.
pub(super) fn topics(key: &Key, version: Option<&str>) -> Vec<Topic> {
    let sources = Scope::containing(key);
    let reached = sources.clone().map(|source| Some(Topic::version(source, version?.into())));
    let own = [Topic::Object(key.clone())].into_iter();
    own.chain(sources.map(Topic::Source)).chain(reached.into_iter().flatten()).collect()
}
