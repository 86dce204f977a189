//! The events that wait for one subscriber, in bounded memory.

use std::collections::{BTreeMap, HashMap, VecDeque};

use derive_where::derive_where;

use crate::{Cause, Event, Key};

/// Lists and resyncs come in bulk, which is no sign of a slow subscriber. This many times the
/// store's size holds an initial list, a relist that replaces every object, and a resync.
const BULK_STORES: usize = 4;
/// An emptied queue gives back what it grew beyond this many slots.
const IDLE_CAPACITY: usize = 256;

/// Exact events up to a limit. Later ones merge behind them, until all have been taken.
pub(super) struct Backlog<T> {
    limit: usize,
    exact: VecDeque<Event<T>>,
    /// How many of `exact` are not bulk.
    live: usize,
    merged: Option<Merged<T>>,
}

impl<T> Backlog<T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, exact: VecDeque::new(), live: 0, merged: None }
    }

    /// Queues an event. `store_size` is the most objects that the store has held. If the event is
    /// merged with an earlier one, that one is returned, for the caller to drop outside its locks.
    pub(super) fn push(&mut self, event: Event<T>, store_size: usize) -> Option<Event<T>> {
        if let Some(merged) = &mut self.merged {
            return merged.push(event);
        }
        let live = is_live(&event);
        let full = match event {
            Event::Synced => false,
            _ if live => self.live >= self.limit,
            _ => self.exact.len() - self.live > self.limit.saturating_add(BULK_STORES * store_size),
        };
        if full {
            self.exact.push_back(Event::Merging);
            self.merged.insert(Merged::default()).push(event)
        } else {
            self.live += usize::from(live);
            self.exact.push_back(event);
            None
        }
    }

    pub(super) fn pop(&mut self) -> Option<Event<T>> {
        let event = self.exact.pop_front();
        self.live -= usize::from(event.as_ref().is_some_and(is_live));
        let event = event.or_else(|| self.merged.as_mut()?.pop());
        if self.len() == 0 {
            self.merged = None;
            self.exact.shrink_to(IDLE_CAPACITY);
        }
        event
    }

    pub(super) fn len(&self) -> usize {
        self.exact.len() + self.merged.as_ref().map_or(0, |merged| merged.events.len())
    }

    pub(super) fn is_merging(&self) -> bool {
        self.merged.is_some()
    }

    /// Removes every event, and returns them.
    pub(super) fn clear(&mut self) -> Vec<Event<T>> {
        std::iter::from_fn(|| self.pop()).collect()
    }
}

fn is_live<T>(event: &Event<T>) -> bool {
    matches!(event, Event::Bookmark { .. } | Event::Error(_)) || event.cause() == Some(Cause::Watch)
}

/// At most two events for each key. A key keeps its first place in line, so whatever was ahead
/// of `Synced` or of a bookmark stays ahead of it.
#[derive_where(Default)]
struct Merged<T> {
    events: BTreeMap<u64, Event<T>>,
    next_place: u64,
    places: HashMap<Key, Places>,
    bookmark: Option<u64>,
    error: Option<u64>,
}

/// Where a key's events wait: a deletion, and after it an addition or modification.
#[derive(Default)]
struct Places {
    deleted: Option<u64>,
    latest: Option<u64>,
}

impl<T> Merged<T> {
    fn push(&mut self, event: Event<T>) -> Option<Event<T>> {
        let place = self.next_place;
        self.next_place += 1;
        let superseded = match &event {
            Event::Bookmark { .. } => self.bookmark.replace(place),
            Event::Error(_) => self.error.replace(place),
            _ => match event.object() {
                Some(object) => return self.push_change(object.key().clone(), event, place),
                None => None,
            },
        };
        self.events.insert(place, event);
        self.events.remove(&superseded?)
    }

    fn push_change(&mut self, key: Key, event: Event<T>, last_place: u64) -> Option<Event<T>> {
        let places = self.places.entry(key.clone()).or_default();
        let place = places.latest.take().unwrap_or(last_place);
        let earlier = self.events.remove(&place);
        let event = match (earlier.clone(), event) {
            (Some(Event::Added { .. }), Event::Deleted { cause, .. }) => {
                match places.deleted.and_then(|place| self.events.get_mut(&place)) {
                    // What was only out of sight is now known to be gone.
                    Some(Event::Deleted { cause: first @ Cause::Unwatched, .. }) => *first = cause,
                    Some(_) => {}
                    None => _ = self.places.remove(&key),
                }
                return earlier;
            }
            (Some(Event::Added { cause, .. }), Event::Modified { new, .. }) => {
                Event::Added { object: new, cause }
            }
            (
                Some(Event::Modified { old, cause: first, .. }),
                Event::Modified { new, cause, .. },
            ) => Event::Modified {
                old,
                new,
                cause: if cause == Cause::Resync { first } else { cause },
            },
            (_, event) => event,
        };
        match event {
            Event::Deleted { .. } => places.deleted = Some(place),
            _ => places.latest = Some(place),
        }
        self.events.insert(place, event);
        earlier
    }

    fn pop(&mut self) -> Option<Event<T>> {
        let (_, event) = self.events.pop_first()?;
        if let Some(object) = event.object()
            && let Some(places) = self.places.get_mut(object.key())
            && (places.deleted.take().is_none() || places.latest.is_none())
        {
            self.places.remove(object.key());
        }
        Some(event)
    }
}
