//! The backlog against a plain queue and a record of every state of the store.

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::{Key, Object};

const KEYS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Step {
    Read(u8),
    Put(&'static str, Cause),
    Delete(&'static str, Cause),
    Resync,
    Bookmark,
    Error,
    Synced,
}

fn step() -> impl Strategy<Value = Step> {
    let cause = |rare| select(vec![Cause::Watch, Cause::Watch, Cause::Relist, rare]);
    prop_oneof![
        3 => (1..5u8).prop_map(Step::Read),
        6 => (select(&KEYS), cause(Cause::Initial)).prop_map(|(key, cause)| Step::Put(key, cause)),
        4 => (select(&KEYS), cause(Cause::Unwatched)).prop_map(|(key, why)| Step::Delete(key, why)),
        4 => select(&[Step::Resync, Step::Bookmark, Step::Error, Step::Synced]),
    ]
}

struct Model {
    rig: Rig,
    limit: usize,
    /// The store after each event. Bookmarks and errors carry their place in this.
    states: Vec<BTreeMap<Key, Object<u32>>>,
    /// What an unbounded queue would hold, up to where the merging starts.
    exact: VecDeque<Event<u32>>,
    merging: bool,
    synced_at: Option<usize>,
    /// The last `Synced`, bookmark and error, until they are heard.
    owed: BTreeMap<char, String>,
}

impl Model {
    fn push(&mut self, event: Event<u32>) {
        let is_live = |event: &&Event<u32>| match event.cause() {
            Some(cause) => cause == Cause::Watch,
            None => !matches!(event, Event::Synced),
        };
        self.rig.push(event.clone());
        self.states.push(self.rig.store.0.clone());
        if event.object().is_none() {
            self.owed.insert(event.to_string().remove(0), event.to_string());
        }
        if !self.merging {
            let live = self.exact.iter().filter(is_live).count();
            self.merging = match is_live(&&event) {
                true => live == self.limit,
                false if matches!(event, Event::Synced) => false,
                false => self.exact.len() - live > self.limit + 4 * self.rig.peak,
            };
            self.exact.push_back(if self.merging { Event::Merging } else { event });
        }
        assert_eq!(self.rig.backlog.is_merging(), self.merging);
        assert!(self.rig.backlog.len() <= self.exact.len() + 2 * KEYS.len() + 3);
    }

    fn read(&mut self) -> bool {
        let event = self.rig.pop();
        match self.exact.pop_front() {
            Some(exact) => {
                assert_eq!(joined(&event), exact.to_string());
                assert_eq!(event.as_ref().and_then(Event::object), exact.object());
            }
            None => assert!(self.merging || event.is_none()),
        }
        match &event {
            Some(Event::Synced) => {
                assert!(self.owed.contains_key(&'S'), "a second Synced");
                self.assert_reached(self.synced_at.unwrap());
            }
            Some(Event::Bookmark { resource_version }) => {
                self.assert_reached(resource_version.parse().unwrap());
            }
            _ => {}
        }
        self.owed.retain(|_, owed| *owed != joined(&event));
        if self.rig.backlog.len() == 0 {
            self.merging = false;
            assert_eq!(self.rig.subscriber.0, self.rig.store.0);
            assert_eq!(joined(self.owed.values()), "");
        }
        event.is_some()
    }

    /// The subscriber's view of each key is one that the store has had since then.
    fn assert_reached(&self, time: usize) {
        for key in KEYS {
            let seen = self.rig.subscriber.0.get(key);
            assert!(self.states[time..].iter().any(|state| state.get(key) == seen), "{key} lags");
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn at_any_pace_a_subscriber_gets_a_legal_bounded_history_that_rebuilds_the_store(
        limit in 0..6usize, steps in steps(step())
    ) {
        let (states, exact, merging, synced_at, owed) = Default::default();
        let mut model = Model { rig: Rig::new(limit), limit, states, exact, merging, synced_at, owed };
        for step in steps.0 {
            let (time, store) = (model.states.len(), model.rig.store.0.clone());
            match step {
                Step::Read(events) => (0..events).for_each(|_| _ = model.read()),
                Step::Put(key, cause) => {
                    let event = model.rig.write(key, cause);
                    model.push(event);
                }
                Step::Delete(key, cause) => if let Some(last) = store.get(key).cloned() {
                    model.push(Event::Deleted { last, cause });
                },
                Step::Resync => store.values().for_each(|object| model.push(Event::replay(object))),
                Step::Bookmark => model.push(bookmark(time)),
                Step::Error => model.push(failure(time)),
                Step::Synced => if *model.synced_at.get_or_insert(time) == time {
                    model.push(Event::Synced);
                },
            }
        }
        while model.read() {}
    }
}
