//! The subscribers of one informer, and which events go to which of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use derive_where::derive_where;
use imbl::OrdMap;

use crate::mailbox::{AfterUnlock, Mailbox};
use crate::state::State;
use crate::{Cause, Event, Scope};

/// The mailboxes, by their view and then by their id. A change in one cluster never visits the
/// subscribers of another.
#[derive_where(Default)]
pub(crate) struct Subscribers<T>(OrdMap<Scope, BTreeMap<u64, Arc<Mailbox<T>>>>);

impl<T> Subscribers<T> {
    /// Adds a subscriber, and queues the objects of `state` for it.
    pub(super) fn insert(
        &mut self,
        mailbox: &Arc<Mailbox<T>>,
        state: &State<T>,
        after: &mut AfterUnlock<T>,
    ) {
        let view = &mailbox.options.view;
        if mailbox.options.wants_deleted_while_down {
            let deleted = view.select(&state.deleted_while_down).flat_map(|(_, objects)| objects);
            let events = deleted.filter(|object| view.contains(object.key())).flat_map(|object| {
                let added = Event::Added { object: object.clone(), cause: Cause::Initial };
                [added, Event::Deleted { last: object.clone(), cause: Cause::Relist }]
            });
            mailbox.deliver(events, state.peak, after);
        }
        let objects = state.within(view.clone()).cloned();
        let added = objects.map(|object| Event::Added { object, cause: Cause::Initial });
        let synced = state.is_synced(view).then_some(Event::Synced);
        mailbox.deliver(added.chain(synced), state.peak, after);
        self.0.entry(view.clone()).or_default().insert(mailbox.id, mailbox.clone());
    }

    pub(super) fn remove(&mut self, mailbox: &Mailbox<T>) {
        let view = &mailbox.options.view;
        let mailboxes = self.0.entry(view.clone()).or_default();
        mailboxes.remove(&mailbox.id);
        if mailboxes.is_empty() {
            self.0.remove(view);
        }
    }

    /// The subscribers that can see some of `scope`, oldest first.
    pub(crate) fn overlapping(&self, scope: &Scope) -> Vec<Arc<Mailbox<T>>> {
        let mut found: Vec<_> =
            scope.select(&self.0).flat_map(|(_, all)| all.values()).cloned().collect();
        found.sort_by_key(|mailbox| mailbox.id);
        found
    }

    /// Queues the events that led to `state`. Those with no key, such as bookmarks, go to each
    /// view that overlaps one of `origins`.
    pub(super) fn deliver(
        &self,
        events: &[Event<T>],
        origins: &[Scope],
        state: &State<T>,
        after: &mut AfterUnlock<T>,
    ) {
        let mut send = |mailboxes: &BTreeMap<u64, Arc<Mailbox<T>>>, events: &[Event<T>]| {
            mailboxes.values().for_each(|to| to.deliver(events.iter().cloned(), state.peak, after));
        };
        for (view, events) in Event::by_view(events) {
            match view {
                Some(view) => self.0.get(&view).into_iter().for_each(|to| send(to, events)),
                None => (origins.iter().flat_map(|origin| origin.select(&self.0)))
                    .filter(|(view, _)| view.cluster().is_some())
                    .for_each(|(_, to)| send(to, events)),
            }
        }
    }

    /// Queues `Synced` for each view that overlaps `scope` and is synced in `state`.
    pub(super) fn announce_sync(
        &self,
        scope: &Scope,
        state: &State<T>,
        after: &mut AfterUnlock<T>,
    ) {
        let synced = scope.select(&self.0).filter(|(view, _)| state.is_synced(view));
        let mailboxes = synced.flat_map(|(_, mailboxes)| mailboxes.values());
        mailboxes.for_each(|mailbox| mailbox.deliver([Event::Synced], state.peak, after));
    }
}
