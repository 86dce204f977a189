//! Tests of the backlog. Streams and handlers are tested through the informer.

mod backlog;
mod properties;

use super::backlog::Backlog;
use crate::testing::*;
use crate::{Cause, Error, ErrorKind, Event};

/// A backlog with the store that feeds it and the subscriber that reads it.
struct Rig {
    backlog: Backlog<u32>,
    store: Replica,
    subscriber: Replica,
    peak: usize,
    writes: u32,
}

impl Rig {
    fn new(limit: usize) -> Self {
        let (store, subscriber, peak, writes) = Default::default();
        Self { backlog: Backlog::new(limit), store, subscriber, peak, writes }
    }

    fn push(&mut self, event: Event<u32>) -> &mut Self {
        self.store.apply(&event);
        self.peak = self.peak.max(self.store.0.len());
        self.backlog.push(event, self.peak);
        self
    }

    /// The event of the next write to `key`.
    fn write(&mut self, key: &str, cause: Cause) -> Event<u32> {
        self.writes += 1;
        let (old, n) = (self.store.0.get(key).cloned(), self.writes);
        let uid = old.as_ref().and_then(|old| old.header().uid()).map_or(n.to_string(), From::from);
        let new = item(&format!("{key}#{uid}@{n}={n}")).decode().unwrap();
        match old {
            Some(old) => Event::Modified { old, new, cause },
            None => Event::Added { object: new, cause },
        }
    }

    fn pop(&mut self) -> Option<Event<u32>> {
        self.backlog.pop().inspect(|event| self.subscriber.apply(event))
    }
}

fn bookmark(version: usize) -> Event<u32> {
    Event::Bookmark { resource_version: version.to_string().into() }
}

fn failure(number: usize) -> Event<u32> {
    Event::Error(Error::new(ErrorKind::Transport, number.to_string()))
}
