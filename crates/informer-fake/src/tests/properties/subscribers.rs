//! Subscribers that check each event that they hear.

use std::collections::{BTreeMap, VecDeque};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::model::{Model, Thing, Verdict, ensure};
use super::scenario::{Options, SubscriberKind};
use crate::{Cause, Event, Events, Handler, Informer, Key, Object, Snapshot};

/// The store as one subscriber rebuilds it.
pub(super) struct Replica {
    options: Options,
    objects: BTreeMap<Key, Object<Thing>>,
    /// The objects that must come first, and then `Synced` if there is a `None`.
    expected: VecDeque<Option<Object<Thing>>>,
    synced: bool,
    merged: bool,
    /// What came after the objects that were expected, `Synced` aside.
    pub(super) log: Vec<Event<Thing>>,
}

impl Replica {
    pub(super) fn new(options: Options, store: &Snapshot<Thing>) -> Self {
        let expected = store.iter().filter(|thing| passes(options, thing)).cloned().map(Some);
        let expected = expected.chain(store.is_synced().then_some(None)).collect();
        let (objects, synced, merged, log) = Default::default();
        Self { options, objects, expected, synced, merged, log }
    }

    pub(super) fn receive(&mut self, event: Event<Thing>) -> Verdict {
        match (self.expected.pop_front(), &event) {
            (Some(Some(expected)), Event::Added { object, cause: Cause::Initial })
                if Object::ptr_eq(&expected, object) => {}
            (Some(None) | None, Event::Synced) => {}
            (Some(expected), _) => return Err(format!("{event} came in place of {expected:?}")),
            (None, _) => self.log.push(event.clone()),
        }
        match &event {
            Event::Added { object, .. } => {
                let before = self.objects.insert(object.key().clone(), object.clone());
                ensure!(before.is_none(), "{event}, but it was there");
                ensure!(passes(self.options, object), "{event}, which the filter hides");
            }
            Event::Modified { old, new, cause } => {
                let before = self.objects.insert(new.key().clone(), new.clone());
                let last_seen = before.is_some_and(|before| Object::ptr_eq(&before, old));
                ensure!(last_seen, "{event}: `old` is not what was last seen");
                ensure!(old.spec.life == new.spec.life, "{event} joins two objects of one name");
                ensure!(passes(self.options, new), "{event}, which the filter hides");
                let changed = old.spec != new.spec;
                if *cause == Cause::Resync {
                    ensure!(!changed, "{event} is a real change");
                } else {
                    // A change and a restore that undoes it can merge.
                    ensure!(changed || self.merged, "{event} changes nothing");
                }
                let regrouped = old.spec.group != new.spec.group;
                ensure!(regrouped || !self.options.projection, "{event} is outside the projection");
            }
            Event::Deleted { last, .. } => {
                let life = self.objects.remove(last.key()).map(|before| before.spec.life);
                ensure!(life == Some(last.spec.life), "{event}, but it was not there");
            }
            Event::Synced => {
                ensure!(!std::mem::replace(&mut self.synced, true), "a second Synced");
            }
            Event::Merging => {
                ensure!(self.options.backlog_limit.is_some(), "merging with no limit");
                self.merged = true;
            }
            _ => {}
        }
        Ok(())
    }

    /// Once it has heard everything, it equals the store.
    pub(super) fn check_against(&self, store: &Snapshot<Thing>) -> Verdict {
        let summary = |thing: &Object<Thing>| {
            let stamp = (!self.options.projection).then_some(thing.spec.stamp);
            (thing.key().clone(), thing.spec.life, thing.spec.group, stamp)
        };
        let wanted: Vec<_> =
            store.iter().filter(|it| passes(self.options, it)).map(summary).collect();
        let rebuilt: Vec<_> = self.objects.values().map(summary).collect();
        ensure!(rebuilt == wanted, "{:?} rebuilt {rebuilt:?}, not {wanted:?}", self.options);
        ensure!(self.synced || !store.is_synced(), "{:?} never heard Synced", self.options);
        Ok(())
    }
}

fn passes(options: Options, thing: &Object<Thing>) -> bool {
    !options.filter || thing.spec.group != 0
}

