//! Answers lists and watches.

use std::ops::Bound;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use informer_api::Collection;
use informer_core::{Error, Key, ListRequest};

use super::filter::Filter;
use super::status::{failure, no_streaming_lists};
use super::wire::{Body, event, too_old};
use super::{FakeCluster, State};
use crate::{Request, Verb};

/// What is sent at once, and the watch that follows it.
type Answer = (Vec<Bytes>, Option<Body>);

impl FakeCluster {
    pub(super) async fn read(
        &self,
        request: Request,
        collection: &Collection,
    ) -> Result<Body, Error> {
        let damage = self.admit(request.clone()).await?;
        let mut state = self.0.lock();
        if request.verb == Verb::Stream && state.faults.lacks_streaming {
            return Err(no_streaming_lists());
        }
        let verb = if request.list.is_some() { "list" } else { "watch" };
        let filter =
            state.registry.serving(collection).and_then(|of| match of.api.supports(verb) {
                true => Filter::new(of, collection),
                false => Err(failure(405, "the server does not allow this method on the resource")),
            });
        let filter = filter.inspect_err(|_| state.faults.note_lasting_failure(collection))?;
        let (start, rest) = self.answer(&mut state, filter, &request)?;
        // Dropping a watch takes the lock.
        drop(state);
        Ok(match damage {
            Some(damage) => self.0.lock().faults.damage(damage, collection, &start),
            None => stream::iter(start).map(Ok).chain(stream::iter(rest).flatten()).boxed(),
        })
    }

    fn answer(
        &self,
        state: &mut State,
        filter: Filter,
        request: &Request,
    ) -> Result<Answer, Error> {
        let Some(watch) = &request.watch else {
            return state.page(&filter, &request.list.clone().unwrap_or_default());
        };
        let (mut initial, from) = match watch.resource_version() {
            "" | "0" => (state.current_as_events(&filter), state.history.version),
            text => {
                let invalid = |_| failure(500, &format!("invalid resource version {text:?}"));
                (Vec::new(), text.parse().map_err(invalid)?)
            }
        };
        if from < state.history.oldest {
            return Ok((vec![too_old(from, state.history.oldest)], None));
        }
        initial.extend((request.verb == Verb::Stream).then(|| filter.form().list_end(from)));
        Ok((initial, Some(self.open_watch(state, filter, from, watch.timeout()))))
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
