//! The queued events of one subscriber, in bounded memory.

use std::collections::{BTreeMap, HashMap, VecDeque};

use derive_where::derive_where;

use crate::{Cause, Event, Key};

/// Lists and resyncs queue many events at once even for a fast subscriber, so their limit is higher
/// by this many times the store's size. That is room for an initial list, a relist that replaces
/// every object, and a resync.
const BULK_FACTOR: usize = 4;
/// A queue that becomes empty shrinks to this capacity.
const IDLE_CAPACITY: usize = 256;

/// Keeps every event until a limit is reached. Later events are merged per key and delivered after
/// the unmerged ones. Merging ends when the backlog is empty.
pub(super) struct Backlog<T> {
    limit: usize,
    unmerged: VecDeque<Event<T>>,
    /// How many events in `unmerged` are live: watch changes, bookmarks and errors.
    live: usize,
    merged: Option<Merged<T>>,
}

impl<T> Backlog<T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, unmerged: VecDeque::new(), live: 0, merged: None }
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
            _ => {
                self.unmerged.len() - self.live
                    > self.limit.saturating_add(BULK_FACTOR * store_size)
            }
        };
        if full {
            self.unmerged.push_back(Event::Merging);
            self.merged.insert(Merged::default()).push(event)
        } else {
            self.live += usize::from(live);
            self.unmerged.push_back(event);
            None
        }
    }

    pub(super) fn pop(&mut self) -> Option<Event<T>> {
        let event = self.unmerged.pop_front();
        self.live -= usize::from(event.as_ref().is_some_and(is_live));
        let event = event.or_else(|| self.merged.as_mut()?.pop());
        if self.len() == 0 {
            self.merged = None;
            self.unmerged.shrink_to(IDLE_CAPACITY);
        }
        event
    }

    pub(super) fn len(&self) -> usize {
        self.unmerged.len() + self.merged.as_ref().map_or(0, |merged| merged.events.len())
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

/// The merged events, at most two for each key. A key keeps its first position in the queue, so
/// whatever was ahead of `Synced` or of a bookmark stays ahead of it.
#[derive_where(Default)]
struct Merged<T> {
    events: BTreeMap<u64, Event<T>>,
    next_position: u64,
    positions: HashMap<Key, Positions>,
    bookmark: Option<u64>,
    error: Option<u64>,
}

/// The queue positions of one key's events: a deletion, then an addition or modification.
#[derive(Default)]
struct Positions {
    deleted: Option<u64>,
    latest: Option<u64>,
}

impl<T> Merged<T> {
    fn push(&mut self, event: Event<T>) -> Option<Event<T>> {
        let position = self.next_position;
        self.next_position += 1;
        let superseded = match &event {
            Event::Bookmark { .. } => self.bookmark.replace(position),
            Event::Error(_) => self.error.replace(position),
            _ => match event.object() {
                Some(object) => return self.push_change(object.key().clone(), event, position),
                None => None,
            },
        };
        self.events.insert(position, event);
        self.events.remove(&superseded?)
    }

    fn push_change(&mut self, key: Key, event: Event<T>, new_position: u64) -> Option<Event<T>> {
        let positions = self.positions.entry(key.clone()).or_default();
        let position = positions.latest.take().unwrap_or(new_position);
        let earlier = self.events.remove(&position);
        let event = match (earlier.clone(), event) {
            (Some(Event::Added { .. }), Event::Deleted { cause, .. }) => {
                match positions.deleted.and_then(|position| self.events.get_mut(&position)) {
                    // The earlier deletion only said that the object was not watched. This one says
                    // that it was really deleted.
                    Some(Event::Deleted { cause: first @ Cause::Unwatched, .. }) => *first = cause,
                    Some(_) => {}
                    None => _ = self.positions.remove(&key),
                }
                return earlier;
            }
            (Some(Event::Added { cause, .. }), Event::Modified { new, .. }) => {
                Event::Added { object: new, cause }
            }
            (Some(Event::Modified { old, cause: was, .. }), Event::Modified { new, cause, .. }) => {
                let cause = if cause == Cause::Resync { was } else { cause };
                Event::Modified { old, new, cause }
            }
            (_, event) => event,
        };
        match event {
            Event::Deleted { .. } => positions.deleted = Some(position),
            _ => positions.latest = Some(position),
        }
        self.events.insert(position, event);
        earlier
    }

    fn pop(&mut self) -> Option<Event<T>> {
        let (_, event) = self.events.pop_first()?;
        // A key's deletion comes before its other change. Forget the key once neither is left.
        if let Some(object) = event.object()
            && let Some(positions) = self.positions.get_mut(object.key())
            && (positions.deleted.take().is_none() || positions.latest.is_none())
        {
            self.positions.remove(object.key());
        }
        Some(event)
    }
}