pub(super) struct Subscriber {
    replica: Arc<Mutex<Option<Replica>>>,
    end: End,
    /// The length of the reference's log when it joined.
    joined_at: usize,
}

enum End {
    Stream(Box<Events<Thing>>),
    Handler(Handler),
}

impl Subscriber {
    pub(super) fn join(
        informer: &Informer<Thing>,
        options: Options,
        model: &Arc<Mutex<Model>>,
        joined_at: usize,
    ) -> Self {
        let replica =
            Arc::new(Mutex::new(Some(Replica::new(options, &informer.store().snapshot()))));
        let limit = options.backlog_limit.unwrap_or(usize::MAX);
        let mut subscription = informer.subscribe().backlog_limit(limit);
        if options.filter {
            subscription = subscription.filter(move |thing| passes(options, thing));
        }
        if options.projection {
            subscription = subscription.changes_of(|thing| thing.spec.group);
        }
        if options.kind == SubscriberKind::Stream {
            return Self { replica, end: End::Stream(Box::new(subscription.events())), joined_at };
        }
        let (shared, model, informer) = (replica.clone(), model.clone(), informer.clone());
        let handler = subscription.on_event_async(move |event| {
            let (mut model, is_deletion) = (model.lock(), matches!(event, Event::Deleted { .. }));
            let verdict = match &mut *shared.lock() {
                Some(replica) if !model.stopped => replica.receive(event),
                _ => Err(format!("{event} was handled after a stop or a removal")),
            };
            model.failure = model.failure.take().or(verdict.err());
            if options.kind == SubscriberKind::StoppingHandler && is_deletion {
                informer.stop();
                model.stopped = true;
            }
            async move {
                match options.kind {
                    SubscriberKind::SlowHandler => {
                        tokio::time::sleep(Duration::from_millis(200)).await
                    }
                    // Unlike `panic!`, this prints nothing.
                    SubscriberKind::PanickingHandler => resume_unwind(Box::new("as planned")),
                    _ => {}
                }
            }
        });
        Self { replica, end: End::Handler(handler), joined_at }
    }

    pub(super) fn read(&mut self, count: usize) -> Verdict {
        let End::Stream(events) = &mut self.end else { return Ok(()) };
        let next = || tokio::task::unconstrained(events.recv()).now_or_never().flatten();
        let mut replica = self.replica.lock();
        std::iter::from_fn(next)
            .take(count)
            .try_for_each(|event| replica.as_mut().unwrap().receive(event))
    }

    pub(super) fn leave(self) {
        if let End::Handler(handler) = &self.end {
            handler.remove();
        }
        *self.replica.lock() = None;
    }

    /// Checks that its events rebuild the store, and that it has missed none unless it got
    /// `Merging`.
    pub(super) fn check_caught_up(
        &mut self,
        store: &Snapshot<Thing>,
        reference: &Replica,
    ) -> Verdict {
        self.read(usize::MAX)?;
        let replica = self.replica.lock();
        let replica = replica.as_ref().unwrap();
        if !(replica.merged || replica.options.filter || replica.options.projection) {
            let (heard, all) = (&replica.log, &reference.log[self.joined_at..]);
            let summary = |event: &Event<Thing>| {
                (std::mem::discriminant(event), event.cause(), event.object().map(|it| it.spec))
            };
            ensure!(
                heard.iter().map(summary).eq(all.iter().map(summary)),
                "{heard:?} is not {all:?}"
            );
        }
        replica.check_against(store)
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.end, End::Stream(_))
    }

    /// The backlog stays within what its limit and the number of keys allow.
    pub(super) fn check_backlog(&self, backlog: usize) -> Verdict {
        const KEYS: usize = 12;
        let limit = self.replica.lock().as_ref().unwrap().options.backlog_limit;
        let most = limit.map_or(usize::MAX, |limit| 2 * limit + (4 + 2) * KEYS + 6);
        ensure!(backlog <= most, "a backlog of {backlog} under a limit of {limit:?}");
        Ok(())
    }

    pub(super) async fn check_ended(&mut self) -> Verdict {
        if let End::Stream(events) = &mut self.end {
            let next = events.recv().await;
            ensure!(next.is_none(), "{next:?} came after the stop");
        }
        Ok(())
    }
}
