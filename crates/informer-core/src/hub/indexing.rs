//! Keeping indexes in step with the store, without running their closures under a lock.
//!
//! A closure may do anything, such as add an index or remove a source. So index keys are computed
//! first, with no lock, and are then published together with their objects.
//!
//! An index can be added between those two steps. To cover that, a batch of events is listed as
//! pending while its keys are computed. Whoever adds an index computes its keys for the store and
//! for the pending batches. Nobody waits for anybody else's closure, and nothing is computed twice.

use std::sync::Arc;

use super::publisher::{Pending, Publisher};
use super::waits::Topic;
use crate::id::next_id;
use crate::machine::Update;
use crate::state::{AnyEntries, State};
use crate::{Cause, Event, Scope};

impl<T> Publisher<T> {
    /// Publishes an update of the objects in `origin`. `accept` sees the next state first, under
    /// the lock. It may edit that, or refuse the update by returning false.
    pub(super) fn commit(
        &self,
        origin: &Scope,
        update: Update<T>,
        accept: impl FnOnce(&mut State<T>) -> bool,
    ) {
        let (id, mut events) = (next_id(), Arc::new(update.events));
        let (mut index_updates, mut errors) = (Vec::new(), Vec::new());
        let mut kept_deleted = true;
        if !events.is_empty() {
            let mut writing = self.writing.lock();
            writing.pending.insert(id, Pending { events: events.clone(), updates: Vec::new() });
            let state = self.state.load_full();
            drop(writing);
            kept_deleted = state.deleted.retention().is_some();
            index_updates = state.prepare_indexes(&events, &mut errors);
        }
        let mut change = self.lock();
        if !kept_deleted && change.state.deleted.retention().is_some() {
            // Deleted objects are kept from now on, and those of this batch have no index keys yet.
            drop(change);
            let deletions = events.iter().filter(|event| matches!(event, Event::Deleted { .. }));
            let (state, deletions) = (self.state.load_full(), deletions.cloned());
            index_updates
                .extend(state.prepare_indexes(&deletions.collect::<Vec<_>>(), &mut errors));
            change = self.lock();
        }
        // `events` holds the same objects, so no destructor runs here under the lock.
        index_updates
            .extend(change.writing.pending.remove(&id).into_iter().flat_map(|p| p.updates));
        if change.is_allowed() && accept(&mut change.state) {
            change.state.apply(&events, &update.undecodable, &index_updates);
            if !errors.is_empty() {
                Arc::make_mut(&mut events).extend(errors);
            }
            change.publish(std::slice::from_ref(origin), &events);
            // A key that stops being undecodable may have no event, but can end a wait.
            self.waits.wake(update.undecodable.iter().map(|(key, _)| Topic::Object(key.clone())));
        }
    }

    /// Adds an empty index to the store, and fills it.
    pub(crate) fn add_index(&self, view: &Scope, id: u64, empty: &Arc<dyn AnyEntries<T>>) {
        // From this change on, `commit` computes the keys of each new batch for this index.
        let mut change = self.lock();
        change.state.indexes.entry(view.clone()).or_default().insert(id, empty.clone());
        change.state.unfilled_indexes.insert(id);
        let pending = change.writing.pending.iter();
        let pending: Vec<_> = pending.map(|(id, batch)| (*id, batch.events.clone())).collect();
        let state = change.publish_silently();

        let objects = state.within(view.clone()).cloned();
        let added = objects.map(|object| Event::Added { object, cause: Cause::Initial });
        let deleted = state.deleted.iter().cloned();
        let deleted =
            deleted.map(|(last, deletion)| Event::Deleted { last, cause: deletion.cause });
        let (how, mut errors) = (state.preparing(), Vec::new());
        let of_store = empty.prepare(&deleted.chain(added).collect::<Vec<_>>(), how, &mut errors);
        let of_batches =
            pending.iter().map(|(id, events)| (id, empty.prepare(events, how, &mut errors)));
        let of_batches: Vec<_> = of_batches.collect();

        let mut change = self.lock();
        change.state.update_index(&of_store);
        for (batch, update) in &of_batches {
            match change.writing.pending.get_mut(batch) {
                Some(batch) => batch.updates.push(update.clone()),
                None => change.state.update_index(update),
            }
        }
        change.state.unfilled_indexes.remove(&id);
        change.publish_silently();
        self.report(&errors);
    }

    /// Finishes the update of ordered indexes that have just been published. No lock may be held.
    pub(super) fn sort(&self, indexes: Vec<Arc<dyn AnyEntries<T>>>) {
        let errors = indexes.iter().flat_map(|entries| entries.sort());
        self.report(&errors.map(Event::Error).collect::<Vec<_>>());
    }

    fn report(&self, errors: &[Event<T>]) {
        if let Some(change) = (!errors.is_empty()).then(|| self.change()).flatten() {
            change.publish(&[], errors);
        }
    }

    pub(crate) fn remove_index(&self, view: &Scope, id: u64) {
        let mut change = self.lock();
        let of_view = change.state.indexes.entry(view.clone()).or_default();
        of_view.remove(&id);
        if of_view.is_empty() {
            change.state.indexes.remove(view);
        }
        change.publish_silently();
    }
}
