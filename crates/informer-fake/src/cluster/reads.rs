//! Answers lists and watches.

use std::ops::Bound;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use informer_api::Collection;
use informer_api::backend::{Body, ReadBackend};
use informer_core::{Error, Key, ListRequest, WatchRequest, async_trait};

use super::filter::Filter;
use super::wire::{event, failure, too_old};
use super::{FakeCluster, State};
use crate::{Request, Verb};

/// What is sent at once, and the watch that follows it.
type Answer = (Vec<Bytes>, Option<Body>);

#[async_trait]
impl ReadBackend for FakeCluster {
    async fn list(&self, collection: &Collection, list: ListRequest) -> Result<Body, Error> {
        let mut request = Request::about(Verb::List, collection).with_list(&list);
        if list.page_token().is_some() {
            request.line.push_str(" (next page)");
        }
        self.read(request, collection, |state, filter| state.page(&filter, &list)).await
    }

    async fn probe(&self, collection: &Collection) -> Result<Body, Error> {
        let list = ListRequest::new().with_limit(1);
        let request = Request::about(Verb::Probe, collection).with_list(&list);
        self.read(request, collection, |state, filter| state.page(&filter, &list)).await
    }

    async fn watch(&self, collection: &Collection, watch: WatchRequest) -> Result<Body, Error> {
        let request = Request::about(Verb::Watch, collection).with_watch(&watch);
        self.read(request, collection, |state, filter| {
            let (initial, from) = match watch.resource_version() {
                "" | "0" => (state.current_as_events(&filter), state.history.version),
                text => match text.parse() {
                    Ok(version) => (Vec::new(), version),
                    Err(_) => {
                        return Err(failure(500, &format!("invalid resource version {text:?}")));
                    }
                },
            };
            if from < state.history.oldest {
                return Ok((vec![too_old(from, state.history.oldest)], None));
            }
            Ok((initial, Some(self.open_watch(state, filter, from, watch.timeout()))))
        })
        .await
    }

    async fn stream_list(
        &self,
        collection: &Collection,
        watch: WatchRequest,
    ) -> Result<Body, Error> {
        let request = Request::about(Verb::Stream, collection).with_watch(&watch);
        if self.0.lock().faults.lacks_streaming {
            self.admit(request).await?;
            let why = "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled";
            return Err(failure(422, why));
        }
        self.read(request, collection, |state, filter| {
            let (mut initial, version) = (state.current_as_events(&filter), state.history.version);
            initial.push(filter.form().list_end(version));
            Ok((initial, Some(self.open_watch(state, filter, version, watch.timeout()))))
        })
        .await
    }
}

impl FakeCluster {
    async fn read(
        &self,
        request: Request,
        collection: &Collection,
        answer: impl FnOnce(&mut State, Filter) -> Result<Answer, Error>,
    ) -> Result<Body, Error> {
        let verb = if matches!(request.verb, Verb::List | Verb::Probe) { "list" } else { "watch" };
        let damage = self.admit(request).await?;
        let (start, rest) = {
            let mut state = self.0.lock();
            let filter =
                state.registry.serving(collection).and_then(|of| match of.api.supports(verb) {
                    true => Filter::new(of, collection),
                    false => {
                        Err(failure(405, "the server does not allow this method on the resource"))
                    }
                });
            let filter = filter.inspect_err(|_| state.faults.note_lasting_failure(collection))?;
            answer(&mut state, filter)?
        };
        Ok(match damage {
            Some(damage) => self.0.lock().faults.damage(damage, collection, &start),
            None => stream::iter(start).map(Ok).chain(stream::iter(rest).flatten()).boxed(),
        })
    }
}

impl State {
    fn current_as_events(&self, filter: &Filter) -> Vec<Bytes> {
        let table = self.storage.table(&filter.of.name);
        let selected = table.iter().filter(|(key, stored)| filter.admits(key, stored));
        selected.map(|(_, stored)| event("ADDED", &filter.form().object(stored))).collect()
    }

    /// A token is the era, the version and the last key sent.
    fn page(&self, filter: &Filter, request: &ListRequest) -> Result<Answer, Error> {
        let now = &self.history;
        let (era, version, start) = match request.page_token() {
            None => (now.era, now.version, Bound::Unbounded),
            Some(token) => {
                parse_token(token).ok_or_else(|| failure(400, "invalid continue token"))?
            }
        };
        if era != now.era || version < now.oldest {
            let why =
                "The provided continue parameter is too old to display a consistent list result.";
            return Err(failure(410, why));
        }
        let table = self.table_at(&filter.of.name, version);
        let later = table.range((start, Bound::Unbounded));
        let mut selected = later.filter(|(key, stored)| filter.admits(key, stored));
        let limit = request.limit().map_or(usize::MAX, |limit| limit as usize);
        let page: Vec<_> = selected.by_ref().take(limit).collect();
        let next =
            selected.next().and(page.last()).map(|(key, _)| format!("{era}:{version}:{key}"));
        let objects: Vec<_> = page.iter().map(|(_, stored)| &***stored).collect();
        Ok((vec![filter.form().page(&objects, version, next)], None))
    }
}

fn parse_token(token: &str) -> Option<(u64, u64, Bound<Key>)> {
    let mut parts = token.splitn(3, ':');
    let (era, version) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some((era, version, Bound::Excluded(parts.next()?.into())))
}
