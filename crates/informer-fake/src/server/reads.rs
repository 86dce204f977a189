//! Reads the objects for a list, or for the start of a watch.

use std::ops::Bound;

use bytes::Bytes;
use informer_core::{Error, Key, ListRequest};

use super::filter::Filter;
use super::state::State;
use super::status::failure;
use super::wire::event;

impl State {
    pub(crate) fn current_as_events(&self, filter: &Filter) -> Vec<Bytes> {
        let table = self.storage.table(&filter.of.name);
        let selected = table.iter().filter(|(key, stored)| filter.admits(key, stored));
        selected.map(|(_, stored)| event("ADDED", &filter.form().object(stored))).collect()
    }

    /// One page of a list. A continue token holds the number of restores, the list's version and
    /// the last key sent.
    pub(crate) fn page(&self, filter: &Filter, request: &ListRequest) -> Result<Bytes, Error> {
        let now = &self.history;
        let (restores, version, start) = match request.page_token() {
            None => (now.restores, now.version, Bound::Unbounded),
            Some(token) => {
                parse_token(token).ok_or_else(|| failure(400, "invalid continue token"))?
            }
        };
        if restores != now.restores || version < now.oldest {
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
            selected.next().and(page.last()).map(|(key, _)| format!("{restores}:{version}:{key}"));
        let objects: Vec<_> = page.iter().map(|(_, stored)| &***stored).collect();
        Ok(filter.form().page(&objects, version, next))
    }
}

fn parse_token(token: &str) -> Option<(u64, u64, Bound<Key>)> {
    let mut parts = token.splitn(3, ':');
    let (restores, version) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some((restores, version, Bound::Excluded(parts.next()?.into())))
}
